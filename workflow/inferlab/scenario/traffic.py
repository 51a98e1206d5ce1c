"""The traffic, as a user states it."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from inferlab.formats.settings import FileLayout
from inferlab.settings import ONLY_IF_STATED, Count, FilePath, Natural, Positive, Real, Settings, Text

MAX_TOKENS = 2**22
REQUESTS_A_USER, MOST_DRAWN = 10, 20_000_000
Tokens = Annotated[Count, Field(le=MAX_TOKENS)]
Scale = Annotated[Positive, Field(le=1000)]
Moment = Annotated[Real, Field(ge=0)]


class Synthetic(Settings):
    """Random requests with a fixed seed."""

    requests: Annotated[Count, Field(le=MOST_DRAWN)] = 200
    """The number of requests."""
    rate_per_s: Positive = 1.0
    """The mean arrival rate."""
    burstiness: Annotated[Real, Field(ge=0, le=20)] = 1.0
    """The coefficient of variation of the time between arrivals: 0 is evenly spaced, and 1 is Poisson."""
    prompt_tokens: Tokens = 96
    """The mean prompt length."""
    output_tokens: Tokens = 24
    """The mean answer length."""
    spread: Annotated[Real, Field(ge=0, le=1)] = 0.5
    """Lengths are uniformly distributed within this share of their mean."""
    seed: Natural = 0
    """The seed of the arrivals and lengths."""


class SessionShape(Settings):
    """Multi-turn chats or agents, in place of a trace. `prompt_tokens` and `output_tokens` are then the lengths of a
    user's message and of an answer, and each prompt also holds its session's history. The rate counts all
    requests."""

    turns: Annotated[Count, Field(le=1000)] = 5
    """The mean number of user messages in a session. It varies as the lengths do."""
    think_s: Annotated[Moment, Field(le=86_400)] = 15.0
    """The mean time from an answer to the user's next message, exponentially distributed."""
    system_tokens: Annotated[Natural, Field(le=MAX_TOKENS)] = 0
    """The length of a system prompt that all sessions share."""
    tool_calls: Annotated[Moment, Field(le=200)] = 0.0
    """The mean number of tool calls in a turn. Each is one more request."""
    tool_s: Annotated[Moment, Field(le=86_400)] = 1.0
    """The mean time that a tool takes."""
    tool_call_tokens: Tokens = 60
    """The mean length of an answer that calls a tool."""
    tool_result_tokens: Tokens = 500
    """The mean length of a tool's result, which is added to the next prompt."""

    def requests(self) -> float:
        """Of a session, in the mean."""
        return self.turns * (1 + self.tool_calls)


class Daily(Settings):
    """A daily cycle of traffic, in place of a trace. The rate follows a cosine, and the lengths are `prompt_tokens`
    and `output_tokens`."""

    peak_per_s: Annotated[Positive, Field(le=100_000)]
    """The highest arrival rate."""
    trough_per_s: Moment
    """The lowest arrival rate."""
    hours: Annotated[Positive, Field(le=168)] = 24.0
    """The length of the one cycle that is generated."""
    peak_hour: Moment | None = None
    """The time of the peak, in hours from the start. By default the middle, so that the traffic begins and ends at
    its trough."""
    seed: Natural = 0
    """The seed of the arrivals and lengths."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.trough_per_s > self.peak_per_s:
            raise ValueError(
                f"the trough, {self.trough_per_s:g} per second, is above the peak, {self.peak_per_s:g}"
            )
        if (self.peak_hour or 0) > self.hours:
            raise ValueError(f"peak_hour must be within the cycle's {self.hours:g} hours")
        if not 2 <= self.requests() <= MOST_DRAWN:
            raise ValueError(f"it would have {self.requests():,} requests, and must have 2 to {MOST_DRAWN:,}")
        return self

    def mean_per_s(self) -> float:
        return (self.peak_per_s + self.trough_per_s) / 2

    def requests(self) -> int:
        return round(3600 * self.hours * self.mean_per_s())


class Traffic(Settings):
    """The requests of a plan and of every entry of `replay`. Give a `trace`, or `prompt_tokens` and `output_tokens`,
    or `synthetic`."""

    trace: FilePath | None = None
    """A trace or a request log. With a latency model from a `log` or `prometheus`, by default the traffic that it was
    fitted to."""
    layout: FileLayout | None = None
    """How to read `trace`, if its format is not recognised."""
    load: Text | None = None
    """The load to read, in a file whose column `load` names several."""
    synthetic: Synthetic = Field(default_factory=Synthetic)
    """Random requests with more control than typical lengths give. An entry of `replay.cells` or `replay.capacity`
    that has no other traffic gets its defaults."""
    prompt_tokens: Tokens | None = None
    """The typical prompt length, in place of a trace. Arrivals are then Poisson, and lengths range from half to one
    and a half times the typical ones."""
    output_tokens: Tokens | None = None
    """The typical answer length, which goes with `prompt_tokens`."""
    sessions: Annotated[SessionShape | None, ONLY_IF_STATED] = None
    """Multi-turn chats or agents with the typical lengths."""
    daily: Annotated[Daily | None, ONLY_IF_STATED] = None
    """A daily cycle of traffic with the typical lengths."""
    window_s: tuple[Moment, Moment] | None = None
    """Keep only the arrivals from the first of these two times up to the second, counted from the trace's first
    request. By default all."""
    rate_per_s: Annotated[Positive, Field(le=100_000)] | None = None
    """Sustained traffic at this mean rate. More traffic means more requests in the same time, and a short trace is
    repeated until the servers reach a steady state. By default the trace's own rate. With typical lengths, a plan
    needs this, `daily` or `concurrency`, and a simulation run takes 1."""
    traffic_scale: Scale | None = None
    """Like `rate_per_s`, as a multiple of the trace's rate. With neither, a simulation run replays the trace once as
    it is, and a plan takes 1."""
    rate_scale: Positive = 1.0
    """Speeds the trace up: 2 sends the same requests in half the time."""
    prompt_scale: Scale = 1.0
    """Multiplies the length of every prompt."""
    output_scale: Scale = 1.0
    """Multiplies the length of every answer."""
    cap_tokens: Annotated[Tokens, Field(ge=2)] | None = None
    """A request with more tokens has its prompt and its answer shortened in proportion. By default none is."""
    concurrency: Annotated[Count, Field(le=1_000_000)] | None = None
    """A closed loop in place of the arrival times: this many users, each of whom sends the trace's next request as
    soon as their last has ended. In a session, they first wait for its think time."""

    @model_validator(mode="after")
    def _check_traffic(self) -> Self:
        has_lengths = bool(self.prompt_tokens or self.output_tokens)
        if self.trace and "synthetic" in self.model_fields_set:
            raise ValueError("give a trace or synthetic arrivals, not both")
        if has_lengths and (self.trace or self.synthetic != Synthetic()):
            raise ValueError(f"give {'a trace' if self.trace else 'synthetic'} or typical lengths, not both")
        if has_lengths and not (self.prompt_tokens and self.output_tokens):
            raise ValueError("typical lengths need both prompt_tokens and output_tokens")
        if self.sessions and (self.trace or not self.states_requests()):
            raise ValueError(
                "sessions are drawn in place of a trace: give prompt_tokens and output_tokens with them"
            )
        if self.daily and (self.trace or not self.states_requests()):
            raise ValueError(
                "daily is drawn in place of a trace: give prompt_tokens and output_tokens with it"
            )
        if self.daily and self.concurrency:
            raise ValueError("give daily or concurrency, not both")
        if self.rate_per_s and self.traffic_scale:
            raise ValueError("give rate_per_s or traffic_scale, not both")
        if self.concurrency and (self.is_lasting() or self.rate_scale != 1):
            raise ValueError(
                "a closed loop has no arrival times to scale: give concurrency, or else rate_per_s, traffic_scale "
                "or rate_scale"
            )
        return self

    def is_lasting(self) -> bool:
        return bool(self.rate_per_s or self.traffic_scale)

    def states_requests(self) -> bool:
        return bool(self.trace or self.prompt_tokens) or "synthetic" in self.model_fields_set

    def drawn(self) -> Synthetic:
        """The requests where there is no trace."""
        if not (daily := self.daily):
            return self._drawn_at_one_rate()
        whole = {"requests": daily.requests(), "rate_per_s": daily.mean_per_s(), "seed": daily.seed}
        return self._drawn_at_one_rate().model_copy(update=whole)

    def _drawn_at_one_rate(self) -> Synthetic:
        if not (self.prompt_tokens and self.output_tokens):
            return self.synthetic
        each = REQUESTS_A_USER * (self.sessions.requests() if self.sessions else 1)
        requests = min(
            math.ceil(each * max(Synthetic().requests / REQUESTS_A_USER, self.concurrency or 0)), MOST_DRAWN
        )
        return Synthetic(
            requests=requests, prompt_tokens=self.prompt_tokens, output_tokens=self.output_tokens
        )

    def workload(self) -> dict[str, Any]:
        """For a task's spec. A trace is known by its contents, not its path."""
        unused = {"trace", "concurrency", "synthetic"} if self.trace else {"trace", "concurrency"}
        return self.model_dump(mode="json", include=set(Traffic.model_fields) - unused)
