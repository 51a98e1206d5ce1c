"""What every source of timings offers to the studies."""

from collections.abc import Sequence
from typing import Protocol

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.link import Link
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.serving.engine import Engine
from inferlab.serving.overheads import Stepping
from inferlab.timings.pricer import StepPricer
from inferlab.timings.settings import Host


class Timings(Protocol):
    """One model on one kind of device."""

    @property
    def name(self) -> str: ...

    @property
    def shape(self) -> ModelShape | None:
        """None where the timings were learned without knowing the model."""

    @property
    def sizing(self) -> Sizing | None:
        """None where the model is not known, or nothing asks for its memory."""

    @property
    def gpu(self) -> Gpu | None:
        """None where the device's memory and links are not known."""

    @property
    def memory_gib(self) -> float | None:
        """Of one device: a GPU's memory, or the machine's for a CPU. None where nothing tells it."""

    @property
    def engine(self) -> str:
        """Whose steps were timed: an engine's name, or `server` for whatever answered the fitted requests."""

    @property
    def speculates(self) -> bool:
        """Whether the times already include speculative decoding."""

    @property
    def host(self) -> Host:
        """What the server that was timed does around its steps, as far as the timings tell."""

    def run_by(self, engine: Engine, stepping: Stepping) -> "Timings":
        """With that engine's work around the kernels, where the timings are of kernels alone."""

    def on(self, gpu: Gpu) -> "Timings | None":
        """The same model on another GPU. None where these timings say nothing of that."""

    def with_sizing(self, sizing: Sizing) -> "Timings":
        """The model at another precision."""

    def of_model(self, shape: ModelShape, sizing: Sizing) -> "Timings | None":
        """Another model on the same device. None where these timings say nothing of it."""

    def alternatives(self) -> Sequence["Timings"]:
        """Others that the data cannot tell from these. Empty where each part was timed by itself."""

    def why_not(self, parallelism: Parallelism) -> str | None:
        """Why there is no pricer for it, in sentences that say what would work."""

    def link(self, parallelism: Parallelism, stated: Link | None) -> Link | None:
        """The link for which all-reduces are worked out. None where they were timed."""

    def pricer(self, parallelism: Parallelism, link: Link | None = None) -> StepPricer: ...
