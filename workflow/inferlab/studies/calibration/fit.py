"""From measured requests to costs, their alternatives and their gate."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.formats.request_logs import ABORTED, DISTURBED, FAILED, IMPOSSIBLE, NOT_GENERATED, UNSTREAMED
from inferlab.intervals import Estimate
from inferlab.latency import in_flight, tpot_s
from inferlab.records.tables import Row
from inferlab.scenario.objectives import METRICS
from inferlab.studies.calibration.alternatives import alternatives_of
from inferlab.studies.calibration.cache import most_in_use, with_cache
from inferlab.studies.calibration.doubts import ASSUMPTIONS, limit_doubts, log_doubts
from inferlab.studies.calibration.gate import LOG_LIMIT_PCT, PROBES_LIMIT_PCT, held_out_errors, judge
from inferlab.studies.calibration.limits import USUAL_BUDGET, fullest_batch, require_within_cap
from inferlab.studies.calibration.log_fit import Attempt, LogFit, fit_log, with_failures
from inferlab.studies.calibration.replays import BLOCK, Serving
from inferlab.studies.calibration.served import served_requests
from inferlab.studies.calibration.solving import solve_requests
from inferlab.studies.calibration.stretches import on_one_clock, timed
from inferlab.timings.learned.costs import UNITS, Costs
from inferlab.timings.learned.settings import Fitting
from inferlab.timings.settings import ServerLimits

LEAST_TOLERANCE = 0.02
SEEN_STRETCH, SEEN_STRETCHES, SEEN_SHARE = 30, 24, 0.9
LEFT_OUT = (FAILED, IMPOSSIBLE, DISTURBED, ABORTED, UNSTREAMED, NOT_GENERATED)


class Fitted(NamedTuple):
    costs: list[Row]
    fit: Row
    held_out: pd.DataFrame
    errors: list[Row]
    replicas: list[Row]


def _known_limits(settings: Fitting, probing: Row | None) -> dict[str, int]:
    stated = settings.model_dump(include={*ASSUMPTIONS, "shared_prefix_tokens"}, exclude_none=True)
    if settings.kv_blocks:
        stated["kv_tokens"] = BLOCK * settings.kv_blocks
    if probing is None:
        return stated
    found = {name: int(probing[name]) for name in ServerLimits._fields if pd.notna(probing.get(name))}
    return found | {"shared_prefix_tokens": 0} | stated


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


def cost_rows(costs: np.ndarray, alternatives: list[np.ndarray]) -> list[Row]:
    return [
        {"term": term, "unit": UNITS[term], "alternatives_ms": others.tolist()}
        | Estimate(cost, min(cost, others.min()), max(cost, others.max())).columns("cost", "_ms")
        for term, cost, others in zip(Costs._fields, costs, np.transpose(alternatives), strict=True)
    ]


def _fit_probes(served: pd.DataFrame, known: dict[str, int], settings: Fitting, probing: Row) -> LogFit:
    every = on_one_clock(served)
    if settings.max_num_seqs:
        require_within_cap(timed(every), settings.max_num_seqs)
    # Probes went as far as they were allowed to, and nothing is promised beyond.
    usual = ServerLimits(probing["most_in_flight"], USUAL_BUDGET)
    solved = solve_requests(every, Serving(usual, is_async=False).with_limits(**known), (), is_probed=True)
    return LogFit(Attempt(solved, usual, every), {"duration_s": probing["duration_s"]}, [], [], None)


def _as_measured(served: pd.DataFrame) -> Row:
    own = served[~served["is_context"]]
    row: Row = {"duration_s": (own["arrival_s"] + own["e2e_s"]).groupby(own["load"]).max().sum()}
    for name, values in (("ttft", own["ttft_s"]), ("tpot", tpot_s(own))):
        row |= {f"measured_p{share}_{name}_s": values.quantile(share / 100) for share in (50, 90, 99)}
    return row


def fit_requests(
    log: pd.DataFrame,
    settings: Fitting,
    probing: Row | None = None,
    room_tokens: int | None = None,
    speculates: bool = False,
) -> Fitted:
    """`probing` is what the probes found out, and None for a log. `room_tokens` is the KV cache that the server's
    model and GPU give."""
    served, known, is_probed = served_requests(log), _known_limits(settings, probing), probing is not None
    found = (
        _fit_probes(served, known, settings, probing)
        if probing
        else fit_log(served, known, settings, speculates)
    )
    ((fit, serving, first), rivals, held_out, on_replicas), usual, every = found.attempt
    limit_pct = settings.gate_error_pct or (PROBES_LIMIT_PCT if is_probed else LOG_LIMIT_PCT)
    gate = judge(held_out, limit_pct, is_paired := serving.replicas == 1)

    scatter = 1.5 * float(np.median(np.abs(fit.errors)))
    stretches = every.loc[~every["held_out"], "stretch"].nunique()
    tolerance = max(LEAST_TOLERANCE, 2 * scatter / np.sqrt(stretches))
    alternatives = alternatives_of(fit.costs, first, tolerance, gate.drift)
    are_async = [serving.is_async] * len(alternatives) + [each.serving.is_async for each in rivals]
    alternatives += [each.refined.costs for each in rivals]
    assumed, of_limits = limit_doubts(serving.limits, usual, known)
    seen_kv_tokens = most_in_use(on_replicas)
    limits, of_cache = with_cache(serving.limits, room_tokens, seen_kv_tokens)
    of_source = probing["doubts"] if probing else log_doubts(log)
    row: Row = {
        "passed": gate.passed and not found.refusal,
        "reason": found.refusal or gate.reason,
        "typical_error_pct": gate.typical_error_pct,
        "doubts": "; ".join([*of_source, *found.doubts, *gate.doubts, *of_limits, *of_cache]) or None,
        "requests": int((log["left_out"] != NOT_GENERATED).sum()),
        "held_out": len(held_out),
        "limit_pct": limit_pct,
        "is_paired": is_paired,
        "async_scheduling": serving.is_async,
        "alternatives_async": are_async,
        "assumed": assumed,
        "is_cap_found": "max_num_seqs" not in {*known, *assumed},
        "speculates": speculates,
        "seen_kv_tokens": seen_kv_tokens,
        **{reason: int((log["left_out"] == reason).sum()) for reason in LEFT_OUT},
        **_as_measured(served),
        **_seen(timed(on_replicas), limits, is_probed),
    }
    kept = ["load", "stretch", "prompt_tokens", "output_tokens", *METRICS]
    return Fitted(
        costs=cost_rows(fit.costs, alternatives),
        fit=row | limits._asdict() | found.columns,
        held_out=held_out[[*kept, *(f"predicted_{each}" for each in METRICS)]].assign(
            arrival_s=held_out["logged_s"]
        ),
        errors=held_out_errors(held_out, is_probed),
        replicas=with_failures(found.replicas, log),
    )
