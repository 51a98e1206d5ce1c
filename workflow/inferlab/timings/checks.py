"""What every pricer must satisfy. The gate runs these on each set of timings, and the tests on each pricer."""

import math
import random
from collections.abc import Iterator

from inferlab.serving.work import Slice, work_of
from inferlab.step import Chunk, Step
from inferlab.timings.pricer import StepPricer

ROUNDING = 1e-9
GROWN = 100


def _size(rng: random.Random, most: int) -> int:
    """Every scale is as likely."""
    return int(most ** rng.random())


def _chunk(rng: random.Random, most_tokens: int) -> Chunk:
    return Chunk(tokens=_size(rng, most_tokens), cached=_size(rng, 2**15) - 1)


def _random_step(rng: random.Random) -> Step:
    step = Step(
        prefills=[_chunk(rng, 2**13) for _ in range(rng.choice([0, 0, 1, 1, 2, 3]))],
        decodes=[_size(rng, 2**15) for _ in range(rng.choice([0, _size(rng, 2**8)]))],
        drafts=[_chunk(rng, 9) for _ in range(rng.choice([0, 0, 0, _size(rng, 2**4)]))],
    )
    return step if step.tokens() else _random_step(rng)


def _larger_steps(step: Step, rng: random.Random) -> Iterator[Step]:
    more = _size(rng, 2**10)
    yield step._replace(prefills=[*step.prefills, _chunk(rng, 2**10)])
    yield step._replace(decodes=[*step.decodes, more])
    yield step._replace(drafts=[*step.drafts, _chunk(rng, 9)])
    yield step._replace(logit_rows=step.logits() + 1)
    if step.decodes:
        yield step._replace(decodes=[step.decodes[0] + more, *step.decodes[1:]])
    if step.prefills:
        first, *others = step.prefills
        yield step._replace(prefills=[first._replace(tokens=first.tokens + more), *others])
        yield step._replace(prefills=[first._replace(cached=first.cached + more), *others])


def _is_positive(pricer: StepPricer, step: Step) -> bool:
    price = pricer.price(step)
    is_outside = price.low_ms > price.ms * (1 + ROUNDING) or price.high_ms < price.ms * (1 - ROUNDING)
    return 0 < price.ms < math.inf and not is_outside


def _is_monotone(pricer: StepPricer, step: Step, rng: random.Random) -> bool:
    least_ms = pricer.cost(step)[0] * (1 - ROUNDING)
    return all(pricer.cost(larger)[0] >= least_ms for larger in _larger_steps(step, rng))


def _fast_paths_agree(pricer: StepPricer, step: Step) -> bool:
    price = pricer.price(step)
    ms, is_beyond = pricer.cost(step)
    if not math.isclose(ms, price.ms, rel_tol=ROUNDING) or is_beyond != price.extrapolating:
        return False
    # A replay keeps most decodes as a base and the tokens that all have grown by.
    work = work_of(step)
    work.grown, work.lasting, work.decodes = GROWN, [Slice(1, each - GROWN) for each in step.decodes], []
    return pricer.timer.ms(work) == ms


def broken_promises(pricer: StepPricer, steps: int = 60, seed: int = 0) -> list[str]:
    """What the pricer gets wrong on seeded random steps, from one token to far beyond any profile."""
    rng = random.Random(seed)
    tried = [_random_step(rng) for _ in range(steps)]
    broken = []
    if not all(_is_positive(pricer, step) for step in tried):
        broken.append("a predicted step time is not positive, or lies outside its own interval")
    if not all(_is_monotone(pricer, step, rng) for step in tried):
        broken.append("a larger step takes less time than a smaller one")
    if not all(_fast_paths_agree(pricer, step) for step in tried):
        broken.append("the fast path and the slow one give different step times")
    return broken
