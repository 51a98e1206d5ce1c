# Sized for a laptop CPU. config/README.md lists every setting.
device: auto
threads: 1
studies: [profile, predictor, speculative]

profile:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  tensor_parallel: [1]

# Timings from Vidur, Frontier, LLMServingSim or another inferlab study:
# timings:
#   a100: {path: profiling/a100/llama-2-7b, model: meta-llama/Llama-2-7b-hf}

speculative:
  target: HuggingFaceTB/SmolLM2-360M-Instruct
  draft: HuggingFaceTB/SmolLM2-135M-Instruct
  prompts: data/prompts/speculative.jsonl
  k: [1, 2, 4]
  max_new_tokens: 32
  repeats: 2
