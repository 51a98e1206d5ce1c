from typing import Literal, get_args

from inferlab.settings import AnyCase, Count, FilePath, Positive, Settings, Sweep, Text

FEW_POINTS = 48

Candidate = Literal[
    "structured_single", "rf_single", "rf_all", "rf_tuned", "monotone_boosting", "interpolation", "polynomial"
]


CANDIDATE_NAMES = get_args(Candidate)


class Selection(Settings):
    """Which rows to import. A file that mixes any of these but `tp` must be given one."""

    tp: Sweep[Count] | None = None
    method: Text | None = None
    """Such as `cuda_event` or `kernel_only`."""
    backend: Text | None = None
    precision: Text | None = None
    quantisation: Text | None = None
    block_size: Count | None = None


class Peaks(Settings):
    peak_bandwidth_gb_per_s: Positive | None = None
    """The device's limits. The audit reports the share reached, and refuses timings well beyond them."""
    peak_tflop_per_s: Positive | None = None


class TimingsSource(Selection, Peaks):
    """Timings measured elsewhere."""

    path: FilePath
    """A file or a folder, from Vidur, Frontier, LLMServingSim or inferlab."""
    model: Text | None = None
    """Selects the rows of its shape. Pricing a step needs it. Timings that name another model are refused."""

    def selection(self) -> dict[str, object]:
        return self.model_dump(include=set(Selection.model_fields))

    def peaks(self) -> dict[str, object]:
        return self.model_dump(include=set(Peaks.model_fields))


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
