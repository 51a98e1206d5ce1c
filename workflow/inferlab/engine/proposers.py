"""Where drafts come from: a smaller model, or the text so far."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from inferlab.engine.runner import Feed, Runner
from inferlab.engine.speculation import Draw, Proposal


class DraftModel:
    def __init__(self, runner: Runner, target_vocab_size: int) -> None:
        self.runner, self._target_vocab_size = runner, target_vocab_size
        self._sequence = runner.open()

    def logits(self, tokens: Sequence[int], keep: int = 1) -> Tensor:
        """Feed tokens, and return logits over the target's vocabulary.

        One tokenizer may be padded to two embedding sizes. An id that the draft lacks is read as 0,
        which can only cost acceptances, and it never proposes an id that the target lacks.
        """
        size = self.runner.shape.vocab_size
        known = [token if token < size else 0 for token in tokens]
        logits = self.runner.step([Feed(self._sequence, known, keep)])
        return pad(logits, (0, self._target_vocab_size - size), value=-torch.inf)

    def forget(self) -> None:
        self._sequence.length = 0

    def start(self, prompt: Sequence[int]) -> None:
        self.forget()
        self.logits(prompt, keep=0)

    def propose(self, tokens: Sequence[int], k: int, draw: Draw) -> Proposal:
        # Rejected drafts are dropped. After a fully accepted round the cache is a token behind.
        self._sequence.length = min(self._sequence.length, len(tokens) - 1)
        unseen = tokens[self._sequence.length :]
        drafted, probabilities = [], []
        for _ in range(k):
            logits = self.logits(unseen)[0]
            if draw.temperature == 0:
                drafted.append(int(logits.argmax()))
            else:
                probabilities.append(draw.probabilities(logits))
                drafted.append(draw.token(probabilities[-1]))
            unseen = drafted[-1:]
        return Proposal(drafted, torch.stack(probabilities) if probabilities else None)


class PromptLookup:
    """Proposes what followed the latest earlier occurrence of the last few tokens."""

    def __init__(self, longest: int = 3, shortest: int = 2) -> None:
        self._sizes = range(longest, shortest - 1, -1)
        self.start([])

    def start(self, prompt: Sequence[int]) -> None:
        self._follower: dict[tuple[int, ...], int] = {}
        self._indexed = 0
        self._index(prompt)

    def _index(self, tokens: Sequence[int]) -> None:
        for position in range(self._indexed, len(tokens)):
            for size in self._sizes:
                if size <= position:
                    self._follower[tuple(tokens[position - size : position])] = position
        self._indexed = len(tokens)

    def continuation(self, tokens: Sequence[int], k: int) -> list[int]:
        self._index(tokens)
        for size in self._sizes:
            if (start := self._follower.get(tuple(tokens[-size:]))) is not None:
                period = len(tokens) - start  # a match near the end goes on repeating
                return [tokens[start + i % period] for i in range(k)]
        return []

    def propose(self, tokens: Sequence[int], k: int, draw: Draw) -> Proposal:
        return Proposal(self.continuation(tokens, k))
