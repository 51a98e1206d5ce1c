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
    """Seeded arrivals, used where there is no `trace`."""

    requests: Annotated[Count, Field(le=MOST_DRAWN)] = 200
    rate_per_s: Positive = 1.0
    burstiness: Annotated[Real, Field(ge=0, le=20)] = 1.0
    """The gaps' deviation over their mean: 0 is even, 1 is Poisson."""
    prompt_tokens: Tokens = 96
    output_tokens: Tokens = 24
    spread: Annotated[Real, Field(ge=0, le=1)] = 0.5
    """Lengths are uniform within this share of their mean."""
    seed: Natural = 0


class SessionShape(Settings):
    """Chats or agents, in place of a trace. The typical lengths are then those of a user's message and of an answer,
    and every request's prompt also has its session's history. The rate counts all requests."""

    turns: Annotated[Count, Field(le=1000)] = 5
    """A user's messages in a session, in the mean. They vary as the lengths do."""
    think_s: Annotated[Moment, Field(le=86_400)] = 15.0
    """From an answer to the user's next message, in the mean. It is exponential."""
    system_tokens: Annotated[Natural, Field(le=MAX_TOKENS)] = 0
    """Of a system prompt that all sessions share."""
    tool_calls: Annotated[Moment, Field(le=200)] = 0.0
    """In each turn, in the mean. Each is one more request, whose answer calls a tool."""
    tool_s: Annotated[Moment, Field(le=86_400)] = 1.0
    """That a tool takes, in the mean."""
    tool_call_tokens: Tokens = 60
    """Of an answer that calls a tool."""
    tool_result_tokens: Tokens = 500

    def requests(self) -> float:
        """Of a session, in the mean."""
        return self.turns * (1 + self.tool_calls)


class Daily(Settings):
    """A day's rise and fall around the typical lengths, in place of a trace. The rate follows a cosine."""

    peak_per_s: Annotated[Positive, Field(le=100_000)]
    trough_per_s: Moment
    hours: Annotated[Positive, Field(le=168)] = 24.0
    """Of the one cycle that is drawn."""
    peak_hour: Moment | None = None
    """Counted from the start. By default the middle, so that the traffic begins and ends at its trough."""
    seed: Natural = 0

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
    trace: FilePath | None = None
    """A trace or a request log. On timings from a `log`, that log by default."""
    layout: FileLayout | None = None
    load: Text | None = None
    """Which load of a file that holds several."""
    synthetic: Synthetic = Field(default_factory=Synthetic)
    prompt_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    """In place of a trace: Poisson arrivals, with lengths from half to one and a half times these."""
    sessions: Annotated[SessionShape | None, ONLY_IF_STATED] = None
    daily: Annotated[Daily | None, ONLY_IF_STATED] = None
    window_s: tuple[Moment, Moment] | None = None
    """Keep the arrivals from the first of these seconds up to the second, counted from the trace's first."""
    rate_per_s: Annotated[Positive, Field(le=100_000)] | None = None
    traffic_scale: Scale | None = None
    """Lasting traffic at this mean rate, or at this many times the trace's. More traffic is more requests over the
    same time, and a short trace is repeated until the servers reach a steady state. Plans and searches always do so."""
    rate_scale: Positive = 1.0
    """2 sends the same requests twice as fast."""
    prompt_scale: Scale = 1.0
    output_scale: Scale = 1.0
    """2 makes every prompt, or every answer, twice as long."""
    cap_tokens: Annotated[Tokens, Field(ge=2)] | None = None
    """A longer request has its prompt and answer shortened in proportion."""
    concurrency: Annotated[Count, Field(le=1_000_000)] | None = None
    """A closed loop in place of the arrival times: this many users, each of whom sends the trace's next
    request as soon as their last has ended. In a session, they first wait for its think time."""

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
