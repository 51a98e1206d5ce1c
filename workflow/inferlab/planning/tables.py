from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable
from inferlab.scenario.tables import BASIS, CONFIGURATION

SHARES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99}
PERCENTILES = [f"{share}_{metric}_s" for metric in ("ttft", "tpot", "e2e") for share in SHARES]
_REPLAY = columns(
    columns(gpu=TEXT, gpus=INT),
    CONFIGURATION,
    requests=INT,
    attainment_pct=FLOAT,
    **dict.fromkeys(PERCENTILES, nullable(FLOAT)),
)
TRIALS = columns(_REPLAY, is_whole_trace=BOOL, sustained=BOOL)  # each winner, and other sizes of it
WINNERS = columns(
    _REPLAY,
    BASIS,
    rate_per_s=FLOAT,
    output_tokens_per_s=FLOAT,
    rejected_pct=FLOAT,
    max_model_len=INT,
    headroom_pct=FLOAT,  # more load that a replay of the whole trace still carried
    limit=TEXT,  # what gives way above that
    step_time_high_pct=FLOAT,  # the cautious end of the steps' 90% interval
    cautious_gpus=nullable(INT),  # what that end needs; null when no number of GPUs will do
    command=TEXT,
    config=TEXT,  # the `timings` and `replay` that give the same attainment
)
OPTIONS = columns(
    WINNERS,
    price_per_gpu_hour=nullable(FLOAT),
    cost_per_hour=nullable(FLOAT),
    cost_per_million_tokens=nullable(FLOAT),  # of output
    cautious_cost_per_hour=nullable(FLOAT),
)
DROPPED = columns(gpu=TEXT, reason=TEXT)
