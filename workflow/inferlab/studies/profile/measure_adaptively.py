"""Timing only those points of the attention grid that the predictors need."""

import logging
import time
from dataclasses import dataclass, field

import pandas as pd

from inferlab.formats.timing_tables import ATTENTION, rows_of_kind
from inferlab.predictors.active import choose_points
from inferlab.predictors.attention import REGRESSOR_OF_KIND
from inferlab.predictors.holdout import heldout_predictions, too_little_data
from inferlab.records.journal import Journal
from inferlab.records.tables import Row, as_frame
from inferlab.studies.profile.analyze import medians
from inferlab.studies.profile.sweep import Point, Sweep
from inferlab.studies.profile.tables import ATTENTION_SAMPLES

log = logging.getLogger(__name__)

POINTS_A_TURN = 6


@dataclass
class Learner:
    """One kind of step at one TP degree, in layers of one window."""

    kind: str
    candidates: pd.DataFrame
    times: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))

    def heldout_error_pct(self) -> float:
        rows = rows_of_kind(self.candidates.assign(median_ms=self.times), self.kind)
        regressor = REGRESSOR_OF_KIND[self.kind]
        if too_little_data(rows, regressor):
            return float("inf")
        return float(heldout_predictions(rows, regressor)["error_pct"].mean())


def measure_adaptively(
    points: list[Point], sweep: Sweep, journal: Journal, budget_s: float, gate_mape_pct: float
) -> list[Row]:
    """The learners take turns. Each stops once its held-out error meets the gate, and all with the budget."""
    grid = pd.DataFrame([point.columns for point in points])
    learners = [
        Learner(kind, rows)
        for (_, kind, _), rows in grid.groupby(["tp", "kind", "window"], dropna=False)
        if kind in REGRESSOR_OF_KIND
    ]
    learners.sort(key=lambda learner: learner.kind != "prefill")  # the gate's own kind goes first
    samples: list[Row] = []
    spent_s, turn = 0.0, 0
    while learners and spent_s < budget_s:
        learner, start = learners.pop(0), time.perf_counter()
        chosen = choose_points(
            REGRESSOR_OF_KIND[learner.kind], learner.candidates, learner.times, POINTS_A_TURN
        )
        timed = sweep.run([points[index] for index in chosen], None)
        samples += timed
        times = medians(as_frame(timed, ATTENTION_SAMPLES), ATTENTION)["median_ms"].set_axis(chosen)
        learner.times = pd.concat([learner.times, times])
        error = learner.heldout_error_pct()
        if error > gate_mape_pct and len(learner.times) < len(learner.candidates):
            learners.append(learner)
        else:
            log.warning("%s: %d points, %.1f%% held-out error.", learner.kind, len(learner.times), error)
        # Journalled, so that a resumed job has only the rest of its budget.
        if ["turn", turn] not in journal:
            journal.record(["turn", turn], [{"s": time.perf_counter() - start}])
        spent_s += journal["turn", turn][0]["s"]
        turn += 1
    if learners:
        log.warning(
            "The budget of %g s ran out before %d fits were accurate enough to pass validation.",
            budget_s,
            len(learners),
        )
    return samples
