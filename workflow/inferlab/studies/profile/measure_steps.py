"""Steps of the whole model, against which the sum of its parts is checked."""

from functools import partial
from typing import TYPE_CHECKING, Any

from inferlab.architecture.config import shape_of
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine.kv_store import store_bytes
from inferlab.engine.loading import random_runner
from inferlab.engine.runner import Runner, kernel_names
from inferlab.formats.timing_tables import step_row
from inferlab.hardware.device import Device
from inferlab.records.tables import Row
from inferlab.step import Step
from inferlab.studies.profile.grid import Axes, grid_steps
from inferlab.studies.profile.repeated_step import RepeatedStep
from inferlab.studies.profile.sweep import Point, Prepared, Sweep

if TYPE_CHECKING:
    from inferlab.studies.profile.settings import Grid


def _prepare(runner: Runner | None, step: Step) -> Prepared:
    if runner is None:
        raise MemoryError
    work = RepeatedStep(runner, step)
    return Prepared(work, {"experts_touched": work.experts_touched()})


def measure_steps(config: Any, grid: "Grid | Axes", device: Device, sweep: Sweep) -> list[Row]:
    copies = 1.1 if device.is_cuda else 2.2  # a CPU kernel may keep a packed copy
    runner = sweep.built(
        copies * count_parameters(config) * device.dtype.itemsize, lambda: random_runner(config, device)
    )
    shape = shape_of(config)
    points = [
        Point(
            step_row(step, 1) | {"backend": kernel_names(runner.network) if runner else "none"},
            partial(_prepare, runner, step),
            store_bytes(shape, len(step.sequences()), step.longest(), device),
            release=runner.release if runner else None,
        )
        for step in grid_steps(grid)
        if step.longest() <= (shape.max_context or step.longest())
    ]
    return sweep.run(points, "Whole model")
