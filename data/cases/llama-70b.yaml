# A large model sized from its config alone. The prompt length and the rates are placeholders: put yours in.
model: llama-70b  # the folder beside this file, with the dimensions of Llama 3.3 70B
run: false
user: Summarize the attached report.
max_output_tokens: 512
deployment:
  context: 8192
  batch: 32
  tensor_parallel: 4
  device_memory_gib: 80
  prompt_tokens: 6000
  prefill_tokens_per_s: 8000
  decode_tokens_per_s: 30
policy: {max_kv_cache_gib: 100, max_ttft_s: 1, fits_context: true}
