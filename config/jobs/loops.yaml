# Which sampler cures the loops in my chat log? Without a server, a small model answers on this machine.
studies: [sampling]
# servers: {mine: {url: "http://127.0.0.1:8000/v1", model: my-model, flavor: vllm}}
sampling:
  # server: mine
  prompts: data/chats/smollm2.jsonl   # your own log, as OpenAI, Anthropic or OpenTelemetry write it, or plain prompts
  samples: 8                          # the most answers per prompt; the sweep stops as soon as it can decide
  checks: {margin_pct: 10}            # how much more often a cure may break JSON, tool calls and the like
  settings:                           # the one that you use today comes first
    today: {temperature: 0.3, top_p: 0.9}
    warmer: {temperature: 0.7, top_p: 0.9}
    presence: {temperature: 0.3, top_p: 0.9, presence_penalty: 0.5}
    repetition: {temperature: 0.3, top_p: 0.9, repetition_penalty: 1.1}
    more-repetition: {temperature: 0.3, top_p: 0.9, repetition_penalty: 1.2}
