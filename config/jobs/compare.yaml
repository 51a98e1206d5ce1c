# How do two models on two servers compare? `inferlab run check` exits with 1 if either breaks a limit.
studies: [concurrency]
servers:
  old: {url: "http://127.0.0.1:8000/v1", model: my-model, flavor: vllm}
  new: {url: "http://127.0.0.1:8001/v1", model: my-new-model, flavor: vllm}
concurrency:
  servers: [old, new]
  items: data/items/computed_short.jsonl   # your own multiple-choice items: see docs/files.md
  levels: [1, 4]
check:
  ttft_s: {p95: 2}
  tpot_s: {mean: 0.1}
  max_failed_pct: 0
  min_accuracy_pct: 30
