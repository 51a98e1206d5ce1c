from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, TEXTS, columns, nullable

_SECONDS = nullable(FLOAT)

# What probing found out beside its requests' times.
PROBING = columns(
    max_num_seqs=nullable(INT),
    max_num_batched_tokens=nullable(INT),
    kv_tokens=nullable(INT),
    max_model_len=nullable(INT),
    most_in_flight=INT,
    duration_s=FLOAT,
    doubts=TEXTS,
)
HELD_OUT = columns(
    load=TEXT,
    stretch=INT,
    arrival_s=FLOAT,
    prompt_tokens=INT,
    output_tokens=INT,
    **dict.fromkeys(("ttft_s", "tpot_s", "e2e_s"), _SECONDS),
    **dict.fromkeys(("predicted_ttft_s", "predicted_tpot_s", "predicted_e2e_s"), _SECONDS),
)
ERRORS = columns(
    load=TEXT,
    metric=TEXT,
    requests=INT,
    predicted_s=_SECONDS,
    measured_s=_SECONDS,
    error_pct=nullable(FLOAT),  # of the mean
    typical_error_pct=nullable(FLOAT),  # the median over single requests
)
SENT_LOADS = columns(
    position=INT,
    rate_per_s=FLOAT,
    requests=INT,
    failed=INT,
    not_sent=INT,  # since max_concurrency were in flight
    held_back=INT,
    sustained=BOOL,
    attainment_pct=FLOAT,
    ttft_s=_SECONDS,
    tpot_s=_SECONDS,
)
PEAK_LOADS = columns(
    SENT_LOADS, predicted_attainment_pct=nullable(FLOAT), predicted_ttft_s=_SECONDS, predicted_tpot_s=_SECONDS
)
PEAK = columns(
    search=TEXT,
    timings=TEXT,
    predicted_per_s=nullable(FLOAT),
    confirmed_per_s=nullable(FLOAT),
    error_pct=nullable(FLOAT),
    # Where loads as short as the real ones stop meeting the objectives.
    predicted_edge_per_s=nullable(FLOAT),
    measured_edge_per_s=nullable(FLOAT),
    unconfirmed=nullable(TEXT),
    missed_at_per_s=nullable(FLOAT),  # the lowest rate tried, if the server missed the objectives even there
)
