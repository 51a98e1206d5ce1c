"""From measured requests to costs, their alternatives and their gate."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.formats.request_logs import DISTURBED, FAILED, IMPOSSIBLE, has_whole_seconds
from inferlab.intervals import Estimate
from inferlab.latency import in_flight
from inferlab.records.tables import Row
from inferlab.scenario.objectives import METRICS
from inferlab.studies.calibration.alternatives import alternatives_of
from inferlab.studies.calibration.cache import most_in_use, with_cache
from inferlab.studies.calibration.gate import LOG_LIMIT_PCT, PROBES_LIMIT_PCT, held_out_errors, judge
from inferlab.studies.calibration.limits import (
    USUAL_BUDGET,
    USUAL_SEQS,
    fullest_batch,
    require_one_unit,
    require_within_cap,
    with_found_limits,
)
from inferlab.studies.calibration.refinement import IN_A_LOG, IN_PROBES, Errors, Refined, improved, refine
from inferlab.studies.calibration.regression import (
    ALL_TERMS,
    CLEARLY_BETTER,
    Regression,
    equations_of,
    regress,
    regress_sparingly,
)
from inferlab.studies.calibration.replays import BLOCK, Serving, replayed, sample_of
from inferlab.studies.calibration.stretches import on_one_clock, timed
from inferlab.timings.learned.costs import UNITS, Costs
from inferlab.timings.learned.settings import Fitting
from inferlab.timings.settings import ServerLimits

FIT_STEPS, GATE_STEPS = 150_000, 1_500_000
LEAST_TOLERANCE, NOTABLE_FAILURES = 0.02, 0.01
SEEN_STRETCH, SEEN_STRETCHES, SEEN_SHARE = 30, 24, 0.9
ASSUMPTIONS = {"max_num_seqs": "sequence cap", "max_num_batched_tokens": "token budget"}


class Fitted(NamedTuple):
    costs: list[Row]
    fit: Row
    held_out: pd.DataFrame
    errors: list[Row]


def _known_limits(settings: Fitting, probing: Row | None) -> dict[str, int]:
    stated = settings.model_dump(include={*ASSUMPTIONS, "shared_prefix_tokens"}, exclude_none=True)
    if settings.kv_blocks:
        stated["kv_tokens"] = BLOCK * settings.kv_blocks
    if probing is None:
        return stated
    found = {name: int(probing[name]) for name in ServerLimits._fields if pd.notna(probing.get(name))}
    return found | {"shared_prefix_tokens": 0} | stated


class Solution(NamedTuple):
    refined: Refined
    serving: Serving
    first: Regression


def _solutions(
    requests: pd.DataFrame, errors_of: Errors, serving: Serving, is_probed: bool
) -> list[Solution]:
    """The best first. A step that is scheduled ahead delays a request much as a slow front end does, so both are
    kept unless one is clearly better."""
    equations = equations_of(requests, *serving)
    first = regress(equations, ALL_TERMS) if is_probed else regress_sparingly(equations)
    fit = refine(errors_of, first.costs, serving, first, rounds=1)
    ahead = serving._replace(is_async=True)
    first_ahead = regress(equations_of(requests, *ahead), first.is_free)
    trial = fit._replace(costs=first_ahead.costs, errors=errors_of(first_ahead.costs, ahead))
    for _ in range(2):
        trial = improved(errors_of, trial, ahead, first_ahead)
    best, other = Solution(fit, serving, first), Solution(trial, ahead, first_ahead)
    if trial.loss() < (CLEARLY_BETTER if is_probed else 1) * fit.loss():
        best, other = other, best
    rivals = [other] if CLEARLY_BETTER * other.refined.loss() < best.refined.loss() else []
    return [
        best._replace(refined=refine(errors_of, best.refined.costs, best.serving, best.first, rounds=2)),
        *rivals,
    ]


def _seen(requests: pd.DataFrame, limits: ServerLimits, is_probed: bool) -> Row:
    count = min(SEEN_STRETCHES, max(1, len(requests) // SEEN_STRETCH))
    stretches = requests["stretch"] if is_probed else np.arange(len(requests)) * count // len(requests)
    lengths = requests["prompt_tokens"] + requests["output_tokens"]
    loads = requests[["prompt_tokens"]].assign(request_tokens=lengths, in_flight=in_flight(requests))
    means = loads.groupby(stretches).mean()
    # A burst holds all its requests at once. In a log, a stall makes a stretch or two look crowded.
    highest = loads.max() if is_probed else means.quantile(SEEN_SHARE, interpolation="higher")
    # Prompts that get their first tokens together were in one step.
    same_step = np.cumsum(np.diff(np.sort(requests["first_s"]), prepend=0) > requests["tpot_s"].min() / 2)
    step_tokens = requests.sort_values("first_s")["prompt_tokens"].groupby(same_step).sum().max()
    fullest = fullest_batch(requests)
    return {f"seen_{name}": value for name, value in highest.items()} | {
        "seen_least_in_flight": means["in_flight"].quantile(
            0 if is_probed else 1 - SEEN_SHARE, interpolation="lower"
        ),
        "seen_sequences": fullest,
        "seen_step_tokens": min(limits.max_num_batched_tokens, step_tokens + fullest),
        "seen_context_tokens": lengths.max(),
    }


def _cost_rows(costs: np.ndarray, alternatives: list[np.ndarray]) -> list[Row]:
    return [
        {"term": term, "unit": UNITS[term], "alternatives_ms": others.tolist()}
        | Estimate(cost, min(cost, others.min()), max(cost, others.max())).columns("cost", "_ms")
        for term, cost, others in zip(Costs._fields, costs, np.transpose(alternatives), strict=True)
    ]


def _limit_doubts(
    limits: ServerLimits, usual: ServerLimits, known: dict[str, int]
) -> tuple[list[str], list[str]]:
    """The limits that are assumed, and all that is said of those that were not known."""
    assumed, doubts = [], []
    for name, words in ASSUMPTIONS.items():
        value = getattr(limits, name)
        if name not in known and value == getattr(usual, name):
            assumed.append(name)
            doubts.append(
                f"the requests do not show the {words}, so {value} is assumed unless {name} states it"
            )
        elif name not in known:
            doubts.append(f"the {words} of {value} is the one that fits best, and {name} can state it")
    if limits.kv_tokens and "kv_tokens" not in known:
        doubts.append(
            f"the KV cache of {limits.kv_tokens} tokens is the one that fits best, and kv_blocks can state it"
        )
    if limits.shared_prefix_tokens and "shared_prefix_tokens" not in known:
        doubts.append(
            f"the cached prefix of {limits.shared_prefix_tokens} tokens is the shortest that fits, and "
            "shared_prefix_tokens can state it"
        )
    return assumed, doubts


def _log_doubts(log: pd.DataFrame) -> list[str]:
    doubts = []
    if (failed := (log["left_out"] == FAILED).mean()) >= NOTABLE_FAILURES:
        doubts.append(
            f"{failed:.0%} of the log's requests failed and are left out of its traffic, so the real demand was "
            f"{1 / (1 - failed):.2f} times what is replayed from it"
        )
    if has_whole_seconds(log):
        doubts.append(
            "the log's arrivals are in whole seconds and were spread at random, which blurs what load costs"
        )
    return doubts


def fit_requests(
    log: pd.DataFrame,
    settings: Fitting,
    probing: Row | None = None,
    room_tokens: int | None = None,
    speculates: bool = False,
) -> Fitted:
    """`probing` is what the probes found out, and None for a log. `room_tokens` is the KV cache that the server's
    model and GPU give."""
    every = on_one_clock(log)
    requests = timed(every)
    known = _known_limits(settings, probing)
    is_probed = probing is not None
    if settings.max_num_seqs:
        require_within_cap(requests, settings.max_num_seqs)
    # Probes went as far as they were allowed to, and nothing is promised beyond.
    usual_seqs = probing["most_in_flight"] if probing else max(USUAL_SEQS, 2 * fullest_batch(requests))
    usual = ServerLimits(usual_seqs, USUAL_BUDGET)
    errors_of = Errors(
        sample_of(every, held_out=False, steps=FIT_STEPS), IN_PROBES if is_probed else IN_A_LOG
    )
    serving = Serving(usual, is_async=False).with_limits(**known)
    if not is_probed:
        require_one_unit(requests, serving)
        serving = with_found_limits(requests, errors_of, serving, set(ServerLimits._fields) - set(known))
    (fit, serving, first), *rivals = _solutions(requests, errors_of, serving, is_probed)

    sample = sample_of(every, held_out=True, steps=GATE_STEPS)
    held_out = sample[sample["is_scored"]].join(replayed(sample, fit.costs, serving).add_prefix("predicted_"))
    gate = judge(held_out, settings.gate_error_pct or (PROBES_LIMIT_PCT if is_probed else LOG_LIMIT_PCT))
    counts = {reason: int((log["left_out"] == reason).sum()) for reason in (FAILED, IMPOSSIBLE, DISTURBED)}

    scatter = 1.5 * float(np.median(np.abs(fit.errors)))
    stretches = requests.loc[~requests["held_out"], "stretch"].nunique()
    tolerance = max(LEAST_TOLERANCE, 2 * scatter / np.sqrt(stretches))
    alternatives = alternatives_of(fit.costs, first, tolerance, gate.drift)
    are_async = [serving.is_async] * len(alternatives) + [each.serving.is_async for each in rivals]
    alternatives += [each.refined.costs for each in rivals]
    assumed, limit_doubts = _limit_doubts(serving.limits, usual, known)
    seen_kv_tokens = most_in_use(every)
    limits, cache_doubts = with_cache(serving.limits, room_tokens, seen_kv_tokens)
    source_doubts = probing["doubts"] if probing else _log_doubts(log)
    spans_s = (requests["logged_s"] + requests["e2e_s"]).groupby(requests["load"]).max()
    row: Row = {
        "passed": gate.passed,
        "reason": gate.reason,
        "typical_error_pct": gate.typical_error_pct,
        "doubts": "; ".join([*source_doubts, *gate.doubts, *limit_doubts, *cache_doubts]) or None,
        "requests": len(log),
        "held_out": len(held_out),
        "duration_s": probing["duration_s"] if probing else spans_s.sum(),
        "async_scheduling": serving.is_async,
        "alternatives_async": are_async,
        "assumed": assumed,
        "speculates": speculates,
        "seen_kv_tokens": seen_kv_tokens,
    }
    kept = [
        "load",
        "stretch",
        "prompt_tokens",
        "output_tokens",
        *METRICS,
        *(f"predicted_{each}" for each in METRICS),
    ]
    return Fitted(
        costs=_cost_rows(fit.costs, alternatives),
        fit=row | counts | limits._asdict() | _seen(requests, limits, is_probed),
        held_out=held_out[kept].assign(arrival_s=held_out["logged_s"]),
        errors=held_out_errors(held_out, is_probed),
    )
