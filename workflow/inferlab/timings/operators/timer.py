"""A step's time from the formulas that were fitted to its operators."""

from collections.abc import Callable

from inferlab.predictors.attention_cost import AttentionGroup
from inferlab.predictors.scalar import Scalar
from inferlab.serving.work import StepTimer, Work


class BySize:
    """A function of one size, worked out once for each."""

    def __init__(self, function: Callable[[int], tuple[float, bool]]) -> None:
        self._function = function
        self._known: dict[int, tuple[float, bool]] = {}
        self._size, self._ms, self._is_beyond = -1, 0.0, False

    def ms(self, size: int, work: Work) -> float:
        if size != self._size:
            if size not in self._known:
                self._known[size] = self._function(size)
            self._ms, self._is_beyond = self._known[size]
            self._size = size
        if self._is_beyond:
            work.is_beyond = True
        return self._ms


class OperatorTimer(StepTimer):
    def __init__(
        self,
        attention: list[AttentionGroup],
        by_tokens: Scalar,
        by_logits: Scalar,
        link_ms: Callable[[int], float],
    ) -> None:
        def with_link(tokens: int) -> tuple[float, bool]:
            ms, is_beyond = by_tokens(size=tokens)
            return ms + link_ms(tokens), is_beyond

        self._attention, self._by_tokens = attention, BySize(with_link)
        self._by_logits = BySize(lambda rows: by_logits(size=rows) if rows else (0.0, False))

    def ms(self, work: Work) -> float:
        if not work.tokens:
            raise ValueError("A step needs a prefill or a decode.")
        ms = self.without_attention_ms(work)
        for group in self._attention:
            ms += group.ms(work)
        return ms

    def without_attention_ms(self, work: Work) -> float:
        return self._by_tokens.ms(work.tokens, work) + self._by_logits.ms(work.logit_rows, work)


class SharedExpertsTimer(StepTimer):
    """Each rank's own operators, and then the experts on the tokens of all."""

    def __init__(self, own: StepTimer, by_shared_tokens: Callable[[int], tuple[float, bool]]) -> None:
        self._own, self._by_shared_tokens = own, BySize(by_shared_tokens)

    def ms(self, work: Work) -> float:
        return self._own.ms(work) + self._by_shared_tokens.ms(work.tokens, work)

    def together_ms(self, works: list[Work]) -> float:
        tokens = 0
        for work in works:
            tokens += work.tokens
        return self._own.together_ms(works) + self._by_shared_tokens.ms(tokens, works[0])
