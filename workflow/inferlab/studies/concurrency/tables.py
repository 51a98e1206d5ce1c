import pyarrow as pa

from inferlab.records.schema import BOOL, FLOAT, FLOATS, INT, TEXT, TEXTS, columns, estimate, nullable

_OUTCOME = columns(
    position=INT,
    arrival_s=FLOAT,
    lag_s=FLOAT,  # from when it was due until the client sent it
    ended_s=FLOAT,
    e2e_s=nullable(FLOAT),
    prompt_tokens=nullable(INT),
    cached_tokens=nullable(INT),
    failure=nullable(TEXT),
    message=nullable(TEXT),
)
_ENERGY = columns(meter=nullable(TEXT), energy_reason=nullable(TEXT))
WINDOWS = columns(
    _ENERGY,
    load=TEXT,
    window_s=FLOAT,
    energy_j=nullable(FLOAT),
    idle_w=nullable(FLOAT),
    client_cpu_s=FLOAT,
    cache_defeated=BOOL,
    batches=nullable(BOOL),  # of the readout: whether the server ran two streams side by side
    left_out=nullable(INT),  # rows of a trace that have no prompt or no answer
)
_LEVEL = columns(load=TEXT, concurrency=INT)
_HEALTH = columns(
    requests=INT, failed=INT, cache_hits=nullable(INT), client_cpu_pct=FLOAT, most_in_flight=nullable(INT)
)

READOUT = columns(
    _LEVEL,
    _OUTCOME,
    item_id=TEXT,
    prompt_sha256=TEXT,
    n_options=INT,
    label=INT,
    top_tokens=TEXTS,
    top_logprobs=FLOATS,
)
DECISIONS = columns(
    _LEVEL,
    position=INT,
    item_id=TEXT,
    label=TEXT,
    choice=nullable(TEXT),  # null when the letters hold next to none of the probability
    letter_logprobs=FLOATS,
    probabilities=nullable(FLOATS),
    floored_letters=TEXT,
    reference_choice=nullable(TEXT),
    differs=nullable(BOOL),
    drift_nats=nullable(FLOAT),
    reference_margin_nats=nullable(FLOAT),
)
LEVELS = columns(
    _LEVEL,
    _HEALTH,
    _ENERGY,
    unanswered=INT,
    with_floored_letters=INT,
    **estimate("accuracy"),
    n_compared=INT,
    n_differs=nullable(INT),
    largest_drift_nats=nullable(FLOAT),
    **estimate("decisions", "_per_s"),
    **estimate("median_latency", "_s"),
    **estimate("p95_latency", "_s"),
    p95_too_few=nullable(BOOL),
    gross_decision_j=nullable(FLOAT),
    net_decision_j=nullable(FLOAT),
)

_LOAD = columns(load=TEXT, kind=TEXT, offered=nullable(FLOAT))  # a concurrency, or requests per second
REQUESTS = columns(
    _LOAD,
    _OUTCOME,
    ttft_s=nullable(FLOAT),  # null too where the answer was held back and came at once
    output_tokens=nullable(INT),
    itl_s=pa.list_(pa.float32()),
    asked_prompt_tokens=nullable(INT),
    asked_output_tokens=nullable(INT),
)
LOADS = columns(
    _LOAD,
    _HEALTH,
    _ENERGY,
    **estimate("requests", "_per_s"),
    **estimate("output", "_tokens_per_s"),
    **estimate("goodput", "_per_s"),
    **estimate("attainment", "_pct"),
    sustained=BOOL,
    highest_sustained=BOOL,
    requests_needed=INT,  # by the objectives; a load with fewer is not sustained
    missed_objectives=nullable(TEXT),  # their settings, such as `attainment_pct, ttft_s.p99`
    worst_lag_s=nullable(FLOAT),
    mean_output_tokens=nullable(FLOAT),
    gross_token_j=nullable(FLOAT),
    net_token_j=nullable(FLOAT),
    mean_prompt_tokens=nullable(FLOAT),
    asked_prompt_tokens=nullable(FLOAT),
    asked_output_tokens=nullable(FLOAT),
    # Requests.
    truncated=nullable(INT),
    short=nullable(INT),
    held_back=nullable(INT),
    left_out=nullable(INT),
)
LATENCIES = columns(
    load=TEXT, metric=TEXT, statistic=TEXT, samples=INT, **estimate("value", "_s"), too_few=BOOL
)
FAILURES = columns(load=TEXT, failure=TEXT, requests=INT, message=TEXT)
DIFFERENCES = columns(
    server=TEXT,
    baseline=TEXT,
    load=TEXT,
    metric=TEXT,
    pairs=INT,
    baseline_value=nullable(FLOAT),
    value=nullable(FLOAT),
    **estimate("change", "_pct"),  # of the baseline's value, or in points where the metric is a share
)
