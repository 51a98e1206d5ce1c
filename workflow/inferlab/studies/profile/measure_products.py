"""A layer's matrix products, each by itself, for comparing and exporting. Steps are priced from the whole layer."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from inferlab.architecture.config import shape_of
from inferlab.architecture.operators import MatMul, dense_operators
from inferlab.engine.linear import make_projection
from inferlab.engine.loading import random_weight
from inferlab.formats.timing_tables import PRODUCT_ROLES, operator_row
from inferlab.hardware.device import Device
from inferlab.studies.profile.copies import copies_of, in_turn
from inferlab.studies.profile.sweep import Point, Prepared, Sweep


def random_projection(inputs: int, outputs: int, config: Any, device: Device) -> nn.Module:
    weight = torch.empty(outputs, inputs, dtype=device.dtype, device=device.torch_device)
    return make_projection(random_weight(weight, config), None, device)


def _copies(product: MatMul, count: int, config: Any, device: Device) -> list[nn.Module]:
    return [random_projection(product.inputs, product.outputs, config, device) for _ in range(count)]


def _prepare(copies: Sequence[nn.Module] | None, inputs: int, tokens: int, device: Device) -> Prepared:
    if copies is None:
        raise MemoryError
    x = torch.randn(tokens, inputs, dtype=device.dtype, device=device.torch_device)
    return in_turn([partial(each.forward, x) for each in copies], {}, device)


def product_points(config: Any, tp: int, tokens: dict[int, int], device: Device, sweep: Sweep) -> list[Point]:
    """`tokens` has, for each size of step, the tokens that run in it."""
    uses = dense_operators(shape_of(config), tp)
    itemsize = device.dtype.itemsize
    points: list[Point] = []
    for name, role in PRODUCT_ROLES.items():
        if role not in uses or not isinstance(product := uses[role].operator, MatMul):
            continue
        count = copies_of(product.weights * itemsize, device)
        build = partial(_copies, product, count, config, device)
        copies = sweep.built(2 * count * product.weights * itemsize, build)
        points += [
            Point(
                operator_row(tp, name, "layer", "tokens", size)
                | {"backend": str(copies[0].kernel) if copies else "none"},
                partial(_prepare, copies, product.inputs, running, device),
                running * (product.inputs + count * product.outputs) * itemsize,
            )
            for size, running in tokens.items()
        ]
    return points
