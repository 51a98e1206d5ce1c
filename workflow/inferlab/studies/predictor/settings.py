from typing import Literal, Self, get_args

from pydantic import model_validator

from inferlab.architecture.gpus import GpuFigures
from inferlab.architecture.memory import Precisions
from inferlab.settings import AnyCase, Count, FilePath, Name, Positive, Settings, Sweep, Text
from inferlab.timings.catalog.settings import CatalogSource
from inferlab.timings.learned.settings import Fitting, LogSelection, Probing, StatedLimits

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


class TimingsSource(LogSelection, Probing, Fitting, Selection, GpuFigures, Precisions):
    """Timings in files at `path` or in the catalog for `gpu`, or learned from a `server` or from its `log`."""

    server: Name | None = None
    """An entry of `servers`, or `embedded`, to probe."""
    log: FilePath | None = None
    """Measured requests to fit: a table, or the results of `vllm bench serve`, GuideLLM or AIPerf."""
    path: FilePath | None = None
    """A file or a folder, from Vidur, Frontier, LLMServingSim or inferlab."""
    gpu: Text | None = None
    """One of the catalog's GPUs, or a name for one that is described here. Beside `path`, it is the GPU on which
    those files were timed, whose memory and link are then used."""
    model: Text | None = None
    """Selects the rows of its shape. Pricing a step needs it. Timings that name another model are refused.
    With a `server` or a `log` it is optional, and gives the context length and the sizes for `device_memory_gib`."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        stated = self.model_dump(exclude_none=True).keys()
        if self.is_learned():
            return self._check_learned()
        if unused := self.model_dump(exclude_defaults=True).keys() & {
            *LogSelection.model_fields,
            *Probing.model_fields,
            *Fitting.model_fields,
        }:
            raise ValueError(f"{min(unused)} is for timings with a server or a log")
        if self.path is None and not (self.gpu and self.model):
            raise ValueError("give a path, a server, a log, or else a gpu and a model")
        if self.path is None and (unused := stated & Selection.model_fields.keys()):
            raise ValueError(f"{min(unused)} selects rows of files, and needs a path")
        if self.path and (unused := stated & {"weights", "kv_cache", "device_memory_gib"}):
            raise ValueError(
                f"{min(unused)} is for the catalog; with a path, give a cell its weights, kv_cache or "
                "device_memory_gib"
            )
        if self.gpu:
            self.gpu_named(self.gpu)
        return self

    def _check_learned(self) -> Self:
        if self.server and self.log:
            raise ValueError("give a server or a log, not both")
        kind, own = (
            ("server", {*Probing.model_fields})
            if self.server
            else ("log", {"loads", "layout", "shared_prefix_tokens"})
        )
        known = {kind, "model", "gate_error_pct", *StatedLimits.model_fields, *own}
        if unused := self.model_dump(exclude_defaults=True).keys() - known:
            raise ValueError(f"{min(unused)} is not for timings with a {kind}")
        return self

    def is_learned(self) -> bool:
        return bool(self.server or self.log)

    def probing(self) -> dict[str, object]:
        return {
            "probing": self.model_dump(include=set(Probing.model_fields)),
            "limits": self.model_dump(include={"max_num_seqs", "max_num_batched_tokens"}),
        }

    def fitting(self) -> dict[str, object]:
        return self.model_dump(include=set(Fitting.model_fields))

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
