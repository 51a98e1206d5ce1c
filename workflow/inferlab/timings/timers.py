"""Timers that are made of others."""

from inferlab.serving.work import Slice, StepTimer, Work


class ScaledTimer(StepTimer):
    def __init__(self, timer: StepTimer, factor: float) -> None:
        self._timer, self._factor = timer, factor

    def ms(self, work: Work) -> float:
        return self._timer.ms(work) * self._factor

    def together_ms(self, works: list[Work]) -> float:
        return self._timer.together_ms(works) * self._factor


class SpeculativeTimer(StepTimer):
    """The target's step, and a pass of the drafter for each position of the drafts."""

    def __init__(self, target: StepTimer, drafter: StepTimer, behind_share: float) -> None:
        self._target, self._drafter, self._behind_share = target, drafter, behind_share
        self._pass = Work()

    def ms(self, work: Work) -> float:
        drafting_ms, position = 0.0, 0
        while fill_draft_pass(self._pass, work, position, self._behind_share):
            drafting_ms += self._drafter.ms(self._pass)
            position += 1
        return self._target.ms(work) + drafting_ms

    def together_ms(self, works: list[Work]) -> float:
        ms, position = self._target.together_ms(works), 0
        while True:
            passes = []
            for work in works:
                own = Work()
                if fill_draft_pass(own, work, position, self._behind_share):
                    passes.append(own)
            if not passes:
                return ms
            ms += self._drafter.together_ms(passes)
            position += 1


def fill_draft_pass(draft_pass: Work, work: Work, position: int, behind_share: float) -> bool:
    """Say whether there is one.

    The first also takes the prompts, and a second token of the sequences that are behind: after a fully accepted
    draft, the drafter has not yet seen the last of it.
    """
    draft_pass.begin(0, 0, 0)
    if position:
        for draft in work.drafts:
            if draft.scheduled > position + 1:
                draft_pass.add_decode(Slice(1, draft.computed + position))
        return draft_pass.tokens > 0
    for prefill in work.prefills:
        draft_pass.add_prefill(prefill)
    behind = round(behind_share * len(work.drafts))
    for draft in work.drafts:
        if len(draft_pass.drafts) < behind:
            draft_pass.add_draft(Slice(2, max(0, draft.computed - 1)))
        else:
            draft_pass.add_decode(draft)
    draft_pass.logit_rows = len(work.drafts)
    return draft_pass.tokens > 0
