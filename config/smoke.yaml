# Every rule on real weights, as small as it gets. It proves that the pipeline runs, not what to choose.
plan:
  smoke:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    prompt_tokens: 32
    output_tokens: 2
    rate_per_s: 1
    tensor_parallel: [1]
    max_num_seqs: [32]
    max_num_batched_tokens: [1024]
    gpus: {made-up: {device_memory_gib: 8, peak_bandwidth_gb_per_s: 200, peak_tflop_per_s: 10}}

profile:
  attention:
    chunks: [8, 16, 32, 64, 128]
    contexts: [0, 16, 32, 64, 96, 128, 192, 256, 384, 512]
    decode_batches: [1, 4]
    mixed_points: 4
  dense: {tokens: [1, 2, 4, 16, 64], sequences: [1, 4]}
  steps: {chunks: [16], contexts: [64], decode_batches: [1, 4], mixed_points: 1}
  timing: {passes: 2, samples: 3, visit_s: 0.05, retimes: 1}

predictor: {candidates: [rf_single, polynomial], draws: 1, curve_points: []}

replay:
  cells:
    smoke: {synthetic: {requests: 4, rate_per_s: 4, prompt_tokens: 32, output_tokens: 6}, max_num_batched_tokens: 64, measure: true, run_if_gate_fails: true}
  capacity:
    smoke: {max_num_seqs: [4], max_num_batched_tokens: [64], requests: 100, run_if_gate_fails: true}

speculative: {target: HuggingFaceTB/SmolLM2-135M-Instruct, max_prompts: 2, k: [1, 2], concurrency: [2], max_new_tokens: 8, repeats: 1}

sampling:
  max_prompts: 3
  max_new_tokens: 16
  samples: 1
  settings: {t0.3: null, repetition: null, presence: null}

concurrency:
  max_items: 3
  levels: [1, 3]
  generation: {requests: 3, prompt_tokens: 40, output_tokens: 4}

dissect:
  cases: {invoice: data/cases/invoice.yaml}
