# Which autoscaler settings are cheapest and safe, and what do I apply to Kubernetes? It needs no GPU.
studies: [plan]
plan:
  mine:
    model: Qwen/Qwen3-32B-FP8
    daily: {trough_per_s: 1, peak_per_s: 8}   # a made-up day. For your own, replace these three lines with trace: FILE
    prompt_tokens: 4000
    output_tokens: 200
    objectives: {ttft_s: 2, tpot_s: 0.06}         # latency objectives (SLOs) in seconds, for 90% of each hour's requests
    gpus: {h100_sxm: {price_per_gpu_hour: 2.5}}   # with your price; this one is made up
    autoscale: {cold_start_s: 180}                # from asking for a replica until it serves: measure yours
    kubernetes: {name: chat, namespace: default}
