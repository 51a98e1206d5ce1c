"""Steps of the whole model, against which the sum of its parts is checked."""

from functools import partial
from typing import Any

from inferlab.architecture.config import shape_of
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine.loading import random_runner
from inferlab.engine.runner import Feed, Runner, kernel_names
from inferlab.formats.timing_tables import step_row
from inferlab.hardware.device import Device
from inferlab.hardware.noise import fill_with_noise
from inferlab.records.tables import Row
from inferlab.step import Step
from inferlab.studies.profile.grid import grid_steps
from inferlab.studies.profile.settings import Grid
from inferlab.studies.profile.sweep import Point, Prepared, Sweep


def _prepare(runner: Runner | None, step: Step) -> Prepared:
    if runner is None:
        raise MemoryError
    chunks = step.sequences()
    runner.reserve(len(chunks), step.longest())
    for layer in runner.store.layers:
        fill_with_noise(layer)  # untouched pages would all be one page of zeros, always in the cache
    feeds = [Feed(runner.open(), [0] * chunk.tokens) for chunk in chunks]

    def work() -> object:
        for feed, chunk in zip(feeds, chunks, strict=True):
            feed.sequence.length = chunk.cached
        return runner.step(feeds).argmax(-1).tolist()

    return Prepared(work, {})


def measure_steps(config: Any, grid: Grid, device: Device, sweep: Sweep) -> list[Row]:
    shape, itemsize = shape_of(config), device.dtype.itemsize
    copies = 1.2 if device.is_cuda else 2.2  # a CPU kernel may keep a packed copy
    fits = sweep.fits(copies * count_parameters(config) * itemsize)
    runner = random_runner(config, device) if fits else None
    backend = kernel_names(runner.network) if runner else "none"
    token_bytes = shape.kv_values(1) * itemsize
    points = [
        Point(
            step_row(step, 1) | {"backend": backend},
            partial(_prepare, runner, step),
            len(step.sequences()) * step.longest() * token_bytes,
        )
        for step in grid_steps(grid)
        if step.longest() <= (shape.max_context or step.longest())
    ]
    return sweep.run(points, "Whole model")
