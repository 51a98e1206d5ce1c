from inferlab.records.schema import BOOL, FLOAT, INT, INTS, TEXT, columns, estimate, nullable

ALL, JSON = "all", "json"
AT_RISK, HEALTHY, UNKNOWN = "looped in the log", "did not loop in the log", "not known in the log"
# Why an answer is not judged, and the column that counts those.
NOT_KNOWN = {
    "empty": "empty",
    "too short": "too_short",
    "the request failed": "failed",
    "not text": "not_text",
    "not in a known format": "unreadable",
}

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
    tool_calls=nullable(TEXT),  # JSON: each one's name and arguments
    limit_tokens=nullable(INT),  # the most that the answer could have
    expected=nullable(TEXT),  # JSON: what the checks hold the answer to
)
CHECK_ANSWERS = columns(ANSWERS, pool=TEXT)
# Null where the check does not apply.
_PASSES = columns(
    json_valid=nullable(BOOL),
    tool_calls_valid=nullable(BOOL),
    language_kept=nullable(BOOL),
    finished=BOOL,
    right=nullable(BOOL),
)
CHECKED = columns(CHECK_ANSWERS, _PASSES)
CHECKS = columns(
    setting=TEXT,
    check=TEXT,  # a column of `checked`
    pool=TEXT,
    prompts=INT,
    pairs=INT,  # with the first setting
    broken=INT,  # only the first setting's answer passes
    mended=INT,
    passed_pct=FLOAT,
    first_passed_pct=FLOAT,
    **estimate(
        "harm", "_pct"
    ),  # in points; each bound holds under repeated looks, and for all settings at once
    outcome=TEXT,
)
_VERDICT = columns(
    loops=nullable(BOOL),
    not_known_because=nullable(TEXT),  # a key of NOT_KNOWN
    loop_in=nullable(TEXT),  # `text`, `reasoning` or `tool_calls`
    loop_start_character=nullable(INT),
    loop_period_characters=nullable(INT),
    # Estimates from the answer's bytes per token. They are null where a log does not count its tokens.
    loop_start_token=nullable(INT),
    loop_period_tokens=nullable(INT),
    wasted_tokens=nullable(INT),
)
GENERATIONS = columns(ANSWERS, _VERDICT, _PASSES, loop_score=FLOAT, distinct_bigrams_pct=nullable(FLOAT))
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
    **estimate("tool_calls_valid", "_pct"),
    **estimate("language_kept", "_pct"),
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
    limit_tokens=nullable(INT),  # the most that an answer could have
    check_answers=INT,
    margin_pct=FLOAT,
    # The mildest cure on which the checks could not decide, and estimates of what that would take.
    unproven=nullable(TEXT),
    more_check_answers=nullable(INT),
    check_pairs_advised=nullable(INT),
)
LOGGED = columns(
    columns(prompt_id=TEXT, choice=INT, language=TEXT, category=TEXT), _VERDICT, loop_text=nullable(TEXT)
)
LOG_RATES = columns(
    by=TEXT,  # `all`, `language` or `category`
    group=TEXT,
    answers=INT,
    not_known=INT,
    judged=INT,
    looping=INT,
    looping_in_reasoning=INT,
    looping_in_tool_calls=INT,
    **dict.fromkeys(NOT_KNOWN.values(), INT),  # these add up to not_known
    **estimate("loop", "_pct"),
)
PROMPT_FILE = columns(
    chats=INT,  # that can be sent
    with_tools=INT,
    with_forced_calls=INT,
    with_response_format=INT,
    skipped=INT,  # which cannot be sent, and whose answers are judged all the same
    first_skipped=nullable(TEXT),
    unanswered=INT,
    other_rows=INT,  # spans that hold no chat
    logged_tokens=nullable(INT),  # that the longest answer needs
)
