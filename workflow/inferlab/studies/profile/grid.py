"""The steps that a grid stands for."""

import random
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from inferlab.step import Chunk, Step

if TYPE_CHECKING:
    from inferlab.studies.profile.settings import Grid


class Axes(NamedTuple):
    """A `Grid` as plain values, which need no pydantic."""

    chunks: Sequence[int]
    contexts: Sequence[int]
    decode_batches: Sequence[int]
    prefill_batches: Sequence[int] = ()
    mixed_points: int = 0


def windowed(grid: "Grid | Axes", window: int) -> Axes:
    """Keys that have left the window are never read, so every longer context is the same step as the longest here."""
    longest = window - 1
    contexts = {context for context in grid.contexts if context < longest}
    if max(grid.contexts) >= longest:
        contexts |= {longest * eighths // 8 for eighths in (1, 2, 4, 6, 8)}
    return Axes(grid.chunks, sorted(contexts), grid.decode_batches, (), grid.mixed_points)


def grid_steps(grid: "Grid | Axes") -> list[Step]:
    cached = [context for context in grid.contexts if context] or [1]
    steps = [Step(prefills=(Chunk(chunk, context),)) for chunk in grid.chunks for context in grid.contexts]
    steps += [
        Step(prefills=(Chunk(chunk, 0),) * batch) for chunk in grid.chunks for batch in grid.prefill_batches
    ]
    steps += [Step(decodes=(context,) * batch) for batch in grid.decode_batches for context in cached]
    rng = random.Random(0)
    for index in range(grid.mixed_points):
        batch = rng.choice(grid.decode_batches)
        decodes = tuple(rng.choices(cached, k=batch)) if index % 2 else (rng.choice(cached),) * batch
        prefill = Chunk(tokens=rng.choice(grid.chunks), cached=rng.choice(grid.contexts))
        steps.append(Step(prefills=(prefill,), decodes=decodes))
        if index % 4 == 1:
            steps.append(Step(decodes=decodes))
    return list(dict.fromkeys(steps))
