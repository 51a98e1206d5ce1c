from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, TEXTS, columns, estimate, nullable

PREVIEW_TOKENS, PREVIEW_VALUES = 12, 4
_TEXT, _INT, _FLOAT = nullable(TEXT), nullable(INT), nullable(FLOAT)

MODEL_FACTS = columns(
    family=TEXT,
    max_context=_INT,
    position_encoding=TEXT,
    normalisation=TEXT,
    feed_forward=TEXT,
    gqa_ratio=_FLOAT,
    dimensions=TEXT,  # what timings must have been taken at
    no_tokenizer=_TEXT,
)
TENSORS = columns(position=INT, stage=TEXT, layers=_INT, weight=_TEXT, output=_TEXT)
PARTS = columns(
    position=INT,
    part=TEXT,
    tokens=INT,
    characters=INT,
    characters_per_token=_FLOAT,
    first_token=_INT,  # null for the template, which is scattered
    depth_pct=_FLOAT,  # of its middle, within the prompt
)
TOKENS = columns(position=INT, token_id=INT, text=TEXT, part=TEXT)

EMBEDDINGS = columns(position=INT, **{f"value_{n}": FLOAT for n in range(PREVIEW_VALUES)})
STAGES = columns(
    stage=TEXT, entropy_bits=FLOAT, tokens_left=INT, likeliest=TEXT, likeliest_pct=FLOAT, drawn=_TEXT
)
DISTRIBUTION = columns(stage=TEXT, token_id=INT, text=TEXT, probability_pct=FLOAT)
ANSWERS = columns(sample=INT, text=TEXT, n_tokens=INT, finish_reason=TEXT)
TIMES = columns(repeat=INT, ttft_s=_FLOAT, decode_s=_FLOAT, reason=_TEXT)

LATENCY = columns(
    quantity=TEXT,
    source=_TEXT,  # cost model or given
    **estimate("predicted", "_s"),
    measured_s=_FLOAT,
    error_pct=_FLOAT,
    **estimate("user", "_tokens_per_s"),
)
RULES = columns(rule=TEXT, passed=BOOL, value=_FLOAT, limit=_FLOAT, issue=_TEXT)
SUMMARY = columns(
    case=TEXT,
    model=TEXT,
    prompt_tokens=_INT,
    prompt_tokens_given=BOOL,
    output_tokens=INT,
    context_limit=_INT,
    fits_context=nullable(BOOL),
    **dict.fromkeys(
        ("parameters", "active_parameters", "weight_bytes", "rank_weight_bytes", "batch", "tensor_parallel"),
        INT,
    ),
    **dict.fromkeys(("context", "kv_token_bytes", "kv_cache_bytes", "rank_kv_cache_bytes"), _INT),
    **dict.fromkeys(("multi_head_kv_cache_bytes", "state_bytes", "requests_that_fit"), _INT),
    kv_saving_pct=_FLOAT,
    device_memory_gib=_FLOAT,
    max_context=_INT,
    kv_bits=FLOAT,
    assumed=TEXT,  # of the precisions
    warning=_TEXT,
    latency_note=_TEXT,
    alpha=_FLOAT,
    speculation_speedup=_FLOAT,
    speculation_note=_TEXT,
    not_run=_TEXT,
    answers=INT,
    **estimate("parsed", "_pct"),
    **estimate("contract_pass", "_pct"),
    gate_valid=BOOL,
    issues=TEXTS,
)
