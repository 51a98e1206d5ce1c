# Sized for a GPU with 24 GB or more.
device: cuda

profile:
  model: Qwen/Qwen3-8B  # only its config.json is downloaded
  tensor_parallel: [1, 2, 4]
  attention:
    chunks: [16, 64, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192]
    contexts: [0, 64, 128, 256, 512, 1024, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 40960]
    decode_batches: [1, 2, 4, 8, 16, 32, 64, 128, 256]
    prefill_batches: [2, 4]
    mixed_points: 300
  dense:
    tokens: [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096, 8192]
    sequences: [1, 2, 4, 8, 16, 32, 64, 128, 256]
  steps: {chunks: [128, 512, 2048], contexts: [0, 1024, 4096], decode_batches: [1, 8, 32], mixed_points: 8}
  timing: {samples: 10}

predictor: {draws: 10}

replay:
  cells:  # seeded arrivals; give an entry a `trace` instead of `synthetic` to replay your own
    tp1-light: &cell
      synthetic: &traffic {requests: 2000, prompt_tokens: 1024, output_tokens: 256, spread: 0.9}
      device_memory_gib: 24
    tp1-medium: {<<: *cell, rate_scale: 2}
    tp1-heavy: {<<: *cell, rate_scale: 4}
    tp2-medium: {<<: *cell, tensor_parallel: 2, rate_scale: 2}
    tp2-heavy: {<<: *cell, tensor_parallel: 2, rate_scale: 4}
    tp4-medium: {<<: *cell, tensor_parallel: 4, rate_scale: 2}
    tp4-heavy: {<<: *cell, tensor_parallel: 4, rate_scale: 4}
  capacity:
    local:
      synthetic: *traffic
      device_memory_gib: 24
      tensor_parallel: [1, 2, 4]
      max_num_seqs: [32, 128]
      max_num_batched_tokens: [512, 2048]
      objectives: {ttft_s: 1, tpot_s: 0.05}

speculative:
  target: HuggingFaceTB/SmolLM2-1.7B-Instruct
  prompts: data/prompts/speculative_full.jsonl
  k: [1, 2, 3, 4, 6, 8]
  concurrency: [1, 4, 8, 16]
  max_num_batched_tokens: 2048
  max_new_tokens: 64
  repeats: 3

embedded:
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_num_batched_tokens: 2048
  max_model_len: 2048

sampling:
  prompts: data/prompts/sampling_full.jsonl
  max_new_tokens: 1536
  samples: 4

concurrency:
  items: data/items/computed.jsonl
  levels: [1, 4, 8, 32]
  generation: {rates_per_s: [1, 4, 16], requests: 200, prompt_tokens: 512, output_tokens: 128}
  objectives: {ttft_s: 0.5, tpot_s: 0.05}
