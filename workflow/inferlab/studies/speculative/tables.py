from inferlab.records.schema import BOOL, FLOAT, FLOATS, INT, INTS, TEXT, TEXTS, columns, estimate, nullable

_SETTING = columns(method=TEXT, k=INT)  # the baseline's k is 0
_RUN = columns(columns(prompt_id=TEXT, category=TEXT), _SETTING, repeat=INT)

RUNS = columns(
    _RUN,
    prompt_tokens=INT,
    token_ids=INTS,
    margins=FLOATS,
    text=TEXT,
    target_calls=INT,
    prefill_s=FLOAT,
    draft_prefill_s=nullable(FLOAT),
    draft_s=nullable(FLOAT),
    verify_s=FLOAT,
    total_s=FLOAT,
)
ROUNDS = columns(
    _RUN, round=INT, drafted=INT, accepted=INT, rejected=BOOL, emitted=INT, draft_s=FLOAT, verify_s=FLOAT
)
SUMMARY = columns(
    _SETTING,
    prompts=INT,
    speed_tokens_per_s=nullable(FLOAT),
    **estimate("alpha"),
    drafting_rounds_pct=nullable(FLOAT),
    tokens_per_round=nullable(FLOAT),
    c=nullable(FLOAT),
    v=nullable(FLOAT),
    # These two and the error come from the α, c and v of the same runs: they explain, and predict nothing.
    textbook_speedup=nullable(FLOAT),
    predicted_speedup=nullable(FLOAT),
    **estimate("measured_speedup"),
    prediction_error_pct=nullable(FLOAT),
    forecast_speedup=nullable(FLOAT),  # the prediction at concurrency 1
    forecast_error_pct=nullable(FLOAT),
    **estimate("end_to_end_speedup"),
    identical=nullable(BOOL),
    recommended=BOOL,
)
ACCEPTANCE = columns(_SETTING, by=TEXT, group=TEXT, trials=INT, **estimate("alpha"))
DIVERGENCES = columns(_RUN, position=INT, baseline_margin=nullable(FLOAT))

AGREEMENT = columns(
    prompt_id=TEXT,
    position=INT,
    token_id=INT,
    draft_acceptance=nullable(FLOAT),
    lookup_matches=nullable(INT),  # null where the lookup has nothing to propose
)
COST_SAMPLES = columns(work=TEXT, tokens=INT, sample=INT, time_ms=FLOAT, read_bytes=nullable(INT))
FORECAST = columns(_SETTING, forecast_speedup=nullable(FLOAT), best=BOOL)
FLOOR = columns(
    model=TEXT,
    step_ms=FLOAT,
    weight_bytes=nullable(INT),
    bandwidth_gb_per_s=FLOAT,
    floor_ms=nullable(FLOAT),
    floor_share_pct=nullable(FLOAT),
)

_LOAD = columns(columns(concurrency=INT), _SETTING)
# What each load was given: all that its prediction may know of it.
LOAD_WORK = columns(_LOAD, max_num_batched_tokens=INT, prompt_ids=TEXTS, prompt_tokens=INTS)
LOAD_COSTS = columns(
    model=TEXT, sequences=INT, tokens=INT, logit_rows=INT, sample=INT, time_ms=FLOAT, read_bytes=nullable(INT)
)
LOAD_REQUESTS = columns(
    _LOAD,
    repeat=INT,
    prompt_id=TEXT,
    token_ids=INTS,
    ttft_s=FLOAT,
    e2e_s=FLOAT,
    share_s=FLOAT,  # of the load's time: each step's is divided among the requests in flight
)
LOAD_STEPS = columns(_LOAD, repeat=INT, step=INT, time_s=FLOAT, in_flight=INT)
LOAD_PREDICTIONS = columns(_LOAD, predicted_speedup=FLOAT, predicted_tpot_speedup=nullable(FLOAT))
_COMPARED = columns(
    requests=INT,
    mean_in_flight=FLOAT,  # below the concurrency, since the last requests end one by one
    **estimate("tpot", "_s"),
    **estimate("plain_tpot", "_s"),
    **estimate("output", "_tokens_per_s"),
    **estimate("plain_output", "_tokens_per_s"),
    **estimate("measured_speedup"),  # of output tokens per second, prefills included
    **estimate("tpot_speedup"),
    best=BOOL,  # the fastest at its level, as measured
    recommended=BOOL,  # by `comparison.with_choices`
)
UNDER_LOAD = columns(
    _LOAD,
    _COMPARED,
    predicted_speedup=FLOAT,
    prediction_error_pct=FLOAT,
    predicted_tpot_speedup=nullable(FLOAT),
    tpot_prediction_error_pct=nullable(FLOAT),
    identical=nullable(BOOL),
    predicted_best=BOOL,
)

_SERVER_LOAD = columns(concurrency=INT, pair=INT, repeat=INT, speculates=BOOL)
SERVER_REQUESTS = columns(
    _SERVER_LOAD,
    prompt_id=TEXT,
    text=TEXT,
    reasoning=TEXT,
    tool_calls=nullable(TEXT),  # JSON
    is_cut=BOOL,  # by max_new_tokens
    prompt_tokens=nullable(INT),
    cached_tokens=nullable(INT),
    output_tokens=INT,
    ttft_s=nullable(FLOAT),  # null where the stream was held back
    e2e_s=FLOAT,
    share_s=FLOAT,
)
# What the server counted during a load, null where it does not tell. `client.drafts.Drafts` explains the last four.
SERVER_LOADS = columns(
    _SERVER_LOAD,
    output_tokens=INT,
    decoded_tokens=INT,  # without each request's first
    generated_tokens=nullable(FLOAT),  # for all of its clients
    counts_all_clients=BOOL,  # whether the rest is from /metrics too
    **dict.fromkeys(("accepted", "drafted", "judged", "rounds"), nullable(FLOAT)),
)
SERVER_SPEEDUPS = columns(
    columns(concurrency=INT),
    _COMPARED,
    tokens_per_step=nullable(FLOAT),
    accepted_pct=nullable(FLOAT),  # of the drafted tokens
    alpha=nullable(FLOAT),  # accepted over judged
    acceptance_note=nullable(TEXT),  # why any of those is null
    # Greedy answers that differ from the plain server's first at concurrency 1. Null where they are sampled.
    **estimate("changed", "_pct"),
    **estimate("plain_changed", "_pct"),
)
SERVER_DOUBTS = columns(
    **dict.fromkeys(("other_model", "not_speculation", "other_clients", "other_settings"), nullable(TEXT)),
    max_num_seqs=nullable(INT),
    cut_pct=FLOAT,
    cached_pct=nullable(FLOAT),
)
