# Does speculation pay at my concurrency? It runs both models on this machine.
studies: [speculative]
speculative:
  target: HuggingFaceTB/SmolLM2-360M-Instruct
  draft: HuggingFaceTB/SmolLM2-135M-Instruct
  concurrency: [16]
  # prompts: my-prompts.jsonl   # at least as many as the concurrency
  methods: [draft]              # add ngram where answers copy from their prompts
  k: [1, 3]                     # tokens drafted per step
  max_prompts: 16
  max_new_tokens: 24
  repeats: 1
  # To measure your own servers instead, name them here and describe them below.
  # server: drafting
  # plain_server: plain
# servers:
#   drafting: {url: "http://127.0.0.1:8000/v1", model: Qwen/Qwen3-8B, flavor: vllm}
#   plain: {url: "http://127.0.0.1:8001/v1", model: Qwen/Qwen3-8B, flavor: vllm}
