from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable

_MEANS = dict.fromkeys(
    ("mean_prompt_tokens", "mean_output_tokens", "prefix_hit_pct", "ttft_s", "tpot_s", "e2e_s"),
    nullable(FLOAT),
)

# The whole range, as the metrics show it.
FLEET = columns(
    engine=TEXT,
    served_model=TEXT,
    start=TEXT,
    end=TEXT,
    duration_s=FLOAT,
    step_s=FLOAT,
    window_s=FLOAT,
    requests=INT,
    rate_per_s=FLOAT,
    peak_rate_per_s=FLOAT,  # of a window
    **_MEANS,
    replicas=INT,  # at the end
    most_replicas=INT,
    replicas_seen=INT,
    resets=INT,
    gaps=INT,
    unusual_replicas=nullable(TEXT),
    # The part of the range that the table `traffic` holds.
    is_traffic_whole=BOOL,
    traffic_start=TEXT,
    traffic_duration_s=FLOAT,
    traffic_requests=INT,
    traffic_burstiness=FLOAT,  # the variance of a long time's count over its mean
)
# The fleet in each window, from the range's start.
TIMELINE = columns(time_s=FLOAT, replicas=FLOAT, rate_per_s=FLOAT, **_MEANS)
# The held-out windows that were replayed, each of one replica.
WINDOWS = columns(
    replica=TEXT,
    time_s=FLOAT,
    rate_per_s=FLOAT,
    **_MEANS,
    **dict.fromkeys(("predicted_ttft_s", "predicted_tpot_s", "predicted_e2e_s"), nullable(FLOAT)),
)
WINDOW_ERRORS = columns(
    load=TEXT,
    metric=TEXT,
    statistic=TEXT,
    requests=INT,
    predicted_s=FLOAT,
    measured_s=FLOAT,  # a percentile is interpolated within its bucket
    error_pct=FLOAT,
    miss_pct=FLOAT,  # what is judged: beyond the bucket, and beyond replays that are 3% quicker or slower
    limit_pct=FLOAT,
)
