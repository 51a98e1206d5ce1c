from typing import Literal, Self, get_args

from pydantic import model_validator

from inferlab.architecture.gpus import GpuFigures
from inferlab.catalog.settings import CatalogSource, Precisions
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


class TimingsSource(Selection, GpuFigures, Precisions):
    """Timings measured elsewhere: in files at `path`, or in the catalog for `gpu`."""

    path: FilePath | None = None
    """A file or a folder, from Vidur, Frontier, LLMServingSim or inferlab."""
    gpu: Text | None = None
    """One of the catalog's GPUs, or a name for one that is described here. Beside `path`, it is the GPU on which
    those files were timed, whose memory and link are then used."""
    model: Text | None = None
    """Selects the rows of its shape. Pricing a step needs it. Timings that name another model are refused."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        stated = self.model_dump(exclude_none=True).keys()
        if self.path is None and not (self.gpu and self.model):
            raise ValueError("give a path, or else a gpu and a model")
        if self.path is None and (unused := stated & Selection.model_fields.keys()):
            raise ValueError(f"{min(unused)} selects rows of files, and needs a path")
        if self.path and (unused := stated & {"weights", "kv_cache", "device_memory_gib"}):
            raise ValueError(
                f"{min(unused)} is for the catalog; with a path, give a cell its weight_bits, kv_bits or "
                "device_memory_gib"
            )
        if self.gpu:
            self.gpu_named(self.gpu)
        return self

    def selection(self) -> dict[str, object]:
        return self.model_dump(include=set(Selection.model_fields))

    def peaks(self) -> dict[str, object]:
        return self.model_dump(include={"peak_bandwidth_gb_per_s", "peak_tflop_per_s"})

    def catalog(self) -> CatalogSource:
        return CatalogSource(**self.model_dump(include=set(CatalogSource.model_fields)))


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
