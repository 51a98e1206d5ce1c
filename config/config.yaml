# yaml-language-server: $schema=config.schema.json
# Sized for a laptop CPU. config/README.md lists every setting.
device: auto
threads: 1
studies: [plan, profile, predictor, replay, speculative, sampling, concurrency, dissect]

# Left out, the plan is an example: Qwen3-32B in FP8 on H100s or B200s. It needs no GPU.
# plan:
#   chat:
#     model: Qwen/Qwen3-32B-FP8
#     trace: traces/monday.csv   # or prompt_tokens and output_tokens
#     rate_per_s: 20
#     objectives: {ttft_s: 1, tpot_s: 0.05}
#     gpus: {h100_sxm: {price_per_gpu_hour: 2.5}, h200_sxm: {price_per_gpu_hour: 3.5}}

profile:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  tensor_parallel: [1]

# More models or devices, each profiled like `profile` and compared with it in the report:
# profiles:
#   larger: {model: HuggingFaceTB/SmolLM2-360M-Instruct}

# Latency models from the catalog, or from the profiles of Vidur, Frontier, LLMServingSim or another inferlab study:
# timings:
#   h200: {gpu: h200_sxm, model: Qwen/Qwen3-32B, weights: fp8}
#   a100: {path: profiling/a100/llama-2-7b, model: meta-llama/Llama-2-7b-hf}
# Or fitted to an entry of `servers` or to a request log:
#   live: {server: mine}
#   prod: {log: traces/monday.csv, max_num_seqs: 128, max_num_batched_tokens: 2048}

# Left out, replay simulates a light and a heavy trace on this machine, and finds its highest rate.
# replay:
#   cells:
#     monday: {timings: a100, trace: traces/monday.csv, device_memory_gib: 80}
#     users: {timings: a100, trace: traces/monday.csv, device_memory_gib: 80, concurrency: 64}
#   capacity:
#     a100: {timings: a100, trace: traces/monday.csv, device_memory_gib: 80, max_num_seqs: [64, 256], price_per_gpu_hour: 2}

speculative:
  target: HuggingFaceTB/SmolLM2-360M-Instruct
  draft: HuggingFaceTB/SmolLM2-135M-Instruct
  # prompts: data/prompts/speculative.jsonl
  # concurrency: [1, 4, 16]  # by default 1 and up to 8; each request in flight needs a prompt of its own
  k: [1, 2, 4]
  max_new_tokens: 24
  repeats: 1
  # server: drafting        # to measure two entries of `servers` instead: one that speculates,
  # plain_server: plain     # and one that does not

# Any OpenAI-compatible server. Name it as a study's `server`.
# servers:
#   mine: {url: "http://127.0.0.1:8000/v1", model: Qwen/Qwen3-8B, flavor: vllm}

embedded:
  model: HuggingFaceTB/SmolLM2-135M-Instruct

sampling:
  server: embedded
  prompts: data/chats/smollm2.jsonl  # a chat log, or plain prompts such as data/prompts/sampling.jsonl
  samples: 4  # the most for each prompt; the sweep stops as soon as it can decide
  checks: {max_pairs: 4}  # keeps this tour short; remove it for enough answers to show that a fix does no harm
  settings:  # the others are compared with the first, which is the one that made the log
    t0.3: {temperature: 0.3, top_p: 0.9}
    t0.7: {temperature: 0.7, top_p: 0.9}
    repetition: {temperature: 0.7, top_p: 0.9, repetition_penalty: 1.1}
    presence: {temperature: 0.7, top_p: 0.9, presence_penalty: 0.5}
    dry: {temperature: 0.7, top_p: 0.9, dry_multiplier: 0.8, dry_base: 1.75, dry_allowed_length: 2}

concurrency:
  server: embedded
  items: data/items/computed_short.jsonl  # computed.jsonl has 100
  levels: [1, 4, 8]
  objectives: {ttft_s: 2.0, tpot_s: 0.1}

# Left out, dissect takes the two cases in data/cases.
# dissect:
#   cases: {invoice: data/cases/invoice.yaml}
