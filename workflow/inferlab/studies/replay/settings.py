from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from inferlab.scenario.deployment import Deployment, Deployments
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.pools import Replicas
from inferlab.scenario.traffic import MAX_TOKENS, Scale, Synthetic, Traffic
from inferlab.serving.engines import INFERLAB
from inferlab.settings import Count, Name, Named, Positive, Real, Settings, Sweep

CONFIRM_S, LONGEST_WHAT_IF_NAME = 180.0, 44
SWEPT = ("tensor_parallel", "replicas", "max_num_seqs", "max_num_batched_tokens")
"""The keys that have a column of their own in a search's tables."""
ConfirmSeconds = Annotated[Real, Field(ge=0, le=86_400)]
MOST_ASKED, OF_A_WHAT_IF = 16, {"traffic_multiples", "fleet_sizes"}
NO_RATE = "a search finds a rate, and a closed loop has none: give concurrency in `replay.cells` or in a plan"


class Cell(Deployment, Traffic):
    """One simulation run: one trace on one deployment."""

    timings: Name = "local"
    """The latency model: an entry of `timings` or `profiles`, or `local`."""
    objectives: Objectives = Field(default_factory=Objectives)
    measure: bool = False
    """Also run the trace on the built-in engine, with random weights of the profiled model, to validate the
    simulation."""

    @model_validator(mode="after")
    def _check_load(self) -> Self:
        self.require_whole_policy()
        self.require_versioned_engine()
        if self.measure and self.autoscale:
            raise ValueError("measure runs one engine, so it takes no autoscale")
        if self.measure and (self.gpu_count(), self.block_size, self.device_memory_gib) != (1, 16, None):
            raise ValueError("measure needs TP 1, one replica, blocks of 16 and no device_memory_gib")
        if self.measure and self.is_lasting():
            raise ValueError(
                "measure runs the trace as it is: give rate_scale in place of rate_per_s or traffic_scale"
            )
        if self.measure and (self.sessions or self.kv_offload):
            raise ValueError(
                "measure runs an engine with no prefix cache, so it takes neither sessions nor kv_offload"
            )
        if self.measure and self.speculation:
            raise ValueError(
                "measure runs random weights, whose drafts mean nothing: the study speculative measures speculation"
            )
        return self

    def closed_loop(self) -> dict[str, int | None]:
        return {"concurrency": self.concurrency}

    def deployment(self) -> dict[str, Any]:
        """What is measured is the embedded engine, whatever else is stated."""
        return self.stated() | ({"engine": INFERLAB.name, "prefix_caching": False} if self.measure else {})

    def embedded_engine(self) -> dict[str, Any]:
        sequences, tokens = INFERLAB.default_limits(None)
        return {
            "max_num_seqs": self.max_num_seqs or sequences,
            "max_num_batched_tokens": self.max_num_batched_tokens or tokens,
            "kv_blocks": self.kv_blocks,
            "max_model_len": self.max_model_len or MAX_TOKENS,
        }


class Configurations(Deployments):
    objectives: Objectives = Field(default_factory=Objectives)
    requests: Annotated[Count, Field(ge=20, le=1_000_000)] = 2000
    """The requests for each replica in the sample that is searched first. The result is confirmed on the whole
    trace."""


class Search(Configurations, Traffic):
    """A capacity search: the highest rate at which each configuration meets the SLOs, with the trace's lengths and
    its shape over time."""

    timings: Name = "local"
    """The latency model: an entry of `timings` or `profiles`, or `local`."""
    price_per_gpu_hour: Positive | None = None
    """The price, in any currency. It gives the cost of a million output tokens."""
    confirm_s: ConfirmSeconds = CONFIRM_S
    """With a latency model from a `server`, the maximum duration of the load test that confirms the peak rate. 0
    sends no load."""

    @model_validator(mode="after")
    def _check_load(self) -> Self:
        if self.concurrency:
            raise ValueError(NO_RATE)
        for each in self.deployments():
            each.require_whole_policy()
        return self

    def configurations(self) -> dict[str, Any]:
        return self.stated() | self.model_dump(mode="json", include={"objectives", "requests"})


class WhatIf(Deployment, Traffic):
    """A fleet's headroom at the peak of its traffic, also with one replica lost, and the effect of more traffic. It
    includes a capacity search, and simulation runs of this traffic, twice as much, prompts twice as long, and twice
    as much on twice the replicas."""

    timings: Name
    """The latency model: an entry of `timings` or `profiles`, or `local`."""
    objectives: Objectives = Field(default_factory=Objectives)
    confirm_s: ConfirmSeconds = CONFIRM_S
    """With a latency model from a `server`, the maximum duration of the load test that confirms the peak rate. 0
    sends no load."""
    price_per_gpu_hour: Positive | None = None
    """The price, in any currency. It gives each fleet's hourly cost."""
    traffic_multiples: Annotated[Sweep[Scale], Field(max_length=MOST_ASKED)] = [2]
    """Multiples of today's peak traffic, such as `[1.5, 3]`. Each is tried on every fleet size, and gets the number
    of replicas that it needs."""
    fleet_sizes: Annotated[list[Replicas], Field(max_length=MOST_ASKED)] = []
    """Numbers of replicas to try, besides today's and one fewer."""

    @model_validator(mode="after")
    def _check_load(self) -> Self:
        if self.concurrency:
            raise ValueError(NO_RATE)
        self.require_whole_policy()
        self.require_versioned_engine()
        return self

    def search(self) -> Search:
        return Search(**self.model_dump(exclude_unset=True, exclude=OF_A_WHAT_IF))

    def cells(self, name: str) -> dict[str, Cell]:
        twice = {"traffic_scale": 2 * (self.traffic_scale or 1)}
        if self.rate_per_s:
            twice = {"rate_per_s": 2 * self.rate_per_s}
        largest = 2 * self.at_its_largest().replicas
        doubled: dict[str, Any] = {"replicas": 2 * self.replicas}
        if self.autoscale:
            doubled["autoscale"] = self.autoscale.model_dump(exclude_unset=True) | {"max_replicas": largest}
        if self.prefill:
            doubled["prefill"] = self.prefill.model_dump(exclude_unset=True) | {
                "replicas": 2 * self.prefill.replicas
            }
        changes: dict[str, dict[str, Any]] = {
            "as-it-is": {},
            "twice-the-traffic": twice,
            "twice-the-prompts": {"prompt_scale": 2 * self.prompt_scale},
            f"twice-on-{largest}-replicas": twice | doubled,
        }
        shared = self.model_dump(
            exclude_unset=True, exclude={"confirm_s", "price_per_gpu_hour", *OF_A_WHAT_IF}
        )
        cells = {}
        for ending, change in changes.items():
            with suppress(ValidationError):  # a value that only its doubling puts past a limit is no mistake
                cells[f"{name}-{ending}"] = Cell.model_validate(shared | change)
        return cells


def _on_this_machine(requests: int, rate_per_s: float) -> Cell:
    """On a profile that fails validation it is still replayed, to be shown beside its measurement."""
    arrivals = Synthetic(requests=requests, rate_per_s=rate_per_s)
    return Cell(
        synthetic=arrivals, max_num_seqs=16, max_num_batched_tokens=256, measure=True, run_if_gate_fails=True
    )


class ReplaySettings(Settings):
    """Simulating a deployment under traffic: headroom, latency and capacity. With no entry, each latency model from a
    `server`, a `log` or `prometheus` gets a `what_if`. If there is none, this machine is simulated at a light and a
    heavy load."""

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
                raise ValueError(
                    f"what_if.{name}: it writes its results as capacity.{name} and as `cells` whose names start with "
                    f"{name}-, and one of those names is taken. Rename either entry"
                )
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
        sweeps = {"max_num_seqs": [4, 16], "max_num_batched_tokens": [64, 256]}
        search = Search.model_validate(sweeps | {"requests": 400})
        cells = {"light": _on_this_machine(10, 0.4), "heavy": _on_this_machine(24, 4)}
        return ReplaySettings(cells=cells, capacity={"local": search})
