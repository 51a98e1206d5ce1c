from typing import Literal, get_args

from inferlab.settings import AnyCase, Count, Positive, Settings, Sweep

FEW_POINTS = 48

Candidate = Literal[
    "structured_single", "rf_single", "rf_all", "rf_tuned", "monotone_boosting", "interpolation", "polynomial"
]


CANDIDATE_NAMES = get_args(Candidate)


class Ablation(Settings):
    candidates: Sweep[AnyCase[Candidate]] = sorted(CANDIDATE_NAMES)
    """The predictors to compare. `structured_single`, which simulations use and validation tests, is always added."""
    draws: Count = 5
    """The number of random training sets of each size."""
    curve_points: list[Count] = [12, 24, 96, 384]
    """The training set sizes of the learning curve, besides 48."""


class PredictorSettings(Ablation):
    """Comparing and validating latency predictors on each profile and each entry of `timings` with a `path`."""

    gate_mape_pct: Positive = 5.0
    """The maximum mean absolute percentage error of prefill attention on held-out contexts that passes validation.
    Decode and mixed steps may have 1.5 times as much, each other operator twice, and whole steps three times."""

    def ablation(self) -> dict[str, object]:
        return self.model_dump(include=set(Ablation.model_fields))
