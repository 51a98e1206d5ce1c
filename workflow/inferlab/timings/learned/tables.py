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
    duration_s=FLOAT,
    max_num_seqs=INT,
    max_num_batched_tokens=INT,
    kv_tokens=nullable(INT),
    max_model_len=nullable(INT),
    shared_prefix_tokens=INT,
    replicas=nullable(INT),  # null where it is not known how many served the requests
    routing=nullable(TEXT),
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
