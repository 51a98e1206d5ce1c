"""The steps that a grid stands for."""

import random

from inferlab.step import Chunk, Step
from inferlab.studies.profile.settings import Grid


def grid_steps(grid: Grid) -> list[Step]:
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
