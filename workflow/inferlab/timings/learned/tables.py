import pyarrow as pa

from inferlab.records.schema import BOOL, FLOAT, FLOATS, INT, TEXT, TEXTS, columns, estimate, nullable

COSTS = columns(
    term=TEXT,
    unit=TEXT,
    **estimate("cost", "_ms"),
    alternatives_ms=FLOATS,  # its value in each set of costs that fits about as well
)
FIT = columns(
    timings=TEXT,
    passed=BOOL,
    reason=TEXT,
    doubts=nullable(TEXT),
    typical_error_pct=FLOAT,
    requests=INT,
    held_out=INT,
    failed=INT,
    impossible=INT,
    disturbed=INT,
    aborted=nullable(INT),
    unstreamed=nullable(INT),
    not_generated=nullable(INT),
    duration_s=FLOAT,
    limit_pct=nullable(FLOAT),  # on typical_error_pct
    is_paired=nullable(BOOL),  # each held-out request was replayed among those that it ran with
    **{f"measured_p{share}_{name}_s": nullable(FLOAT) for name in ("ttft", "tpot") for share in (50, 90, 99)},
    changed_at_s=nullable(FLOAT),  # in the log; only the requests since then are fitted
    change_pct=nullable(FLOAT),  # of the time per output token at the same traffic
    is_cap_found=nullable(BOOL),  # max_num_seqs is neither stated nor assumed
    max_num_seqs=INT,
    max_num_batched_tokens=INT,
    kv_tokens=nullable(INT),
    max_model_len=nullable(INT),
    shared_prefix_tokens=INT,
    replicas=nullable(INT),  # null where it is not known how many served the requests
    most_replicas=nullable(INT),  # that served the traffic at one time
    routing=nullable(TEXT),
    slowdowns=nullable(FLOATS),  # of each replica that a log names, and its weight in the routing
    weights=nullable(FLOATS),
    speculates=BOOL,
    async_scheduling=BOOL,
    alternatives_async=pa.list_(BOOL),  # the same, for each alternative of the costs
    assumed=TEXTS,  # the limits that nothing stated or showed
    seen_sequences=INT,
    seen_step_tokens=INT,
    seen_context_tokens=INT,
    seen_kv_tokens=INT,  # the most of the KV cache that was in use at once
    # The highest means over a stretch.
    seen_in_flight=FLOAT,
    seen_prompt_tokens=FLOAT,
    seen_request_tokens=FLOAT,
    seen_least_in_flight=FLOAT,
)
REPLICAS = columns(
    replica=TEXT,
    requests=INT,  # that it served
    failed_pct=FLOAT,  # of those that it was sent
    is_serving=BOOL,  # at the log's end
    slowdown_times=nullable(FLOAT),  # its steps' time over a typical replica's; 1 within a tenth
    traffic_times=nullable(FLOAT),  # its share of the requests over a typical one's; 1 where they are even
    median_ttft_s=nullable(FLOAT),
    median_tpot_s=nullable(FLOAT),
)
