from dataclasses import fields, replace
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from inferlab.architecture.link import Link
from inferlab.architecture.memory import Memory
from inferlab.settings import (
    AnyCase,
    Count,
    FilePath,
    Name,
    Named,
    Natural,
    Objectives,
    Positive,
    Real,
    Settings,
    Sweep,
    Text,
)
from inferlab.simulator.settings import MAX_TOKENS, FrontEnd, Routing, Server

MAX_CONFIGURATIONS, MAX_PROBE_REQUESTS = 512, 5_000_000
Tokens = Annotated[Count, Field(le=MAX_TOKENS)]
Replicas = Annotated[Count, Field(le=1024)]
Moment = Annotated[Real, Field(ge=0)]


class Synthetic(Settings):
    """Seeded arrivals, used where there is no `trace`."""

    requests: Annotated[Count, Field(le=5_000_000)] = 200
    rate_per_s: Positive = 1.0
    burstiness: Annotated[Real, Field(ge=0, le=20)] = 1.0
    """The gaps' deviation over their mean: 0 is even, 1 is Poisson."""
    prompt_tokens: Tokens = 96
    output_tokens: Tokens = 24
    spread: Annotated[Real, Field(ge=0, le=1)] = 0.5
    """Lengths are uniform within this share of their mean."""
    seed: Natural = 0


class Workload(Settings):
    trace: FilePath | None = None
    """Azure's, Vidur's or Mooncake's format, a vLLM request log, or inferlab's own `requests.parquet`."""
    load: Text | None = None
    """Which load of inferlab's own results."""
    synthetic: Synthetic = Field(default_factory=Synthetic)
    window_s: tuple[Moment, Moment] | None = None
    """Keep the arrivals from the first of these seconds up to the second."""
    rate_scale: Positive = 1.0
    """2 sends the same requests twice as fast."""
    cap_tokens: Annotated[Tokens, Field(ge=2)] | None = None
    """A longer request has its prompt and answer shortened in proportion."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.trace and "synthetic" in self.model_fields_set:
            raise ValueError("give a trace or synthetic arrivals, not both")
        return self

    def workload(self) -> dict[str, Any]:
        # A trace is known by its contents, not its path.
        unused = {"trace", "synthetic"} if self.trace else {"trace"}
        return self.model_dump(mode="json", include=set(Workload.model_fields) - unused)


class Serving(Memory):
    """What a cell and a capacity search both say about the server."""

    routing: AnyCase[Routing] = "round_robin"
    block_size: Count = 16
    kv_blocks: Count | None = None
    """Of each replica. With neither this nor `device_memory_gib`, the cache never fills."""
    max_model_len: Tokens = MAX_TOKENS
    """A longer request is rejected."""
    prefix_caching: bool = True
    """Only a trace with `hash_ids` has shared prefixes."""
    prefix_span_tokens: Count = 512
    """How many tokens each of the trace's `hash_ids` stands for."""
    link: Link = Field(default_factory=Link)
    front_end: FrontEnd = Field(default_factory=FrontEnd)
    run_if_gate_fails: bool = False
    """Replay on timings that fail the predictor gate, and mark the numbers. Impossible timings never run."""

    @model_validator(mode="after")
    def _check_cache(self) -> Self:
        if self.prefix_span_tokens % self.block_size:
            raise ValueError("prefix_span_tokens must be a multiple of block_size")
        if self.kv_blocks and self.device_memory_gib:
            raise ValueError("give kv_blocks or device_memory_gib, not both")
        return self


class Deployment(Serving):
    tensor_parallel: Count = 1
    replicas: Replicas = 1
    max_num_seqs: Count = 128
    """The most requests that run at once."""
    max_num_batched_tokens: Count = 2048
    """The token budget of a step."""

    def server(self, kv_blocks: int | None) -> Server:
        stated: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Server)}
        return replace(Server(**stated), kv_blocks=kv_blocks)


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
        ours = (self.tensor_parallel, self.replicas, self.block_size, self.device_memory_gib)
        if self.measure and ours != (1, 1, 16, None):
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
