from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from inferlab.settings import (
    Count,
    Name,
    Named,
    Objectives,
    Positive,
    Settings,
    Sweep,
)
from inferlab.simulator.settings import Deployment, Replicas, Serving, Synthetic, Workload

MAX_CONFIGURATIONS, MAX_PROBE_REQUESTS = 512, 5_000_000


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
        return self

    def closed_loop(self) -> dict[str, int]:
        """Empty for an open loop, so that its measurements keep the settings that they were stamped with."""
        return {"concurrency": self.concurrency} if self.concurrency else {}

    def deployment(self) -> dict[str, Any]:
        # The embedded engine has no prefix cache.
        caching = {"prefix_caching": self.prefix_caching and not self.measure}
        return self.model_dump(mode="json", include=set(Deployment.model_fields)) | caching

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
        count = (
            len(self.tensor_parallel)
            * len(self.replicas)
            * len(self.max_num_seqs)
            * len(self.max_num_batched_tokens)
        )
        if count > MAX_CONFIGURATIONS:
            raise ValueError(f"{count} configurations are more than the limit of {MAX_CONFIGURATIONS}")
        if self.requests * max(self.replicas) > MAX_PROBE_REQUESTS:
            raise ValueError(f"requests times replicas is above the limit of {MAX_PROBE_REQUESTS}")
        if self.kv_blocks and len(self.tensor_parallel) > 1:
            raise ValueError("kv_blocks holds for one TP degree: give device_memory_gib instead")
        return self

    def deployments(self) -> list[Deployment]:
        shared = self.model_dump(include=set(Serving.model_fields))
        return [
            Deployment(**shared, **dict(zip(SWEPT, values, strict=True)))
            for values in product(*(getattr(self, name) for name in SWEPT))
        ]


SWEPT = ("tensor_parallel", "replicas", "max_num_seqs", "max_num_batched_tokens")


class Search(Configurations, Workload):
    """The highest rate that each configuration sustains, with the trace's lengths and pattern of arrivals."""

    timings: Name = "local"
    """An entry of `timings` or `profiles`, or `local`."""
    price_per_gpu_hour: Positive | None = None
    """In any currency. It gives the cost of a million output tokens."""

    def configurations(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(Configurations.model_fields))


def _on_this_machine(requests: int, rate_per_s: float) -> Cell:
    arrivals = Synthetic(requests=requests, rate_per_s=rate_per_s)
    return Cell(
        synthetic=arrivals, max_num_seqs=16, max_num_batched_tokens=256, measure=True, run_if_gate_fails=True
    )


class ReplaySettings(Settings):
    """Traces on a simulated clock. With no `cells` and no `capacity`, this machine at light and heavy load."""

    cells: Named[Cell] = {}
    capacity: Named[Search] = {}

    def or_default(self) -> "ReplaySettings":
        # Not in config.yaml, whose entries a user's own config file would add to and not replace.
        if self.cells or self.capacity:
            return self
        search = Search(
            max_num_seqs=[4, 16], max_num_batched_tokens=[64, 256], requests=400, run_if_gate_fails=True
        )
        cells = {"light": _on_this_machine(10, 0.4), "heavy": _on_this_machine(24, 4)}
        return ReplaySettings(cells=cells, capacity={"local": search})
