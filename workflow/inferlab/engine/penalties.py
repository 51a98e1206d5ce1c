"""What a sequence's own past takes off its logits. The counting is on the host, and touches few tokens."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from inferlab.engine.settings import SamplerSettings

Tokens = NDArray[np.int64]
Amounts = NDArray[np.float64]

LLAMA_CPP_WINDOW = 64
LARGEST_LOG_PENALTY = 60  # beyond which a float32 logit would overflow


class History:
    def __init__(self, prompt: Sequence[int], settings: "SamplerSettings", breakers: frozenset[int]) -> None:
        self._settings, self._breakers, self._prompt_tokens = settings, breakers, len(prompt)
        self._tokens: Tokens = np.array(prompt, dtype=np.int64)
        # For each position, how many tokens before it equal the end of the history.
        self._matches: Tokens = np.zeros(0, dtype=np.int64)
        self._since_breaker = 0

    def append(self, token: int) -> None:
        self._tokens = np.append(self._tokens, token)

    def repeated(self) -> Tokens:
        """The tokens that the repetition penalty scales, each once."""
        if self._settings.repetition_penalty == 1:
            return self._tokens[:0]
        return np.unique(self._tokens[-LLAMA_CPP_WINDOW if self._settings.order == "llama.cpp" else 0 :])

    def counted(self) -> tuple[Tokens, Amounts]:
        """The presence and frequency penalties."""
        settings = self._settings
        if not (settings.presence_penalty or settings.frequency_penalty):
            return self._tokens[:0], np.zeros(0)
        start = -LLAMA_CPP_WINDOW if settings.order == "llama.cpp" else self._prompt_tokens
        tokens, counts = np.unique(self._tokens[start:], return_counts=True)
        return tokens, settings.presence_penalty + settings.frequency_penalty * counts.astype(float)

    def dry(self) -> tuple[Tokens, Amounts]:
        """Tokens that would make the end of the history a longer copy of something earlier."""
        settings = self._settings
        if not settings.dry_multiplier:
            return self._tokens[:0], np.zeros(0)
        for seen in range(len(self._matches), len(self._tokens)):
            token = self._tokens[seen]
            self._matches = np.r_[0, np.where(self._tokens[:seen] == token, self._matches + 1, 0)]
            self._since_breaker = 0 if token in self._breakers else self._since_breaker + 1
        start = max(0, len(self._tokens) - (settings.dry_penalty_last_n or len(self._tokens)))
        lengths = np.minimum(self._matches[start:], np.arange(len(self._tokens) - start))
        lengths = np.minimum(lengths, self._since_breaker)
        longest: dict[int, int] = {}
        for place in np.flatnonzero(lengths >= settings.dry_allowed_length):
            if (token := int(self._tokens[start + place])) not in self._breakers:
                longest[token] = max(longest.get(token, 0), lengths[place])
        excess = np.array(list(longest.values()), dtype=float) - settings.dry_allowed_length
        growth = np.exp(np.minimum(excess * np.log(settings.dry_base), LARGEST_LOG_PENALTY))
        return np.array(list(longest), dtype=np.int64), settings.dry_multiplier * growth
