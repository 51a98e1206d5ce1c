"""What the attention of a group of like layers costs in any step, from its fits for the three kinds."""

from collections.abc import Callable
from typing import NamedTuple

from inferlab.predictors.formula import Scalar
from inferlab.step import Chunk, Step


class AttentionCost(NamedTuple):
    kind: str
    ms: float
    other_prefills_ms: float
    """The share of `ms` that is priced as prefills, beside the one prefill that a mixed step was timed with."""
    is_beyond: bool


def _drafts_as_a_mixed_step(step: Step) -> Step:
    """They are verified side by side and each reads its cache once, as the decodes of a mixed step do."""
    *others, longest = sorted(chunk.cached for chunk in step.drafts)
    chunk = Chunk(tokens=max(chunk.tokens for chunk in step.drafts), cached=longest)
    return Step(prefills=[*step.prefills, chunk], decodes=[*step.decodes, *others])


class AttentionGroup:
    def __init__(
        self, function: Callable[[str], Scalar], window: int | None, bounds_mixed_steps: bool
    ) -> None:
        """`function` gives the fit of a kind, for all the layers together."""
        self._function, self._window, self._bounds_mixed_steps = function, window, bounds_mixed_steps
        self._launch_ms = function("prefill")(chunk=1, context=0)[0]

    def cost(self, step: Step) -> AttentionCost:
        if step.drafts:
            step = _drafts_as_a_mixed_step(step)
        chunks, contexts, function = step.prefills, step.decodes, self._function
        if self._window:
            chunks = [Chunk(chunk.tokens, min(chunk.cached, self._window - 1)) for chunk in chunks]
            contexts = [min(context, self._window - 1) for context in contexts]
        if not chunks and not contexts:
            raise ValueError("A step needs a prefill or a decode.")
        count, total, longest = len(contexts), sum(contexts), max(contexts) if contexts else 0
        if not chunks:
            ms, is_beyond = function("decode")(decodes=count, decode_tokens=total, longest=longest)
            return AttentionCost("decode", ms, 0, is_beyond)

        # The prefills of a step share one launch.
        alone = [function("prefill")(chunk=chunk.tokens, context=chunk.cached) for chunk in chunks]
        prefills_ms = sum([ms for ms, _ in alone]) - (len(chunks) - 1) * self._launch_ms
        prefills_beyond = sum([is_beyond for _, is_beyond in alone])
        if not contexts:
            return AttentionCost("prefill", prefills_ms, 0, prefills_beyond > 0)

        # Mixed steps are timed with one prefill. The step is as dear as it would be with any of them as that one.
        options = []
        for chunk, (alone_ms, is_alone_beyond) in zip(chunks, alone, strict=True):
            ms, is_beyond = function("mixed")(
                chunk=chunk.tokens, context=chunk.cached, decodes=count, decode_tokens=total, longest=longest
            )
            others_ms = prefills_ms - alone_ms
            options.append((ms + others_ms, others_ms, is_beyond or prefills_beyond > is_alone_beyond))
        if not self._bounds_mixed_steps:
            work = [chunk.tokens * (chunk.cached + chunk.tokens / 2) for chunk in chunks]
            return AttentionCost("mixed", *options[work.index(max(work))])
        ms, others_ms, is_beyond = max(options)
        decodes_ms, _ = function("decode")(decodes=count, decode_tokens=total, longest=longest)
        return AttentionCost("mixed", max(ms, prefills_ms, decodes_ms), others_ms, is_beyond)
