"""A step as a replay keeps it: one object that is filled again for each step, with the sums that pricers need."""

from collections.abc import Sequence

from inferlab.step import Chunk, Step


class Slice:
    """One sequence's part in a step."""

    def __init__(self, scheduled: int, computed: int) -> None:
        self.scheduled = scheduled
        """Its tokens in the step."""
        self.computed = computed
        """Its tokens whose keys and values are in the cache."""


class Work:
    def __init__(self) -> None:
        self.prefills: list[Slice] = []
        self.drafts: list[Slice] = []
        self.decodes: list[Slice] = []
        self.lasting: list[Slice] = []
        """Further decodes, which stay from step to step. The context of each is `computed` plus `grown`."""
        self.grown = 0
        self.decode_count = 0
        self.decode_tokens = 0
        """The sum of the contexts of all decodes."""
        self.longest_decode = 0
        self.tokens = 0
        self.logit_rows = 0
        self.is_beyond = False
        """A timer sets this for a step that is larger than any that was timed."""

    def begin(self, lasting_count: int, lasting_tokens: int, longest: int) -> None:
        """The next step, which so far has only the lasting decodes."""
        if self.prefills:
            del self.prefills[:]
        if self.drafts:
            del self.drafts[:]
        if self.decodes:
            del self.decodes[:]
        self.decode_count = self.tokens = self.logit_rows = lasting_count
        self.decode_tokens, self.longest_decode = lasting_tokens, longest
        self.is_beyond = False

    def add_prefill(self, prefill: Slice) -> None:
        self.prefills.append(prefill)
        self.tokens += prefill.scheduled

    def add_draft(self, draft: Slice) -> None:
        self.drafts.append(draft)
        self.tokens += draft.scheduled
        self.logit_rows += draft.scheduled

    def add_decode(self, decode: Slice) -> None:
        self.decodes.append(decode)
        self.decode_count += 1
        self.decode_tokens += decode.computed
        self.longest_decode = max(self.longest_decode, decode.computed)
        self.tokens += 1
        self.logit_rows += 1

    def decode_tokens_within(self, window: int) -> int:
        """The sum of the decodes' contexts, each cut to the window."""
        if self.longest_decode <= window:
            return self.decode_tokens
        total = 0
        for decode in self.decodes:
            total += min(decode.computed, window)
        for decode in self.lasting:
            total += min(decode.computed + self.grown, window)
        return total

    def step(self) -> Step:
        return Step(
            prefills=_chunks(self.prefills),
            decodes=[each.computed + self.grown for each in self.lasting]
            + [each.computed for each in self.decodes],
            drafts=_chunks(self.drafts),
            logit_rows=self.logit_rows,
        )


def _chunks(slices: Sequence[Slice]) -> list[Chunk]:
    return [Chunk(each.scheduled, each.computed) for each in slices]


def work_of(step: Step) -> Work:
    work = Work()
    for tokens, cached in step.prefills:
        work.add_prefill(Slice(tokens, cached))
    for tokens, cached in step.drafts:
        work.add_draft(Slice(tokens, cached))
    for cached in step.decodes:
        work.add_decode(Slice(1, cached))
    work.logit_rows = step.logits()
    return work


class StepTimer:
    """What a replay asks for the time of each step. Every pricer has one."""

    def ms(self, work: Work) -> float:
        raise NotImplementedError

    def together_ms(self, works: list[Work]) -> float:
        """Of data-parallel ranks that wait for each other. An idle rank has no work."""
        slowest = 0.0
        for work in works:
            slowest = max(slowest, self.ms(work))
        return slowest
