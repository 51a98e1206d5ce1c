# What is my running server's peak, and what does twice the traffic do? It loads the server fully, for minutes.
studies: [replay]
servers:
  mine: {url: "http://127.0.0.1:8000/v1", model: my-model, flavor: vllm}
timings:
  live: {server: mine}
replay:
  what_if:
    today:
      timings: live
      synthetic: {rate_per_s: 0.5, prompt_tokens: 96, output_tokens: 24, requests: 1000}   # or trace: FILE
      objectives: {ttft_s: 2, tpot_s: 0.2}
      confirm_s: 600   # the time limit for the load tests that confirm the peak
