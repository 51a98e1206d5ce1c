"""A layer's experts, by the tokens of a step and the experts that they touch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from inferlab.architecture.routing import draw_routes
from inferlab.engine.experts import expert_blocks
from inferlab.engine.runner import Runner, kernel_names
from inferlab.formats.timing_tables import EXPERTS, operator_row
from inferlab.studies.profile.sweep import Point, Prepared


class _NoExperts(nn.Module):
    def forward(self, x: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        return x


@contextmanager
def without_experts(runner: Runner) -> Iterator[list[nn.Module]]:
    """Yields them, while the layers run all else, their routers too."""
    seeded = [block.experts for block in expert_blocks(runner.network)]
    experts = [each.timed for each in seeded]
    for each in seeded:
        each.timed = _NoExperts()
    try:
        yield experts
    finally:
        for each, own in zip(seeded, experts, strict=True):
            each.timed = own


def routings(experts: int, per_token: int, tokens: int) -> list[NDArray[np.int64]]:
    """Realistic routes, then even ones over half as many experts and over as many as the tokens can reach."""
    realistic = draw_routes(experts, per_token, tokens, seed=tokens)
    touched = len(np.unique(realistic))
    others = {max(per_token, touched // 2), min(experts, tokens * per_token)} - {touched}
    dealt = np.arange(tokens * per_token).reshape(tokens, per_token)
    return [realistic, *(dealt % count for count in sorted(others))]


def _prepare(runner: Runner, experts: Sequence[nn.Module], routes: NDArray[np.int64]) -> Prepared:
    chosen = torch.from_numpy(routes).to(runner.device.torch_device)
    x = runner.embedding.new_empty(len(routes), runner.shape.hidden_size).normal_()
    weights = x.new_full(routes.shape, 1 / routes.shape[1])
    # Where only some layers have experts, this is their share of every layer.
    return Prepared(lambda: [each(x, chosen, weights) for each in experts], {}, len(runner.network.layers))


def expert_points(
    runner: Runner, experts: Sequence[nn.Module], tp: int, tokens: dict[int, int]
) -> list[Point]:
    """`tokens` has, for each size of step, the tokens that run in it."""
    shape, per_token = runner.shape, runner.shape.experts_per_token or 1
    token_bytes = 4 * (per_token * shape.hidden_size + shape.mlp_width) * runner.device.dtype.itemsize
    points = []
    for size, running in tokens.items():
        for routes in routings(shape.experts, per_token, size):
            columns = {"backend": kernel_names(runner.network), "experts_touched": len(np.unique(routes))}
            # A graph's fillers are all alike.
            filled = np.pad(routes, ((0, running - size), (0, 0)), mode="edge")
            prepare = partial(_prepare, runner, experts, filled)
            points.append(
                Point(
                    operator_row(tp, EXPERTS, "layer", "tokens", size) | columns,
                    prepare,
                    running * token_bytes,
                )
            )
    return points
