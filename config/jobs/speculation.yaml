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
  # server: drafting            # to measure two entries of `servers` instead: one that speculates,
  # plain_server: plain         # and one that does not (docs/speculation.md)
