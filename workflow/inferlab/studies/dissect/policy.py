"""The case's policy against what was found. A rule that could not be evaluated does not pass."""

import math
from collections.abc import Callable, Iterator

import pandas as pd

from inferlab.architecture.memory import GIB
from inferlab.records.tables import Row
from inferlab.studies.dissect.settings import Case


def _limit(
    rule: str, value: float | None, limit: float | None, unknown: str, advice: Callable[[float, float], str]
) -> Iterator[Row]:
    if limit is None:
        return
    row: Row = {"rule": rule, "value": value, "limit": limit}
    if value is None or math.isnan(value):
        yield row | {"passed": False, "issue": f"{rule} could not be evaluated: {unknown}."}
    elif value >= limit if rule.startswith("min_") else value <= limit:
        yield row | {"passed": True}
    else:
        found = f"{rule}: the value is {round(value, 4):,g} and the limit is {limit:,g}."
        yield row | {"passed": False, "issue": f"{found} {advice(value, limit)}"}


def _cut(parts: pd.DataFrame, tokens: float) -> str:
    own = parts.dropna(subset="first_token")
    advice = f"Cut {math.ceil(tokens):,} tokens from the prompt"
    if own.empty:
        return advice
    largest = own.loc[own["tokens"].idxmax()]
    return f"{advice}, whose largest part is {largest['part']!r} with {largest['tokens']:,}"


def _kv_advice(found: Row, value: float, limit: float) -> str:
    share, ways = limit / value, []
    if batch := int(found["batch"] * share):
        ways.append(f"lower the batch to {batch}")
    # Exact without windows, and on the safe side with them.
    if tokens := int(limit * GIB / found["kv_token_bytes"] / found["batch"]):
        ways.append(f"lower the context to {tokens:,}")
        if (excess := (found["prompt_tokens"] or 0) + found["output_tokens"] - tokens) > 0:
            ways[-1] += f" and the request by {excess:,} tokens"
    if found["kv_bits"] > 8 and 8 / found["kv_bits"] <= share:
        ways.append("set kv_cache to fp8")
    return f"To fit, {', or '.join(ways) or 'raise the limit'}."


def _context_advice(parts: pd.DataFrame, prompt: int, value: float, limit: float) -> str:
    advice = _cut(parts, value - limit)
    if limit > prompt:
        advice += f", or allow {limit - prompt:,.0f} output tokens"
    return f"{advice}."


def _contract_advice(case: Case, answers: pd.DataFrame) -> str:
    failed = answers[~answers["meets_contract"]]
    cause, count = next(iter(failed["fault"].value_counts().items()))
    if cause == "were cut off":
        remedy = "raise max_output_tokens or ask for less"
    else:
        remedy = "show an example answer, or constrain decoding"
    if not case.sampler.is_greedy:
        remedy += ", or lower the temperature"
    return f"{count} of {len(answers)} answers {cause}: {remedy}."


def _first_token(expected: str, stages: pd.DataFrame, not_run: str) -> Row:
    rule = "expected_first_token"
    if stages.empty:
        return {"rule": rule, "passed": False, "issue": f"{rule} could not be evaluated: {not_run}."}
    last = stages.iloc[-1]
    if (last["likeliest"].strip() or last["likeliest"]) == (expected.strip() or expected):
        return {"rule": rule, "passed": True}
    issue = (
        f"{rule}: the likeliest is {last['likeliest']!r} at {last['likeliest_pct']:.0f}%, and the policy expects "
        f"{expected!r}. Tell the model to begin with that, or constrain decoding. It must be a single token."
    )
    return {"rule": rule, "passed": False, "issue": issue}


def judge(
    case: Case,
    found: Row,
    parts: pd.DataFrame,
    stages: pd.DataFrame,
    answers: pd.DataFrame,
    ttft_s: float | None,
) -> list[Row]:
    policy, prompt, output = case.policy, found["prompt_tokens"], found["output_tokens"]
    uncounted = "there is no tokenizer, and the case states no deployment.prompt_tokens"
    not_run = f"the model was not run ({found['not_run']})"
    rules: list[Row] = []
    if policy.expected_first_token:
        rules.append(_first_token(policy.expected_first_token, stages, not_run))
    rules += _limit(
        "min_prompt_tokens",
        prompt,
        policy.min_prompt_tokens,
        uncounted,
        lambda value, limit: f"Add {limit - value:,.0f} tokens: a document may be missing.",
    )
    rules += _limit(
        "max_prompt_tokens",
        prompt,
        policy.max_prompt_tokens,
        uncounted,
        lambda value, limit: f"{_cut(parts, value - limit)}.",
    )
    rules += _limit(
        "max_entropy_bits",
        None if stages.empty else stages["entropy_bits"].iloc[-1],
        policy.max_entropy_bits,
        not_run,
        lambda _, limit: (
            f"Lower the temperature from {case.sampler.temperature:g}, or set top_k to {int(2 ** min(limit, 30))}."
        ),
    )
    rules += _limit(
        "max_ttft_s",
        ttft_s,
        policy.max_ttft_s,
        "there is no latency model, stated rate or measurement for this prompt",
        lambda value, limit: (
            f"{_cut(parts, prompt * (1 - limit / value))}, or prefill {value / limit:.2f} times as fast."
        ),
    )
    rules += _limit(
        "max_kv_cache_gib",
        None if found.get("kv_cache_bytes") is None else found["kv_cache_bytes"] / GIB,
        policy.max_kv_cache_gib,
        f"{uncounted} or context",
        lambda value, limit: _kv_advice(found, value, limit),
    )
    if policy.fits_context or (policy.fits_context is None and found["fits_context"] is not None):
        rules += _limit(
            "fits_context",
            None if found["fits_context"] is None else prompt + output,
            found["context_limit"] or math.nan,
            uncounted if prompt is None else "neither the model nor the deployment states a context",
            lambda value, limit: _context_advice(parts, prompt, value, limit),
        )
    if policy.fits_memory and found["device_memory_gib"]:
        rules += _limit(
            "fits_memory",
            found["batch"] if "requests_that_fit" in found else None,
            found.get("requests_that_fit", math.nan),
            f"{uncounted} or context",
            lambda _, limit: (
                f"Lower the batch to {limit:,.0f}, or raise TP."
                if limit
                else "Not one request fits: raise TP, or quantise with weights or kv_cache."
            ),
        )
    rules += _limit(
        "min_contract_pass_pct",
        found.get("contract_pass_pct"),
        policy.min_contract_pass_pct,
        not_run if case.contract else "the case has no contract",
        lambda *_: _contract_advice(case, answers),
    )
    return rules
