"""The host's share of a step: scheduling, packing, launching and reading the tokens back, around an empty network."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from inferlab.architecture.shape import ModelShape
from inferlab.engine.attention import StepAttention
from inferlab.engine.kv_store import store_bytes
from inferlab.engine.runner import Runner
from inferlab.formats.timing_tables import HOST, operator_row
from inferlab.step import Step
from inferlab.studies.profile.engine_timer import host_timer
from inferlab.studies.profile.measure_attention import family_scoring
from inferlab.studies.profile.repeated_step import RepeatedStep
from inferlab.studies.profile.sweep import Point, Prepared

CONTEXT = 16


class _EmptyNetwork(nn.Module):
    """It has attention planned, which a step does once, and runs none of it."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        shape, device = runner.shape, runner.device
        self._scorings = [family_scoring(shape, window, device) for window in {None, shape.window}]
        self._zeros = torch.zeros(1, shape.hidden_size, dtype=device.dtype, device=device.torch_device)

    def forward(self, tokens: Tensor, positions: Tensor, attention: StepAttention) -> Tensor:
        for scoring in self._scorings:
            attention.kernel(scoring)
        return self._zeros.expand(len(tokens), -1)

    def logits(self, hidden: Tensor) -> Tensor:
        return hidden[:, :2]


def _prepare(runner: Runner, sequences: int) -> Prepared:
    return Prepared(RepeatedStep(runner, Step(decodes=[CONTEXT] * sequences)), {})


def host_points(like: Runner, rank: ModelShape, tp: int, sizes: Sequence[int]) -> list[Point]:
    runner: Any = copy.copy(like)
    runner.shape = rank
    runner.network = _EmptyNetwork(runner)
    timer = host_timer(rank, like.device)
    return [
        Point(
            operator_row(tp, HOST, "step", "sequences", size) | {"backend": "python"},
            partial(_prepare, runner, size),
            store_bytes(rank, size, CONTEXT + 1, like.device),
            timer,
            runner.release,
        )
        for size in sizes
    ]
