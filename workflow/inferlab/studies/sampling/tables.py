from inferlab.records.schema import BOOL, FLOAT, INT, INTS, TEXT, columns, estimate, nullable

ALL, JSON = "all", "json"
AT_RISK, HEALTHY, UNKNOWN = "looped in the log", "did not loop in the log", "not known in the log"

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
    place=INT,  # in the order that all settings share
    population=nullable(TEXT),  # what the prompt did in the log, if it is from one
)
_VERDICT = columns(
    loops=nullable(BOOL),
    not_known_because=nullable(TEXT),  # `empty` or `too short`
    loop_in=nullable(TEXT),  # `text` or `reasoning`
    loop_start_character=nullable(INT),
    loop_period_characters=nullable(INT),
    # Estimates from the answer's bytes per token. They are null where a log does not count its tokens.
    loop_start_token=nullable(INT),
    loop_period_tokens=nullable(INT),
    wasted_tokens=nullable(INT),
)
GENERATIONS = columns(
    ANSWERS, _VERDICT, loop_score=FLOAT, distinct_bigrams_pct=nullable(FLOAT), json_valid=nullable(BOOL)
)
_RATES = columns(
    setting=TEXT,
    generations=INT,
    not_known=INT,
    judged=INT,
    **estimate("loop", "_pct"),  # of those that are known
    **estimate("first_loop", "_pct"),  # of the first setting, on the same prompts and seeds
    **estimate("loop_change", "_pct"),  # in points, against that
    **estimate("high_score", "_pct"),  # a loop_score of 0.5 or more
    **estimate("truncated", "_pct"),
    **estimate("truncated_change", "_pct"),
)
RATES = columns(_RATES, language=TEXT)  # or `all`
POPULATIONS = columns(_RATES, population=TEXT, prompts=INT, **estimate("logprob_change", "_nats"))
COSTS = columns(
    setting=TEXT,
    request_fields=TEXT,  # JSON, in the server's words
    standing=TEXT,
    harshness=FLOAT,
    pairs=nullable(INT),  # with the first setting, in which both answers are known to loop or not
    cured=nullable(INT),
    newly_looping=nullable(INT),
    cured_prompts=nullable(INT),
    wasted_tokens_pct=FLOAT,
    json_answers=INT,
    **estimate("json_valid", "_pct"),
    first_json_valid_pct=nullable(FLOAT),
    **estimate("distinct_bigrams", "_pct"),
    **estimate("logprob", "_nats"),
    **estimate("logprob_change", "_nats"),  # in pairs of which neither loops
    fewer_loops_p=nullable(FLOAT),  # it holds under repeated looks, and allows for the number of settings
    recommended=BOOL,
)
OUTCOME = columns(
    answers=INT,
    grid_answers=INT,  # had every setting answered everything
    prompts=INT,
    # These four are of the first setting's answers.
    longest_tokens=INT,
    empty=INT,
    too_short=INT,
    reasoning_only=INT,
    leader=nullable(TEXT),
    milder_undecided=nullable(TEXT),
    more_answers=nullable(INT),  # an estimate of what a decision would take
    assumes_halving=nullable(BOOL),  # of the loops; or else that the leader goes on as it has
    samples_needed=nullable(INT),  # null where more samples would be the same answers again
)
LOGGED = columns(columns(prompt_id=TEXT, language=TEXT, category=TEXT), _VERDICT, loop_text=nullable(TEXT))
LOG_RATES = columns(
    by=TEXT,  # `all`, `language` or `category`
    group=TEXT,
    answers=INT,
    not_known=INT,
    judged=INT,
    looping=INT,
    **estimate("loop", "_pct"),
)
PROMPT_FILE = columns(chats=INT, with_tools=INT, skipped=INT, first_skipped=nullable(TEXT))
