"""From a fleet's metrics to its traffic, its costs, their alternatives and their validation."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.errors import InputError
from inferlab.prometheus.history import History
from inferlab.prometheus.sufficiency import COLLECT
from inferlab.records.tables import Row
from inferlab.studies.calibration.alternatives import alternatives_of
from inferlab.studies.calibration.fit import cost_rows
from inferlab.studies.calibration.metrics.catalog import starting_point
from inferlab.studies.calibration.metrics.gate import validate
from inferlab.studies.calibration.metrics.limits import limits_of, seen_load
from inferlab.studies.calibration.metrics.replays import Sample, affordable
from inferlab.studies.calibration.metrics.solution import Solution, Solver
from inferlab.studies.calibration.metrics.speeds import Present, present_of
from inferlab.studies.calibration.metrics.steps import has_several_tokens_a_step
from inferlab.studies.calibration.metrics.summary import (
    fleet_row,
    present_replicas,
    replicas_at_the_end,
    shown,
    time_of,
    timeline_of,
)
from inferlab.studies.calibration.metrics.tables import WINDOWS
from inferlab.studies.calibration.metrics.traffic import (
    dispersion,
    is_spread_evenly,
    rebuilt_traffic,
)
from inferlab.studies.calibration.metrics.windows import Windows
from inferlab.studies.calibration.replays import Serving
from inferlab.timings.learned.hosting import Hosting
from inferlab.timings.learned.settings import Gating

VALIDATED_REQUESTS = 100_000
LEAST_FINISHED, LEAST_TIMES = 3, 6
BUDGETS = (256, 512, 2048, 8192)
NOTABLY_BURSTY, MOST_BURSTY = 1.3, 50.0
# Rebuilt requests are not the real ones, so the fit is known less closely than a log's.
LEAST_TOLERANCE, LEAST_DRIFT = 0.03, 0.05
NARROW_LOAD = 1.5  # the most requests in flight over the fewest


class FittedMetrics(NamedTuple):
    """By the names of their tables."""

    costs: list[Row]
    fit: Row
    traffic: pd.DataFrame
    fleet: list[Row]
    timeline: pd.DataFrame
    windows: pd.DataFrame
    window_errors: list[Row]


def _usable(windows: Windows) -> pd.DataFrame:
    rows = windows.of_replicas
    is_timed = (rows[["tpot_s", "ttft_s", "mean_prompt_tokens"]] > 0).all(axis=1)
    rows = rows[rows["is_whole"] & is_timed & (rows["finished"] >= LEAST_FINISHED)]
    if (times := rows["window"].nunique()) < LEAST_TIMES:
        raise InputError(
            f"The time range is too short, or the fleet too idle: only {times} windows of "
            f"{windows.width * windows.step_s:g} s have a replica that was scraped throughout and streamed at least "
            f"{LEAST_FINISHED} answers, and {LEAST_TIMES} are needed. {COLLECT}"
        )
    return rows


def _steps_in(rows: pd.DataFrame, windows: Windows) -> pd.DataFrame:
    steps = windows.steps
    return steps[
        steps["replica"].isin(rows["replica"].unique())
        & (steps["step"] >= rows["window"].min() * windows.width)
    ]


def _burstiness_to_try(steps: pd.DataFrame, is_even: bool) -> list[float]:
    """Counts that vary from step to step may be bursts within the steps, or only a rate that wanders."""
    whole = steps[steps["is_whole"]]
    seen = min(MOST_BURSTY, dispersion(whole["arrivals"], whole["replica"]))
    calm = 1 / float(whole.groupby("step").size().median()) if is_even else 1.0
    return [calm, float(np.sqrt(calm * seen)), seen] if seen > NOTABLY_BURSTY * calm else [calm]


def _fleet_burstiness(windows: Windows, of_a_replica: float) -> float:
    """A replica sees a share of each of the fleet's bursts."""
    if of_a_replica <= 1:
        return 1.0
    implied = 1 + (of_a_replica - 1) * present_replicas(windows)
    return float(np.clip(dispersion(windows.steps.groupby("step")["arrivals"].sum()), of_a_replica, implied))


def _doubts(windows: Windows, present: Present, best: Solution, seen: Row) -> list[str]:
    doubts = []
    if seen["seen_in_flight"] < NARROW_LOAD * seen["seen_least_in_flight"]:
        doubts.append("the load hardly changed, so the metrics say little about what more of it costs")
    if present.changed_at is not None:
        since = time_of(windows, present.changed_at * windows.width)
        doubts.append(f"the fleet's speed changed at about {since}, so only the time since then is fitted")
    if best.guess.burstiness > 1:
        doubts.append(
            "requests seem to come in bursts, whose size is estimated from the counters and the latencies"
        )
    if lacking := [name for name in ("prompt", "output") if not windows.whole[f"{name}_counts"].any()]:
        doubts.append(f"there is no histogram of {' or '.join(lacking)} lengths, so their spread is assumed")
    if not windows.whole["ttft_counts"].any():
        doubts.append("there is no histogram of the time to first token, so its tail was not validated")
    return doubts


def fit_metrics(
    history: History, settings: Gating, hosting: Hosting, model: tuple[ModelShape, Sizing] | None = None
) -> FittedMetrics:
    """`model` is given where `hosting` has a GPU."""
    windows, scraped = Windows(history), history.scraped
    rows = _usable(windows)
    start = starting_point(scraped["engine"], hosting, model, windows.whole)
    present = present_of(rows, Serving(start.limits, is_async=False))
    rows, steps = present.rows, _steps_in(present.rows, windows)
    found = limits_of(steps, rows, scraped["kv_tokens"], settings, start.limits)

    is_held_out = rows["window"].rank(method="dense") % 3 == 2
    is_even = is_spread_evenly(steps)
    usual_budget = found.limits.max_num_batched_tokens
    budgets = [each for each in BUDGETS if each != usual_budget and not settings.max_num_batched_tokens]
    solver = Solver(rows[~is_held_out], windows, start.catalog)
    best, *rivals = solver.best(
        Serving(found.limits, is_async=False), _burstiness_to_try(steps, is_even), budgets
    )
    costs, (serving, burstiness, _) = best.regression.costs, best.guess

    held_out = Sample(
        affordable(rows[is_held_out], windows, VALIDATED_REQUESTS), windows, burstiness, VALIDATED_REQUESTS
    )
    validation = validate(held_out, windows, costs, serving, settings.gate_error_pct)
    drift = max(LEAST_DRIFT, validation.typical_error_pct / 200)
    tolerance = max(LEAST_TOLERANCE, 2 * drift / np.sqrt(rows["window"].nunique()))
    slower, quicker, *others = alternatives_of(costs, best.regression, tolerance, drift)
    alternatives = [slower, quicker, *solver.within_reach(best, others, tolerance)]
    are_async = [serving.is_async] * len(alternatives) + [each.guess.serving.is_async for each in rivals]

    traffic = rebuilt_traffic(windows, _fleet_burstiness(windows, burstiness))
    then = (
        windows.replicas_by_step().loc[traffic.first_step : traffic.first_step + traffic.steps].quantile(0.95)
    )
    replicas = replicas_at_the_end(windows, present)
    seen = seen_load(steps, rows, windows, serving.limits)
    doubts = _doubts(windows, present, best, seen) + found.doubts + start.doubts
    assumed = ["max_num_seqs"] if found.is_cap_assumed else []
    if budgets:
        budget = serving.limits.max_num_batched_tokens
        assumed += ["max_num_batched_tokens"] if budget == usual_budget else []
        how = "is assumed" if budget == usual_budget else "is the one that fits best"
        doubts.append(f"a token budget of {budget} {how}, and max_num_batched_tokens can state it")
    fit = {
        "passed": validation.passed,
        "reason": validation.reason,
        "typical_error_pct": validation.typical_error_pct,
        "doubts": "; ".join(doubts) or None,
        "requests": round(windows.whole["arrivals"]),
        "held_out": round(held_out.rows["finished"].sum()),
        **dict.fromkeys(("failed", "impossible", "disturbed"), 0),
        "duration_s": windows.whole["duration_s"],
        "replicas": present_replicas(windows),
        **{name: replicas[name].tolist() for name in replicas},
        "routing": "round_robin" if is_even else "random",
        "most_replicas": round(then),
        "speculates": hosting.speculates or scraped["speculates"] or has_several_tokens_a_step(history),
        "async_scheduling": serving.is_async,
        "alternatives_async": are_async,
        "assumed": assumed,
        "seen_kv_tokens": found.seen_kv_tokens,
    }
    return FittedMetrics(
        costs=cost_rows(costs, alternatives + [each.regression.costs for each in rivals]),
        fit=fit | serving.limits._asdict() | seen,
        traffic=traffic.trace,
        fleet=[fleet_row(windows, traffic, present.unusual, replicas["weights"])],
        timeline=timeline_of(windows),
        windows=shown(validation.windows, windows, WINDOWS.names).astype({"replica": str}),
        window_errors=validation.errors,
    )
