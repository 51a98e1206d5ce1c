from typing import Literal, get_args

from inferlab.settings import AnyCase, Count, Positive, Settings, Sweep

FEW_POINTS = 48

Candidate = Literal[
    "structured_single", "rf_single", "rf_all", "rf_tuned", "monotone_boosting", "interpolation", "polynomial"
]


CANDIDATE_NAMES = get_args(Candidate)


class Ablation(Settings):
    candidates: Sweep[AnyCase[Candidate]] = sorted(CANDIDATE_NAMES)
    """`structured_single`, which the gate judges, is always among them."""
    draws: Count = 5
    """Random training sets of each size."""
    curve_points: list[Count] = [12, 24, 96, 384]
    """Training sizes besides 48, for the plot of error against points."""


class PredictorSettings(Ablation):
    """Comparing predictors on each profile and each entry of `timings`."""

    gate_mape_pct: Positive = 5.0
    """The most error of prefills on held-out contexts that passes the gate. Decode and mixed steps may have
    1.5 times as much, each other operator twice, and whole steps three times."""

    def ablation(self) -> dict[str, object]:
        return self.model_dump(include=set(Ablation.model_fields))
