from inferlab.formats.traces import TIMED_REQUESTS
from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, estimate, nullable
from inferlab.scenario.tables import BASIS, CONFIGURATION

_SECONDS = nullable(FLOAT)
# The mean or the percentile that each metric's objective limits.
SLO_LATENCIES = columns(slo_ttft_s=_SECONDS, slo_tpot_s=_SECONDS, slo_e2e_s=_SECONDS)
FLEET = columns(gpus=INT, cost_per_hour=nullable(FLOAT))
READING = columns(trace_notes=nullable(TEXT))  # what reading the trace left out or assumed

MEASURED = columns(
    TIMED_REQUESTS,
    reason=nullable(TEXT),
    probe_ms=nullable(FLOAT),  # both probes are the run's means
    drift_probe_ms=nullable(FLOAT),
    attempts=nullable(INT),  # runs of the trace, of which this one was nearest the profile's speed
)
# A replay at the speed that the machine had in the measured run.
DRIFTED = columns(output_tokens=INT, ttft_s=_SECONDS, e2e_s=_SECONDS)
REQUESTS = columns(
    arrival_s=FLOAT,
    prompt_tokens=INT,
    output_tokens=INT,
    replica=nullable(INT),
    prefill_replica=nullable(INT),
    queued_s=_SECONDS,
    ttft_s=_SECONDS,
    tpot_s=_SECONDS,
    e2e_s=_SECONDS,
    preemptions=INT,
    prefix_hit_tokens=INT,
    rejected=nullable(TEXT),
    gate_passed=BOOL,
    forest_ttft_s=_SECONDS,  # only where there is a measurement to compare it with
    forest_e2e_s=_SECONDS,
)
# A row for each second in which a step began: the state at the first of them, and the work of them all.
TIMELINE = columns(
    replica=INT, time_s=FLOAT, running=INT, waiting=INT, kv_blocks_used=INT, steps=INT, tokens=INT
)
RUN = columns(
    columns(cell=TEXT),
    CONFIGURATION,
    BASIS,
    READING,
    concurrency=nullable(INT),
    steps=nullable(INT),
    gpu_hours=nullable(FLOAT),
    overloaded=nullable(BOOL),
    saturation_per_s=nullable(FLOAT),  # worked out only for an overloaded cell
    # Only on timings that were learned from requests.
    **estimate("mean_ttft", "_s"),
    **estimate("mean_tpot", "_s"),
    **estimate("mean_e2e", "_s"),
)
# Of the trace's own requests that have latencies.
AS_MEASURED = columns(
    measured_attainment_pct=nullable(FLOAT),
    measured_mean_ttft_s=_SECONDS,
    measured_mean_tpot_s=_SECONDS,
    measured_meets_slos=nullable(BOOL),
    **{f"measured_{name}": _SECONDS for name in SLO_LATENCIES.names},
)
CELLS = columns(
    RUN,
    AS_MEASURED,
    requests=INT,
    rejected=INT,
    first_rejection=nullable(TEXT),
    attainment_pct=nullable(FLOAT),  # of all requests, the rejected ones too
    worst_hour_attainment_pct=nullable(FLOAT),  # under an autoscaler
    sustained=nullable(BOOL),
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
    drifted_s=_SECONDS,
    error_without_drift_pct=nullable(FLOAT),
)
PROBES = columns(
    CONFIGURATION,
    BASIS,
    READING,
    SLO_LATENCIES,
    gpus=nullable(INT),
    other_settings=TEXT,  # JSON of the swept keys that have no column of their own, or empty
    is_whole_trace=nullable(BOOL),  # or else its sample
    requests=nullable(INT),
    **estimate("rate", "_per_s"),  # only the answer has an interval
    **estimate("saturation", "_per_s"),
    gpu_output_tokens_per_s=nullable(FLOAT),
    **dict.fromkeys(
        ("p90_queued_s", "p90_ttft_s", "p90_tpot_s", "attainment_pct", "rejected_pct"), nullable(FLOAT)
    ),
    sustained=BOOL,
    is_answer=BOOL,
    rate_scale=nullable(FLOAT),  # the rate over the trace's own
    tenth_above_attainment_pct=nullable(FLOAT),
)
CAPACITY = columns(columns(search=TEXT), PROBES, cost_per_million_tokens=nullable(FLOAT), best=BOOL)
# Of a what-if, for today's fleet and each other size.
HEADROOM = columns(
    CONFIGURATION,
    BASIS,
    READING,
    AS_MEASURED,
    FLEET,
    gpus_are_known=BOOL,  # or else a replica counts as one
    is_confirmed=nullable(
        BOOL
    ),  # by real loads; false where they only give an upper bound, which is then the rate
    # From a fleet's metrics, over their whole range.
    measured_mean_replicas=nullable(FLOAT),
    measured_most_replicas=nullable(FLOAT),
    measured_worst_tpot_s=_SECONDS,  # the mean of a window
    measured_ttft_within_low_pct=nullable(FLOAT),
    measured_ttft_within_high_pct=nullable(FLOAT),
    misses_ttft=nullable(BOOL),
    peak_per_s=nullable(FLOAT),  # today's
    peak_at_s=_SECONDS,  # in the trace; null where all of it is the peak
    **estimate("rate", "_per_s"),  # the highest; null where none meets the objectives
    **estimate("headroom", "_times"),  # that over today's peak
)
SCENARIOS = columns(
    SLO_LATENCIES,  # null where it is overloaded
    FLEET,
    traffic_times=FLOAT,  # today's peak
    replicas=INT,
    rate_per_s=FLOAT,
    sustained=BOOL,
    overloaded=BOOL,
    attainment_pct=FLOAT,
    p90_ttft_s=_SECONDS,  # null where it is overloaded
    p90_tpot_s=_SECONDS,
    replicas_needed=nullable(INT),  # for that traffic; null where no number will do
    gpus_needed=nullable(INT),
    cost_per_hour_needed=nullable(FLOAT),
    replicas_to_add=nullable(INT),  # to today's fleet
    gpus_to_add=nullable(INT),
    cost_per_hour_to_add=nullable(FLOAT),
    confidence_pct=FLOAT,
)
DOUBLED = columns(SCENARIOS, prompt_times=FLOAT)
CURVE = columns(columns(replicas=INT, rate_per_s=FLOAT), SLO_LATENCIES)
