from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from inferlab.client.sample_size import requests_for, requests_needed
from inferlab.client.settings import EMBEDDED
from inferlab.formats.settings import FileLayout
from inferlab.scenario.objectives import MEAN, Objectives
from inferlab.settings import Count, FilePath, Name, Natural, Positive, Real, Settings, Sweep, Text, shipped

CONTROL = "control"
USUAL_REQUESTS = requests_needed(Objectives())  # so that a looser objective repeats no measurement
Level = Annotated[Count, Field(le=16_384)]
Percent = Annotated[Real, Field(ge=0, le=100)]


class Generation(Settings):
    """The load test: streamed requests of random words, with no shared prefix."""

    levels: list[Level] | None = None
    """The concurrencies of closed-loop loads. By default `concurrency.levels`."""
    rates_per_s: list[Positive] = []
    """The arrival rates of open-loop (Poisson) loads."""
    trace: FilePath | None = None
    """A trace whose arrival times and lengths are sent as one more load."""
    layout: FileLayout | None = None
    """How to read `trace`, if its format is not recognised."""
    requests: Annotated[Count, Field(le=5_000_000)] | None = None
    """The requests in each load, which has at least as many as its concurrency. By default as many as `objectives`
    and `check` need, and at least 50: a p95 needs 100, and a p99 500. A load with too few is never reported as
    meeting them."""
    prompt_tokens: Annotated[Count, Field(le=2**21)] = 64
    """The target prompt length, including the chat template. The results have the server's own count."""
    output_tokens: Count = 16
    """The length of each answer."""
    seed: Natural = 0
    """The seed of the prompts and the arrivals."""


class ConcurrencySettings(Settings):
    """How concurrency changes a server's latency and throughput, and whether it changes the answers to a
    multiple-choice test."""

    server: Name = EMBEDDED
    """The server to test: an entry of `servers`, or `embedded`."""
    servers: Annotated[list[Name], Field(max_length=16)] = []
    """Several servers, in place of `server`. Each gets the same requests, and is compared with the first."""
    items: FilePath = shipped("data/items/computed.jsonl")
    """The questions of the multiple-choice test."""
    layout: FileLayout | None = None
    """How to read `items`, if its format is not recognised."""
    max_items: Count | None = None
    """Use only the first so many questions. By default all."""
    levels: Sweep[Level] = [1, 4, 8]
    """The concurrencies to test. Level 1 always runs, first as the reference and last as a control."""
    top_logprobs: Annotated[Count, Field(le=20)] = 20
    """The number of logprobs to request for each answer. Lower it for a server that allows fewer."""
    generation: Generation = Field(default_factory=Generation)
    objectives: Objectives = Field(default_factory=Objectives)

    def server_names(self) -> list[str]:
        return list(dict.fromkeys(self.servers)) or [self.server]

    def readout(self) -> dict[str, object]:
        return {
            "levels": sorted({1, *self.levels}),
            "max_items": self.max_items,
            "top_logprobs": self.top_logprobs,
            "layout": self.layout,
        }

    def load_names(self) -> list[str]:
        generation = self.generation
        names = [
            level_name(level) for level in (self.levels if generation.levels is None else generation.levels)
        ]
        names += [rate_name(rate) for rate in generation.rates_per_s]
        return [*names, "trace"] if generation.trace else names

    def loads(self, limits: "Limits") -> dict[str, object]:
        needed = max(USUAL_REQUESTS, requests_needed(self.objectives), limits.requests_needed())
        generation = self.generation.model_copy(update={"requests": self.generation.requests or needed})
        levels = self.levels if generation.levels is None else generation.levels
        # The trace is known by its contents, not its path.
        swept = {"levels": sorted(set(levels)), "rates_per_s": sorted(set(generation.rates_per_s))}
        return generation.model_dump(exclude={"trace"}) | swept


def level_name(level: int) -> str:
    return f"level-{level}"


def rate_name(rate: float) -> str:
    return f"rate-{rate:g}"


def share_pct(statistic: str) -> float | None:
    """None for the mean."""
    return None if statistic == MEAN else float(statistic[1:])


def server_folder(servers: list[str], name: str) -> str:
    """Under the results folder."""
    return "concurrency" if name == servers[0] else f"concurrency/servers/{name}"


class LatencyLimits(Settings):
    """Limits on a latency, in seconds. Only those that are stated are checked."""

    mean: Positive | None = None
    """The limit on the mean."""
    p50: Positive | None = None
    """The limit on the median."""
    p90: Positive | None = None
    """The limit on the 90th percentile."""
    p95: Positive | None = None
    """The limit on the 95th percentile."""
    p99: Positive | None = None
    """The limit on the 99th percentile."""


class Limits(Settings):
    """What `inferlab run check` requires of each server of `concurrency`, which it measures again. Only the limits
    that are stated are checked."""

    ttft_s: LatencyLimits = Field(default_factory=LatencyLimits)
    """Limits on the time to first token."""
    tpot_s: LatencyLimits = Field(default_factory=LatencyLimits)
    """Limits on the time per output token."""
    e2e_s: LatencyLimits = Field(default_factory=LatencyLimits)
    """Limits on the end-to-end latency."""
    min_attainment_pct: Percent | None = None
    """The minimum percentage of requests that meet `concurrency.objectives`. For an SLO with percentiles, the limit
    of the highest counts."""
    max_failed_pct: Percent | None = None
    """The maximum percentage of failed requests in a load."""
    min_accuracy_pct: Percent | None = None
    """The minimum percentage of right answers in the multiple-choice test."""
    max_changed_answers_pct: Percent | None = None
    """The maximum percentage of multiple-choice answers that differ from the same server's at concurrency 1, or from
    `reference`."""
    reference: FilePath | None = None
    """A copy of `concurrency/decisions.parquet` from a run whose answers you accept."""
    loads: list[Text] = []
    """The loads that the limits apply to, such as `level-8` or `rate-2`. If empty, all."""

    @model_validator(mode="after")
    def _check_reference(self) -> Self:
        if self.reference and self.max_changed_answers_pct is None:
            raise ValueError("reference needs max_changed_answers_pct")
        if self.reference and Path(self.reference).resolve().is_relative_to(
            Path("results/concurrency").resolve()
        ):
            raise ValueError("reference must be a copy outside results/concurrency, which the check replaces")
        return self

    def latencies(self) -> list[tuple[str, str, float]]:
        """Each with its metric and its statistic."""
        return [
            (metric, statistic, limit)
            for metric in ("ttft_s", "tpot_s", "e2e_s")
            for statistic, limit in getattr(self, metric).model_dump(exclude_none=True).items()
        ]

    def requests_needed(self) -> int:
        shares_pct = [share_pct(statistic) for _, statistic, _ in self.latencies()]
        return max(map(requests_for, [*shares_pct, self.min_attainment_pct]))

    def needs_generation(self) -> bool:
        return (
            bool(self.latencies()) or self.min_attainment_pct is not None or self.max_failed_pct is not None
        )

    def needs_readout(self) -> bool:
        return self.min_accuracy_pct is not None or self.max_changed_answers_pct is not None
