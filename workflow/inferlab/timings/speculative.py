"""A step together with the passes of the drafter that go before it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest

from inferlab.step import Chunk, Step
from inferlab.timings.pricer import Cost, StepPrice, StepPricer, Verdict

VERIFICATION = Step(drafts=[Chunk(tokens=2, cached=16)])


def draft_passes(step: Step, behind_share: float) -> list[Step]:
    """One for each position. The first also takes the prompts, and a second token of the sequences that are
    behind: after a fully accepted draft, the drafter has not yet seen the last of it."""
    contexts = [chunk.cached for chunk in step.drafts]
    behind = round(behind_share * len(contexts))
    catching_up = [Chunk(tokens=2, cached=max(0, cached - 1)) for cached in contexts[:behind]]
    passes = []
    if step.prefills or contexts:
        passes.append(Step(step.prefills, contexts[behind:], catching_up, logit_rows=len(contexts)))
    position = 1
    while contexts := [cached + position for tokens, cached in step.drafts if tokens > position + 1]:
        passes.append(Step(decodes=contexts))
        position += 1
    return passes


class SpeculativePricer(StepPricer):
    def __init__(
        self,
        target: StepPricer,
        drafter: StepPricer | None,
        behind_share: float = 0,
        notes: Sequence[str] = (),
    ) -> None:
        """Looking n-grams up has no `drafter`, and is taken as free."""
        self.target, self._drafter, self._behind_share, self._notes = target, drafter, behind_share, notes

    @cached_property
    def verdict(self) -> Verdict:
        verdict = self.target.verdict
        if verdict.refusal:
            return verdict
        estimated = (*verdict.estimated, *self.target.price(VERIFICATION).estimated, *self._notes)
        return replace(verdict, estimated=tuple(dict.fromkeys(estimated)))

    def price(self, step: Step) -> StepPrice:
        price = self.target.price(step)
        ms, _ = self.cost(step)
        ratio = ms / price.ms
        return StepPrice(
            ms, price.low_ms * ratio, price.high_ms * ratio, price.extrapolating, self.verdict.estimated
        )

    def cost(self, step: Step) -> Cost:
        ms, is_beyond = self.target.cost(step)
        if self._drafter:
            ms += sum([self._drafter.cost(each)[0] for each in draft_passes(step, self._behind_share)])
        return ms, is_beyond

    def cost_together(self, steps: Sequence[Step]) -> Cost:
        ms, is_beyond = self.target.cost_together(steps)
        if self._drafter:
            for passes in zip_longest(*(draft_passes(step, self._behind_share) for step in steps)):
                ms += self._drafter.cost_together([each for each in passes if each])[0]
        return ms, is_beyond

    def decode_costs(self, contexts: Sequence[int]) -> Iterator[Cost]:
        return self.target.decode_costs(contexts)
