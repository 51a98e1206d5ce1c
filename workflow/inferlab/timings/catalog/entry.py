"""An entry of `timings` with a `gpu` and a `model`."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from inferlab.architecture.gpus import Gpu, GpuFigures
from inferlab.architecture.memory import Precisions
from inferlab.architecture.parallelism import Parallelism
from inferlab.errors import InputError
from inferlab.records.stamp import read_stamp
from inferlab.settings import ONLY_IF_STATED, Real, Text
from inferlab.timings.entry import Entry

if TYPE_CHECKING:
    from inferlab.architecture.shape import ModelShape
    from inferlab.architecture.sizing import Sizing
    from inferlab.records.job import Job
    from inferlab.timings.catalog.timings import CatalogTimings


class CatalogSource(GpuFigures, Precisions, Entry):
    """A latency model from the catalog: NVIDIA's kernel timings of each engine, or an estimate from the peaks of a
    GPU that has none. It needs no GPU."""

    key = "gpu"
    origin = "the catalog"
    priced_from = "catalog"
    needs_sizing = True

    gpu: Text
    """A GPU from docs/gpus.md, in any usual spelling, or a name for one whose specifications you give."""
    model: Text
    """The model, of which only config.json is read."""
    step_time_scale: Annotated[Annotated[Real, Field(ge=0.1, le=10)] | None, ONLY_IF_STATED] = None
    """Multiplies the time of every step. By default 1. A plan on a fitted latency model finds it for your server, and
    writes it into the `config` of each option that it extrapolates."""

    @model_validator(mode="after")
    def _check_gpu(self) -> Self:
        self.gpu_named(self.gpu)
        return self

    def device(self) -> Gpu:
        return self.priced_gpu(self.gpu)

    def taken_card(self) -> str | None:
        return self.card_taken(self.gpu)

    def timings(self, name: str, shape: "ModelShape", checkpoint: "Sizing") -> "CatalogTimings":
        from inferlab.timings.catalog.timings import CatalogTimings

        return CatalogTimings(
            name, shape, self.applied_to(checkpoint), self.device(), step_time_scale=self.step_time_scale or 1
        )

    def open_directly(self) -> "CatalogTimings":
        """Nothing is fitted, so no job has to run first."""
        from inferlab.architecture.described import describe_model
        from inferlab.timings.catalog.files import require_catalog

        if (gpu := self.device()).has_timings:
            require_catalog()
        return self.timings(gpu.name, *describe_model(self.model))

    @classmethod
    def tables(cls, name: str) -> dict[str, str]:
        return {"catalog": f"timings/{name}"}

    @classmethod
    def open(cls, job: "Job", name: str) -> "CatalogTimings":
        from inferlab.architecture.shape import ModelShape
        from inferlab.architecture.sizing import Sizing

        source = cls.model_validate((read_stamp(job.input.catalog) or {})["spec"]["source"])
        return source.timings(name, ModelShape.of(job.read("shape")), Sizing.of(job.read("timed_sizing")))

    def check(self) -> None:
        if reason := _opened(self).why_not(Parallelism()):
            raise InputError(reason)

    def why_not(self, name: str, parallelism: Parallelism, precisions: Precisions) -> str | None:
        timings = _opened(self)
        return timings.with_sizing(precisions.applied_to(timings.sizing)).why_not(parallelism)


# Many cells may ask about the same entry, and finding its model can ask the Hub.
_opened = cache(CatalogSource.open_directly)
