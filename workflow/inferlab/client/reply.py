"""What came back for one request, built up event by event."""

import math
from array import array
from dataclasses import dataclass, field
from typing import Any

MAX_CHARACTERS = 16 * 2**20
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class ServerFault(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(slots=True)
class Reply:
    """Times are on `time.perf_counter`. A reply with a failure has no other valid field."""

    sent_at: float
    first_at: float | None = None
    last_at: float = math.nan
    gaps_s: "array[float]" = field(default_factory=lambda: array("f"))
    """Between the chunks that held text. Chunks are not tokens."""
    text: str = ""
    reasoning: str = ""
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    logprobs: list[float] = field(default_factory=list)
    first_alternatives: list[tuple[str, float]] = field(default_factory=list)
    failure: str | None = None
    """connection, stall, cut, malformed, server_error, no_logprobs, not_sent, or http_ and a status."""
    message: str | None = None
    status: int | None = None
    retry_after_s: float = 0

    def is_worth_retrying(self) -> bool:
        if self.status is not None:
            return self.status in PASSING_STATUSES
        return self.failure in ("connection", "stall", "cut", "server_error")

    def absorb(self, event: Any, now: float) -> None:
        """Take a stream's chunk, or a whole response."""
        try:
            if error := event.get("error"):
                # Inside a 200, the error's own code says whether trying again could help.
                code = error.get("code") if isinstance(error, dict) else None
                self.status = code if isinstance(code, int) and 400 <= code < 600 else None
                raise ServerFault(
                    "server_error", str(error.get("message", error) if isinstance(error, dict) else error)
                )
            if usage := event.get("usage"):
                self.prompt_tokens, self.output_tokens = (
                    int(usage["prompt_tokens"]),
                    int(usage["completion_tokens"]),
                )
                cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
                self.cached_tokens = None if cached is None else int(cached)
            for choice in event.get("choices") or ():
                self._absorb_choice(choice, now)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
            raise ServerFault("malformed", f"an event is not in OpenAI's format ({error!r})") from error

    def _absorb_choice(self, choice: Any, now: float) -> None:
        said = choice.get("delta") or choice.get("message") or {}
        text, reasoning = (
            said.get("content") or "",
            said.get("reasoning_content") or said.get("reasoning") or "",
        )
        if text or reasoning:  # the first chunk holds only the role
            self.text += text
            self.reasoning += reasoning
            if len(self.text) + len(self.reasoning) > MAX_CHARACTERS:
                raise ServerFault("malformed", f"the answer is longer than {MAX_CHARACTERS} characters")
            if self.first_at is None:
                self.first_at = now
            else:
                self.gaps_s.append(now - self.last_at)
            self.last_at = now
        for token in (choice.get("logprobs") or {}).get("content") or ():
            if not self.logprobs:
                listed = (each for each in token.get("top_logprobs") or () if each["logprob"] is not None)
                self.first_alternatives = [(str(each["token"]), float(each["logprob"])) for each in listed]
            self.logprobs.append(float(token["logprob"]))
        if reason := choice.get("finish_reason"):
            if reason in ("abort", "error"):
                raise ServerFault("server_error", f"the server ended the request with {reason}")
            self.finish_reason, self.last_at = str(reason), now
            self.first_at = self.first_at or now
