# A question about two made-up documents, answered in JSON.
model: HuggingFaceTB/SmolLM2-135M-Instruct
system: 'You answer in JSON only, like this: {"item": "lamp", "total": 12}'
documents:
  - name: Invoice
    text: "Item: bicycle. Quantity: 1. Total: 480 euros. Due in 30 days."
  - name: Terms
    text: Goods may be returned within 14 days. Delivery is free above 100 euros.
user: What was bought, and what is the total?
contract: {required_fields: [item, total], max_output_tokens: 24}
sampler: {temperature: 0.3, top_p: 0.9}
samples: 6
speculation: {method: ngram, k: 2, alpha: 0.5}  # an assumed α, unless the speculative study measures this model
deployment: {batch: 1, kv_cache: fp32, weights: bf16, device_memory_gib: 8}
policy:
  min_prompt_tokens: 50
  max_prompt_tokens: 500
  max_entropy_bits: 2
  max_ttft_s: 5
  max_kv_cache_gib: 0.5
  fits_context: true
