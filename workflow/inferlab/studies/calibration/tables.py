import pyarrow as pa

from inferlab.records.schema import BOOL, FLOAT, FLOATS, INT, INTS, TEXT, TEXTS, columns, estimate, nullable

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
# Loads of earlier releases lack the columns from `duration_s` on.
_LOAD = columns(
    position=INT,
    rate_per_s=FLOAT,
    requests=INT,  # those that count and had ended; a load is stopped once it has failed
    failed=INT,
    not_sent=INT,  # since max_concurrency were in flight
    held_back=INT,
    sustained=BOOL,
    attainment_pct=FLOAT,
    ttft_s=_SECONDS,
    tpot_s=_SECONDS,
    duration_s=_SECONDS,
    queue_grew=nullable(BOOL),
    server_missed=nullable(BOOL),  # even without the requests that were not sent or were held back
    served_tokens_pct=nullable(FLOAT),  # of the prompts' or the answers' tokens, whichever is less
)
SENT_LOADS = columns(_LOAD, arrivals_s=FLOATS, prompt_tokens=INTS, output_tokens=INTS, counted=pa.list_(BOOL))
PEAK_LOADS = columns(
    _LOAD, predicted_attainment_pct=nullable(FLOAT), predicted_ttft_s=_SECONDS, predicted_tpot_s=_SECONDS
)
PEAK = columns(
    search=TEXT,
    timings=TEXT,
    predicted_per_s=nullable(FLOAT),  # null too where the latency model failed validation
    **estimate("confirmed", "_per_s"),
    interval=nullable(TEXT),  # its kind
    error_pct=nullable(FLOAT),
    # Where the stretch of traffic that was sent stops being sustained.
    predicted_edge_per_s=nullable(FLOAT),
    measured_edge_per_s=nullable(FLOAT),
    met_at_per_s=nullable(FLOAT),
    missed_above_per_s=nullable(FLOAT),  # the rates of the two loads around it
    at_least_per_s=nullable(FLOAT),  # the traffic that the sustained one stands for, even if unconfirmed
    unconfirmed=nullable(TEXT),
    missed_at_per_s=nullable(FLOAT),  # the lowest rate tried, if the server missed the objectives even there
)
