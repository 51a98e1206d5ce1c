# Would a cache-aware router, separate prefill and decode pools or another engine be cheaper? It needs no GPU.
studies: [plan]
plan:
  mine:
    model: Qwen/Qwen3-32B-FP8
    prompt_tokens: 800   # made-up chats. For your own traffic, replace these four lines with trace: FILE
    output_tokens: 150
    sessions: {turns: 6, think_s: 10, system_tokens: 1000}
    rate_per_s: 60
    routing: [random, cache_aware]                        # the search tries both, each with its best flags
    objectives: {ttft_s: {p99: 2}, tpot_s: {p95: 0.05}}   # latency objectives (SLOs), in seconds
    gpus: {h100_sxm: {price_per_gpu_hour: 2.5}}           # with your price; this one is made up
