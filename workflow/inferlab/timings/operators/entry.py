"""An entry of `timings` with a `path`. A profile's tables are opened in the same way."""

from functools import cache
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from inferlab.architecture.gpu_names import card_taken, why_not_listed
from inferlab.architecture.gpus import GpuFigures, recognised_gpu
from inferlab.architecture.memory import Precisions
from inferlab.architecture.parallelism import Parallelism
from inferlab.formats.timing_files import ignored_copies, timing_files
from inferlab.records.stamp import read_stamp
from inferlab.settings import Count, FilePath, Positive, Settings, Sweep, Text
from inferlab.timings.entry import Entry

if TYPE_CHECKING:
    from inferlab.architecture.shape import ModelShape
    from inferlab.records.job import Job
    from inferlab.timings.operators.imported import Imported
    from inferlab.timings.operators.timings import StoredTimings


def why_not_timed(name: str, tp: int, degrees: list[int]) -> str | None:
    return None if tp in degrees else f"The latency model {name} has no TP {tp}. It has {sorted(degrees)}."


class Selection(Settings):
    tp: Sweep[Count] | None = None
    """Read only the rows of these tensor-parallel sizes. By default all."""
    method: Text | None = None
    """Read only the rows of this timing method, such as `cuda_event` or `kernel_only`. It is needed if the files mix
    several."""
    backend: Text | None = None
    """Read only the rows of this attention backend. It is needed if the files mix several."""
    precision: Text | None = None
    """Read only the rows of this precision. It is needed if the files mix several."""
    quantisation: Text | None = None
    """Read only the rows of this quantisation. It is needed if the files mix several."""
    block_size: Count | None = None
    """Read only the rows of this KV block size. It is needed if the files mix several."""


class FileSource(Selection, GpuFigures, Entry):
    """A latency model that is fitted to kernel timings from another profiler."""

    key = "path"
    origin = "a path"
    priced_from = "cost_model"

    path: FilePath
    """A file or a folder, from Vidur, Frontier, LLMServingSim or inferlab."""
    model: Text | None = None
    """The model that was profiled, which selects the rows of its shape. Simulation needs it. Files that name another
    model are refused."""
    gpu: Text | None = None
    """The GPU that was profiled, whose memory and interconnect are then used. By default the one that the files
    name."""
    device_memory_gib: Positive | None = None
    """That GPU's memory. By default as the files or docs/gpus.md give it."""

    @model_validator(mode="after")
    def _check_gpu(self) -> Self:
        if self.gpu and not self.device_memory_gib and not recognised_gpu(self.gpu):
            raise ValueError(f"{why_not_listed(self.gpu)} For another, give device_memory_gib too.")
        return self

    def taken_card(self) -> str | None:
        return card_taken(self.gpu or "")

    def files(self) -> list[str]:
        return timing_files(self.path)

    def importing(self) -> dict[str, object]:
        return self.model_dump(include={"gpu", "device_memory_gib"}) | {
            "select": self.model_dump(include=set(Selection.model_fields)),
            "ignored": ignored_copies(self.path),
        }

    def peaks(self) -> dict[str, float | None]:
        return self.model_dump(include={"peak_bandwidth_gb_per_s", "peak_tflop_per_s"})

    def read(self) -> tuple["Imported", "ModelShape | None"]:
        from inferlab.architecture.described import shape_at
        from inferlab.architecture.hub import model_folder
        from inferlab.timings.operators.imported import read_imported

        shape = shape_at(model_folder(self.model, "config")) if self.model else None
        return read_imported(self.files(), self.model, shape, self.importing()), shape

    def degrees(self) -> list[int]:
        """Of tensor parallelism."""
        return _degrees(self.model_dump_json())

    @classmethod
    def tables(cls, name: str) -> dict[str, str]:
        fitted = {"cost_model": f"predictor/{name}", "gate": "predictor", "gate_parts": "predictor"}
        return fitted | {"attention": f"timings/{name}"}

    @classmethod
    def open(cls, job: "Job", name: str) -> "StoredTimings":
        from inferlab.architecture.shape import ModelShape
        from inferlab.architecture.sizing import Sizing
        from inferlab.timings.operators.device import TimedDevice
        from inferlab.timings.operators.timings import StoredTimings

        gate, parts = (table[table["timings"] == name] for table in map(job.read, ("gate", "gate_parts")))
        timings = StoredTimings(name, ModelShape.of(job.read("shape")), job.read("cost_model"), gate, parts)
        return timings.timed_on(
            TimedDevice.of(read_stamp(job.input.attention) or {}),
            job.read("attention"),
            Sizing.of(job.read("timed_sizing")) if job.input.get("timed_sizing") else None,
        )

    def check(self) -> None:
        self.degrees()

    def why_not(self, name: str, parallelism: Parallelism, precisions: Precisions) -> str | None:
        return why_not_timed(name, parallelism.tensor, self.degrees())


@cache
def _degrees(entry: str) -> list[int]:
    """By the entry's JSON: many cells may ask about the same files."""
    imported, _ = FileSource.model_validate_json(entry).read()
    return sorted(set(imported.attention["tp"].tolist()))
