from inferlab.formats.traces import TRACE
from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable

_SECONDS = nullable(FLOAT)
_CONFIGURATION = columns(tensor_parallel=INT, replicas=INT, max_num_seqs=INT, max_num_batched_tokens=INT)
_BASIS = columns(
    timings=TEXT,
    gate_passed=BOOL,
    gate_reason=TEXT,
    skipped=nullable(TEXT),  # why nothing was replayed
    kv_blocks=nullable(INT),  # null when there is no limit
    estimated=nullable(TEXT),  # what was priced without timings of its own
    beyond_range_pct=nullable(FLOAT),  # of the steps
)

MEASURED = columns(TRACE, reason=nullable(TEXT), probe_ms=nullable(FLOAT))  # the probe is the run's mean
REQUESTS = columns(
    arrival_s=FLOAT,
    prompt_tokens=INT,
    output_tokens=INT,
    replica=nullable(INT),
    queued_s=_SECONDS,
    ttft_s=_SECONDS,
    tpot_s=_SECONDS,
    e2e_s=_SECONDS,
    preemptions=INT,
    prefix_hit_tokens=INT,
    rejected=nullable(TEXT),
    gate_passed=BOOL,
    forest_ttft_s=_SECONDS,  # only where there is a measurement to hold it against
    forest_e2e_s=_SECONDS,
)
# A row for each second in which a step began: the state at the first of them, and the work of them all.
TIMELINE = columns(
    replica=INT, time_s=FLOAT, running=INT, waiting=INT, kv_blocks_used=INT, steps=INT, tokens=INT
)
RUN = columns(columns(cell=TEXT), _CONFIGURATION, _BASIS, steps=nullable(INT), past_model_context=INT)
CELLS = columns(
    RUN,
    requests=INT,
    rejected=INT,
    first_rejection=nullable(TEXT),
    offered_per_s=nullable(FLOAT),
    served_per_s=nullable(FLOAT),
    output_tokens_per_s=nullable(FLOAT),
    preemptions=INT,
    prefix_hit_pct=nullable(FLOAT),
    unmeasured=nullable(TEXT),
    machine_slowdown_pct=nullable(FLOAT),  # of the probe, from the profile to the measured run
)
LATENCIES = columns(
    cell=TEXT,
    metric=TEXT,
    statistic=TEXT,
    too_few=BOOL,
    overall_s=FLOAT,  # the prediction for all requests; the rest are over those with a measurement
    predicted_s=_SECONDS,
    measured_s=_SECONDS,
    error_pct=nullable(FLOAT),
    forest_s=_SECONDS,
    forest_error_pct=nullable(FLOAT),
)
PROBES = columns(
    _CONFIGURATION,
    _BASIS,
    **dict.fromkeys(("rate_per_s", "saturation_per_s", "gpu_output_tokens_per_s"), nullable(FLOAT)),
    **dict.fromkeys(("p90_ttft_s", "p90_tpot_s", "attainment_pct", "rejected_pct"), nullable(FLOAT)),
    sustained=BOOL,
)
CAPACITY = columns(columns(search=TEXT), PROBES, cost_per_million_tokens=nullable(FLOAT), best=BOOL)
