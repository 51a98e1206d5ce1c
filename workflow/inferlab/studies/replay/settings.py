import math
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from inferlab.architecture.memory import Precisions
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.settings import Deployment, Replicas, Serving, Synthetic, Workload
from inferlab.settings import Count, Name, Named, Positive, Real, Settings, Sweep

MAX_CONFIGURATIONS, MAX_PROBE_REQUESTS = 512, 5_000_000
CONFIRM_S, LONGEST_WHAT_IF_NAME = 180.0, 44
SWEPT = ("tensor_parallel", "replicas", "max_num_seqs", "max_num_batched_tokens")
ConfirmSeconds = Annotated[Real, Field(ge=0, le=86_400)]


class Cell(Deployment, Workload):
    """One trace on one deployment."""

    timings: Name = "local"
    """An entry of `timings` or `profiles`, or `local`."""
    concurrency: Annotated[Count, Field(le=1_000_000)] | None = None
    """A closed loop in place of the arrival times: this many users, each of whom sends the trace's next
    request as soon as their last has ended."""
    objectives: Objectives = Field(default_factory=Objectives)
    measure: bool = False
    """Also run the trace on the embedded engine, with random weights of the profiled model."""

    @model_validator(mode="after")
    def _check_load(self) -> Self:
        if self.concurrency and self.rate_scale != 1:
            raise ValueError("a closed loop has no arrival times to scale: give concurrency or rate_scale")
        if self.measure and (self.gpus(), self.block_size, self.device_memory_gib) != (1, 16, None):
            raise ValueError("measure needs TP 1, one replica, blocks of 16 and no device_memory_gib")
        if self.measure and self.speculation:
            raise ValueError(
                "measure runs random weights, whose drafts mean nothing: the study speculative measures speculation"
            )
        return self

    def closed_loop(self) -> dict[str, int | None]:
        return {"concurrency": self.concurrency}

    def deployment(self) -> dict[str, Any]:
        # The embedded engine has no prefix cache.
        caching = {"prefix_caching": self.prefix_caching and not self.measure}
        return self.model_dump(mode="json", include=set(Deployment.model_fields) - self.unstated()) | caching

    def engine(self) -> dict[str, Any]:
        return self.model_dump(
            include={"max_num_seqs", "max_num_batched_tokens", "kv_blocks", "max_model_len"}
        )


class Configurations(Serving):
    tensor_parallel: Sweep[Count] = [1]
    replicas: Sweep[Replicas] = [1]
    max_num_seqs: Sweep[Count] = [128]
    max_num_batched_tokens: Sweep[Count] = [2048]
    """Every combination of these four is searched."""
    objectives: Objectives = Field(default_factory=Objectives)
    requests: Annotated[Count, Field(ge=20, le=1_000_000)] = 2000
    """For each replica, in the sample that is searched first. The answer is confirmed on the whole trace."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        count = math.prod(len(getattr(self, name)) for name in SWEPT)
        if count > MAX_CONFIGURATIONS:
            raise ValueError(f"{count} configurations are more than the limit of {MAX_CONFIGURATIONS}")
        if self.requests * max(self.replicas) > MAX_PROBE_REQUESTS:
            raise ValueError(f"requests times replicas is above the limit of {MAX_PROBE_REQUESTS}")
        if self.kv_blocks and len(self.tensor_parallel) > 1:
            raise ValueError("kv_blocks holds for one TP degree: give device_memory_gib instead")
        return self

    def deployments(self) -> list[Deployment]:
        shared = self.model_dump(include=set(Serving.model_fields) - self.unstated())
        swept = [name for name in SWEPT if name not in self.unstated()]
        return [
            Deployment(**shared, **dict(zip(swept, values, strict=True)))
            for values in product(*(getattr(self, name) for name in swept))
        ]


class Search(Configurations, Workload):
    """The highest rate that each configuration sustains, with the trace's lengths and pattern of arrivals."""

    timings: Name = "local"
    """An entry of `timings` or `profiles`, or `local`."""
    price_per_gpu_hour: Positive | None = None
    """In any currency. It gives the cost of a million output tokens."""
    confirm_s: ConfirmSeconds = CONFIRM_S
    """On timings from a `server`: the time for a few real loads around the predicted peak. 0 sends none."""

    def configurations(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(Configurations.model_fields) - self.unstated())


class WhatIf(Precisions, Workload):
    """A search for the peak, and cells for this traffic, twice as much, prompts twice as long, and twice as much
    on two replicas."""

    timings: Name
    """An entry of `timings` or `profiles`, or `local`."""
    objectives: Objectives = Field(default_factory=Objectives)
    confirm_s: ConfirmSeconds = CONFIRM_S
    """As in a search."""
    run_if_gate_fails: bool = False

    def search(self) -> Search:
        return Search(**self.model_dump(exclude_unset=True))

    def cells(self, name: str) -> dict[str, Cell]:
        twice = {"rate_scale": 2 * self.rate_scale}
        changes: dict[str, dict[str, float]] = {
            "as-it-is": {},
            "twice-the-traffic": twice,
            "twice-the-prompts": {"prompt_scale": 2 * self.prompt_scale},
            "twice-on-2-replicas": twice | {"replicas": 2},
        }
        shared = self.model_dump(exclude_unset=True, exclude={"confirm_s"})
        return {
            f"{name}-{ending}": Cell.model_validate(shared | change) for ending, change in changes.items()
        }


def _on_this_machine(requests: int, rate_per_s: float) -> Cell:
    arrivals = Synthetic(requests=requests, rate_per_s=rate_per_s)
    return Cell(
        synthetic=arrivals, max_num_seqs=16, max_num_batched_tokens=256, measure=True, run_if_gate_fails=True
    )


class ReplaySettings(Settings):
    """Traces on a simulated clock. With no entry, a `what_if` for each of the timings from a `server` or a `log`,
    and if there are none, this machine at light and heavy load."""

    cells: Named[Cell] = {}
    capacity: Named[Search] = {}
    what_if: Named[WhatIf] = {}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name, entry in self.what_if.items():
            if len(name) > LONGEST_WHAT_IF_NAME:
                raise ValueError(
                    f"what_if.{name}: the name may have at most {LONGEST_WHAT_IF_NAME} characters"
                )
            if name in self.capacity or not self.cells.keys().isdisjoint(entry.cells(name)):
                raise ValueError(f"what_if.{name}: a search or a cell has a name that this entry needs")
        return self

    def is_stated(self) -> bool:
        return bool(self.cells or self.capacity or self.what_if)

    def or_default(self) -> "ReplaySettings":
        """With each `what_if` as its cells and its search."""
        if self.what_if:
            cells = {
                name: cell for own, each in self.what_if.items() for name, cell in each.cells(own).items()
            }
            searches = {name: each.search() for name, each in self.what_if.items()}
            return ReplaySettings(cells=self.cells | cells, capacity=self.capacity | searches)
        # Not in config.yaml, whose entries a user's own config file would add to and not replace.
        if self.is_stated():
            return self
        search = Search(
            max_num_seqs=[4, 16], max_num_batched_tokens=[64, 256], requests=400, run_if_gate_fails=True
        )
        cells = {"light": _on_this_machine(10, 0.4), "heavy": _on_this_machine(24, 4)}
        return ReplaySettings(cells=cells, capacity={"local": search})
