"""The columns that say what was replayed, and on what."""

from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, estimate, nullable

# An answer is weakened by this share of steps beyond the range that was timed.
NOTABLE_BEYOND_PCT = 1

CONFIGURATION = columns(
    tensor_parallel=INT,
    data_parallel=INT,
    expert_parallel=INT,
    replicas=INT,
    max_num_seqs=INT,
    max_num_batched_tokens=INT,
)
BASIS = columns(
    timings=TEXT,
    engine=TEXT,  # `server` for one that is known only by its requests
    routing=TEXT,
    gate_passed=BOOL,
    gate_reason=TEXT,
    skipped=nullable(TEXT),  # why nothing was replayed
    kv_blocks=nullable(INT),  # of each rank; null for a server whose cache nothing shows
    device_memory_gib=nullable(FLOAT),
    precision=nullable(TEXT),  # of the weights and the cache, where memory was worked out from them
    link_bandwidth_gb_per_s=nullable(FLOAT),  # null on one GPU, and where all-reduces were timed
    link_latency_us=nullable(FLOAT),
    has_front_end=BOOL,
    estimated=nullable(TEXT),  # what was priced without timings of its own
    doubts=nullable(TEXT),  # what else is said against the timings
    past_model_context=INT,  # requests
    beyond_range_pct=nullable(FLOAT),  # of the steps
    beyond_seen=nullable(TEXT),  # in what it goes beyond the loads that the timings were learned from
    shared_prefix_tokens=nullable(INT),
    speculation=nullable(TEXT),  # its method, k and acceptance
    autoscale=nullable(TEXT),  # its policy; `replicas` is then its maximum
    has_experts=nullable(BOOL),
    max_tokens=nullable(INT),  # that clients allow, where the engine sets KV cache aside for it
    kv_offload_gib=nullable(FLOAT),
    # Of a separate prefill pool. The other columns then describe the decode pool.
    prefill_replicas=nullable(INT),
    prefill_gpus=nullable(INT),
    prefill_gpu=nullable(TEXT),
    kv_link_bandwidth_gb_per_s=nullable(FLOAT),
    # Of the traffic as it was read and prepared, by which a wrong unit shows.
    trace_duration_s=nullable(FLOAT),
    trace_rate_per_s=nullable(FLOAT),
    traffic_note=nullable(TEXT),  # how requests were added to the trace, or it was repeated or cut
    mean_prompt_tokens=nullable(FLOAT),
    mean_output_tokens=nullable(FLOAT),
)
# Of a cell that speculates: its traffic from each number of users, against plain decoding.
BREAK_EVEN = columns(
    concurrency=INT,  # on one replica
    **estimate("speedup"),  # of output tokens per second
    tpot_speedup=nullable(FLOAT),
    tpot_s=nullable(FLOAT),
    plain_tpot_s=nullable(FLOAT),
    output_tokens_per_s=FLOAT,
    plain_output_tokens_per_s=FLOAT,
    preempted_pct=FLOAT,
    is_break_even=BOOL,  # the level from which on it does not pay
)
