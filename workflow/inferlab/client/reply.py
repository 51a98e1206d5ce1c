"""What came back for one request, built up event by event."""

import math
from array import array
from dataclasses import dataclass, field
from typing import Any

from inferlab.formats.tool_calls import StreamedCalls, ToolCall

MAX_CHARACTERS = 16 * 2**20
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
TOGETHER_S = 5e-4  # chunks that are closer than this came in one delivery
FEW_TOKENS, NOTABLE_SHARE = 3, 0.05
NOTHING_HIDDEN_S = 1e-3  # for each token of an answer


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
    """Between the chunks that held tokens. Chunks are not tokens."""
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_pieces: StreamedCalls | None = None
    """Until the answer is whole."""
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    draft_tokens: tuple[int, int] | None = None
    """Those accepted and those drafted, which only llama.cpp tells."""
    logprobs: list[float] = field(default_factory=list)
    first_alternatives: list[tuple[str, float]] = field(default_factory=list)
    failure: str | None = None
    """connection, stall, cut, malformed, server_error, no_logprobs, empty, not_sent, or http_ and a status."""
    message: str | None = None
    refused_fields: tuple[str, ...] = ()
    """Those that the message named before it was scrubbed, of the fields that the client can adapt."""
    status: int | None = None
    retry_after_s: float = 0
    was_refused: bool = False
    """Nothing listened at the server's address."""
    _chunks: int = 0
    _characters: int = 0
    _first_chunks: int = 0
    _first_characters: int = 0
    """Those of the first delivery."""
    _has_opened: bool = False

    def is_empty(self) -> bool:
        """The end token alone is no answer, unless its logprobs are what was asked for."""
        tokens = self._chunks if self.output_tokens is None else self.output_tokens
        ended_at_once = tokens == 1 and self.finish_reason == "stop" and not (self.text or self.reasoning)
        return tokens == 0 or (ended_at_once and not self._characters and not self.first_alternatives)

    def is_held_back(self) -> bool:
        """Whether so much came with the first token that neither its time nor the others' pace is known."""
        tokens = self._chunks if self.output_tokens is None else self.output_tokens
        if tokens <= 1 or self.last_at - self.sent_at < tokens * NOTHING_HIDDEN_S:
            return False
        if self._first_chunks == self._chunks:
            return True
        # A chunk may hold several tokens, as far as the count leaves any over.
        by_length = tokens * self._first_characters / max(1, self._characters)
        first = self._first_chunks + min(
            max(0, by_length - self._first_chunks), max(0, tokens - self._chunks)
        )
        share = (first - 1) / (tokens - 1)
        return share >= 0.5 or (first > FEW_TOKENS and share > NOTABLE_SHARE)

    def is_worth_retrying(self) -> bool:
        if self.status is not None:
            return self.status in PASSING_STATUSES
        return self.failure in ("connection", "stall", "cut", "server_error")

    def absorb(self, event: Any, now: float) -> None:
        """Take a stream's chunk, or a whole response."""
        try:
            # SGLang and older versions of vLLM put an error's fields at the top.
            if error := event.get("error") or (event.get("object") == "error" and event):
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
            if isinstance(timings := event.get("timings"), dict) and "predicted_n" in timings:
                # llama.cpp leaves both out where it drafted nothing.
                accepted, drafted = timings.get("draft_n_accepted", 0), timings.get("draft_n", 0)
                if (
                    isinstance(accepted, int)
                    and isinstance(drafted, int)
                    and 0 <= accepted <= drafted < 2**53
                ):
                    self.draft_tokens = accepted, drafted
            for choice in event.get("choices") or ():
                self._absorb_choice(choice, now)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
            raise ServerFault("malformed", f"an event is not in OpenAI's format ({error!r})") from error

    def _count_chunk(self, characters: int, now: float) -> None:
        if self.first_at is None:
            self.first_at = now
        else:
            self.gaps_s.append(now - self.last_at)
        if self._first_chunks == self._chunks and not now - self.last_at > TOGETHER_S:
            self._first_chunks += 1
            self._first_characters += characters
        self._chunks += 1
        self._characters += characters
        self.last_at = now

    def _absorb_choice(self, choice: Any, now: float) -> None:
        said = choice.get("delta") or choice.get("message") or {}
        text = said.get("content") or said.get("refusal") or ""
        reasoning = said.get("reasoning_content") or said.get("reasoning") or ""
        self.text += text
        self.reasoning += reasoning
        if pieces := said.get("tool_calls"):
            self.call_pieces = self.call_pieces or StreamedCalls()
            self.call_pieces.add(pieces)
        in_calls = self.call_pieces.characters if self.call_pieces else 0
        if len(self.text) + len(self.reasoning) + in_calls > MAX_CHARACTERS:
            raise ServerFault("malformed", f"the answer is longer than {MAX_CHARACTERS} characters")
        characters = len(text) + len(reasoning)
        if not characters:  # a tool call, audio or whatever else a model can generate
            characters = sum(len(str(value)) for name, value in said.items() if value and name != "role")
        # A token may have no text. But a stream opens with the role and no token, and may close with none.
        is_opening = not self._has_opened and said.get("role")
        has_field = any(value is not None for name, value in said.items() if name != "role")
        if characters or (has_field and not is_opening and not choice.get("finish_reason")):
            self._count_chunk(characters, now)
        self._has_opened = True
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
