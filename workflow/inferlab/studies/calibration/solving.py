"""The costs and limits of a server, from requests of which it is known which ran together."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from inferlab.studies.calibration.limits import require_one_unit, with_found_limits
from inferlab.studies.calibration.refinement import IN_A_LOG, IN_PROBES, Errors, Refined, improved, refine
from inferlab.studies.calibration.regression import (
    ALL_TERMS,
    CLEARLY_BETTER,
    Regression,
    equations_of,
    regress,
    regress_sparingly,
)
from inferlab.studies.calibration.replays import Serving, beside_replay, sample_of
from inferlab.studies.calibration.stretches import timed

FIT_STEPS, GATE_STEPS = 150_000, 1_500_000


class Solution(NamedTuple):
    refined: Refined
    serving: Serving
    first: Regression


class Solved(NamedTuple):
    best: Solution
    rivals: list[Solution]
    """Of another kind, and not clearly worse."""
    held_out: pd.DataFrame
    """With each `predicted_` metric."""
    on_replicas: pd.DataFrame
    """All requests on one clock, so that only those of one replica overlap."""


def _solutions(
    requests: pd.DataFrame, errors_of: Errors, serving: Serving, is_probed: bool
) -> list[Solution]:
    """The best first. A step that is scheduled ahead delays a request much as a slow front end does, so both are
    kept unless one is clearly better."""
    equations = equations_of(requests, serving.limits, serving.is_async)
    first = regress(equations, ALL_TERMS) if is_probed else regress_sparingly(equations)
    fit = refine(errors_of, first.costs, serving, first, rounds=1)
    ahead = serving._replace(is_async=True)
    first_ahead = regress(equations_of(requests, ahead.limits, ahead.is_async), first.is_free)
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


def solve_requests(
    every: pd.DataFrame, serving: Serving, unknown: Collection[str], is_probed: bool
) -> Solved:
    """`unknown` names the limits that may be found from a log."""
    requests, sample = timed(every), sample_of(every, held_out=False, steps=FIT_STEPS)
    errors_of = Errors(sample, IN_PROBES if is_probed else IN_A_LOG)
    if not is_probed:
        require_one_unit(requests, serving)
        serving = with_found_limits(requests, errors_of, serving, unknown)
    best, *rivals = _solutions(requests, errors_of, serving, is_probed)
    unseen = sample_of(every, held_out=True, steps=GATE_STEPS)
    return Solved(best, rivals, beside_replay(unseen, best.refined.costs, best.serving), every)
