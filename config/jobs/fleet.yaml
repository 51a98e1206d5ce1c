# Which GPUs, how many and which flags serve this traffic? It needs no GPU and downloads no weights.
studies: [plan]
plan:
  mine:
    model: Qwen/Qwen3-32B-FP8
    trace: data/traces/made_up.csv   # your own: see docs/files.md
    # rate_per_s: 20                 # by default the trace's own rate
    objectives:                      # latency objectives (SLOs), in seconds
      ttft_s: {p99: 2}               # time to first token
      tpot_s: {p95: 0.05}            # time per output token
    gpus:                            # with your prices; these are made up
      h100_sxm: {price_per_gpu_hour: 2.5}
      h200_sxm: {price_per_gpu_hour: 3.5}
