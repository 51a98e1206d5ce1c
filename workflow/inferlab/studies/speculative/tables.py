from inferlab.records.schema import BOOL, FLOAT, FLOATS, INT, INTS, TEXT, columns, estimate, nullable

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
    textbook_speedup=nullable(FLOAT),
    predicted_speedup=nullable(FLOAT),
    **estimate("measured_speedup"),
    prediction_error_pct=nullable(FLOAT),
    forecast_speedup=nullable(FLOAT),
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
