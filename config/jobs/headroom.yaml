# How much headroom does my fleet have, and will it survive launch day? It reads a log, and sends no load.
# The example log is made up: tests/logged_fleet.py simulated it, as fleet_log(traffic(36, 6000), 6).
studies: [replay]
timings:
  prod:
    log: data/logs/made_up_gateway.csv   # your own: see docs/files.md. Without a `replica` column, add `replicas: 6`
    kv_blocks: 20000                     # of one replica, from its start-up log; or state `model` and `gpu`
replay:
  what_if:
    launch:
      timings: prod
      objectives: {ttft_s: {p99: 1}, tpot_s: {p95: 0.05}}
      traffic_multiples: [1.5, 3]        # times today's peak
      price_per_gpu_hour: 2.5            # yours; this one is made up
