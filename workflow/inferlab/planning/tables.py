from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable
from inferlab.scenario.tables import BASIS, CONFIGURATION

AS_ASKED = "as asked"
SHARES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99}
PERCENTILES = [f"{share}_{metric}_s" for metric in ("ttft", "tpot", "e2e") for share in SHARES]
# The mean or the percentile that each latency's objective limits.
LIMITED = columns(**{f"slo_{metric}_s": nullable(FLOAT) for metric in ("ttft", "tpot", "e2e")})
_REPLAY = columns(
    columns(gpu=TEXT, gpus=INT),
    CONFIGURATION,
    LIMITED,
    requests=INT,
    attainment_pct=FLOAT,
    **dict.fromkeys(PERCENTILES, nullable(FLOAT)),
)
TRIALS = columns(_REPLAY, is_whole_trace=BOOL, sustained=BOOL)  # each winner, and other sizes of it
_NUMBER, _COUNT = nullable(FLOAT), nullable(INT)
# With `autoscale`. The option's `gpus` are then those for its hardest hour, and its headroom and spares that hour's.
SCALING = columns(
    fixed_gpus=_COUNT,  # of the smallest fixed fleet that meets the objectives in every hour
    fixed_gpu_hours=_NUMBER,
    mean_gpus=_NUMBER,
    gpu_hours=_NUMBER,
    saving_pct=_NUMBER,
    worst_hour_attainment_pct=_NUMBER,
    worst_minutes_attainment_pct=_NUMBER,  # of five
    cold_start_s=_NUMBER,
    quick_start_s=_NUMBER,  # a shorter cold start, and the saving with the target tuned for that
    quick_start_saving_pct=_NUMBER,
    why_fixed=nullable(TEXT),  # where scaling saves nothing; all the rest is then null
    scaling_metric=nullable(TEXT),
    scaling_target=_NUMBER,
    min_replicas=_COUNT,
    max_replicas=_COUNT,
    scale_up_window_s=_NUMBER,
    scale_down_window_s=_NUMBER,
    cold_starts=_COUNT,
    confirmed_attainment_pct=_NUMBER,  # in the worst hour of other traffic, with steps as slow as the confidence asks
    doubling_from_per_s=_NUMBER,
    doubling_attainment_pct=_NUMBER,  # in the ten minutes after
    doubling_watched_s=_NUMBER,
    doubling_recovery_s=_NUMBER,  # null where it has not recovered by then
)
MANIFESTS = columns(gpu=TEXT, folder=TEXT)
OVER_TIME = columns(
    columns(gpu=TEXT, time_s=FLOAT, rate_per_s=FLOAT, replicas=FLOAT, ready_replicas=_NUMBER),
    columns(attainment_pct=_NUMBER),
    LIMITED,  # over the hour that the row lies in
)
WINNERS = columns(
    _REPLAY,
    BASIS,
    SCALING,
    rate_per_s=FLOAT,
    output_tokens_per_s=FLOAT,
    rejected_pct=FLOAT,
    max_model_len=INT,
    headroom_pct=FLOAT,  # more load that a replay of the whole trace still carried
    limit=TEXT,  # the first bottleneck above that
    confidence_pct=FLOAT,  # as asked
    probability_pct=FLOAT,  # of meeting the objectives, over the latency model's error and the traffic's noise
    traffic_draws=INT,
    step_time_high_pct=FLOAT,  # the top of the steps' 90% interval
    # The smaller fleet that holds if the latency model is exactly right. Null where there is none.
    lean_gpus=nullable(INT),
    lean_replicas=nullable(INT),
    lean_prefill_gpus=nullable(INT),
    lean_probability_pct=nullable(FLOAT),
    lean_command=nullable(TEXT),
    # Where the plan was searched with and without a router or pools, and the option has them.
    without_router_gpus=nullable(INT),
    without_pools_gpus=nullable(INT),
    nodes=INT,
    node_gpus=INT,
    whole_node_gpus=INT,
    spare_replicas=INT,  # for `survive` and `whole_nodes`
    # To serve the peak after that loss. Null where no number serves the peak.
    replica_loss_gpus=nullable(INT),
    node_loss_gpus=nullable(INT),
    longest_e2e_s=nullable(FLOAT),  # of any request of the replay, for which a replica that leaves must wait
    command=nullable(TEXT),  # null for a fitted server, which is started as it was
    prefill_command=nullable(TEXT),
    router_command=nullable(TEXT),  # null for a plain load balancer and for an ideal router
    config=TEXT,  # the `timings` and `replay` that give the same attainment
)
OPTIONS = columns(
    WINNERS,
    price_per_gpu_hour=nullable(FLOAT),
    cost_per_hour=nullable(FLOAT),
    cost_per_month=nullable(FLOAT),  # of 730 hours
    cost_per_million_tokens=nullable(FLOAT),  # of output
    lean_cost_per_hour=nullable(FLOAT),
    fixed_cost_per_hour=nullable(FLOAT),
    is_recommended=BOOL,  # of several options, none is without a price
)
# The one that came nearest first. The gist is the reason for a reader who has not seen the config.
DROPPED = columns(gpu=TEXT, reason=TEXT, gist=TEXT)
# All null where no fleet will do.
_FLEET = columns(
    columns(gpus=_COUNT, prefill_gpus=_COUNT, prefill_gpu=nullable(TEXT), replicas=_COUNT), LIMITED
)
# The change is halved, as asked, doubled or left out.
SIZES = columns(columns(gpu=TEXT, metric=TEXT, statistic=TEXT, change=TEXT, limit_s=_NUMBER), _FLEET)
# A closed loop has a concurrency in place of a rate.
RATE_SIZES = columns(columns(gpu=TEXT, traffic_times=FLOAT, rate_per_s=_NUMBER, concurrency=_COUNT), _FLEET)
_COSTS = columns(cost_per_hour=nullable(FLOAT), cost_per_month=nullable(FLOAT))
FRONTIER, RATES = columns(SIZES, _COSTS), columns(RATE_SIZES, _COSTS)
# One change at a time to an option's architecture.
ALTERNATIVES = columns(
    gpu=TEXT,
    change=TEXT,  # router, pools, or an engine's name
    option_gpus=INT,
    margin_pct=FLOAT,  # the models' error: a saving is shown only if fewer GPUs also carry that much more load
    shares_prefixes=BOOL,  # without that, a router can only balance the load
    reason=nullable(TEXT),  # why it could not be tried
    # All the rest is null where no saving is shown.
    gpus=nullable(INT),
    saved_gpus=nullable(INT),
    routing=nullable(TEXT),
    replicas=nullable(INT),
    prefill_replicas=nullable(INT),
    prefill_gpus=nullable(INT),
    prefill_gpu=nullable(TEXT),
    command=nullable(TEXT),
    prefill_command=nullable(TEXT),
    router_command=nullable(TEXT),
    config=nullable(TEXT),
)
ARCHITECTURES = columns(ALTERNATIVES, _COSTS, saved_per_hour=nullable(FLOAT))
