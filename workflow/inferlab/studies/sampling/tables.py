from inferlab.records.schema import BOOL, FLOAT, INT, INTS, TEXT, columns, estimate, nullable

ANSWERS = columns(
    setting=TEXT,
    prompt_id=TEXT,
    sample=INT,
    language=TEXT,
    category=TEXT,
    seed=INT,
    finish_reason=TEXT,
    n_tokens=INT,
    token_ids=INTS,
    text=TEXT,
    reasoning=nullable(TEXT),
    logprob_nats=nullable(FLOAT),  # the mean for a token, under the unmodified model
)
GENERATIONS = columns(
    ANSWERS, loop_score=FLOAT, distinct_bigrams_pct=nullable(FLOAT), json_valid=nullable(BOOL)
)
RATES = columns(
    setting=TEXT,
    language=TEXT,  # or `all`
    generations=INT,
    **estimate("loop", "_pct"),
    **estimate("loop_change", "_pct"),  # in points, against the first setting
    **estimate("truncated", "_pct"),
    **estimate("truncated_change", "_pct"),
)
COSTS = columns(
    setting=TEXT,
    **estimate("json_valid", "_pct"),
    **estimate("distinct_bigrams", "_pct"),
    **estimate("logprob", "_nats"),
    **estimate("logprob_change", "_nats"),
    fewer_loops_p=nullable(FLOAT),
    recommended=BOOL,
)
