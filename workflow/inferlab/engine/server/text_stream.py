"""Tokens to text as they come, holding back half characters and what may become a stop string."""

from collections.abc import Sequence

from inferlab.engine.tokenizer import Tokenizer

LONGEST_HOLD = 8  # tokens; a model may emit bytes that never become a character


class TextStream:
    def __init__(self, tokenizer: Tokenizer, stops: Sequence[str]) -> None:
        self._tokenizer, self._stops = tokenizer, stops
        self._decoded: list[int] = []  # the last piece, since a token's text depends on the one before
        self._pending: list[int] = []
        self._held = ""
        self.stopped = False

    def push(self, token: int, is_last: bool) -> str:
        self._pending.append(token)
        text = self._tokenizer.decode(self._decoded + self._pending)
        if is_last or not text.endswith("\ufffd") or len(self._pending) >= LONGEST_HOLD:
            self._held += text[len(self._tokenizer.decode(self._decoded)) :]
            self._decoded, self._pending = self._pending, []
        if found := [self._held.index(stop) for stop in self._stops if stop in self._held]:
            self.stopped = True
            return self._held[: min(found)]
        begun = (
            size for stop in self._stops for size in range(len(stop)) if self._held.endswith(stop[:size])
        )
        safe = len(self._held) - (0 if is_last else max(begun, default=0))
        ready, self._held = self._held[:safe], self._held[safe:]
        return ready
