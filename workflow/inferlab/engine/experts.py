"""Layers of experts: their grouped product, and seeded routing for a model with random weights."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from inferlab.architecture.routing import draw_routes
from inferlab.architecture.shape import ModelShape
from inferlab.hardware import capture
from inferlab.hardware.device import Device

ROUTES = 8191  # a prime, so that tokens and positions spread over all of them
TOKEN_STRIDE = 2531


@cache
def why_experts_wait(device: Device) -> str | None:
    """torch has one kernel for all experts only on some cards and precisions. Elsewhere the host loops over them."""
    x, weights = (
        torch.ones(size, dtype=device.dtype, device=device.torch_device) for size in ((16, 16), (2, 16, 16))
    )
    ends = torch.tensor([8, 16], dtype=torch.int32, device=device.torch_device)
    grouped_mm = getattr(torch.nn.functional, "grouped_mm", None)
    if grouped_mm is None or capture.waits_for_host(lambda: grouped_mm(x, weights.mT, offs=ends)):
        return f"torch has no single kernel for all experts in {device.precision} on this GPU"
    return None


def expert_blocks(network: nn.Module) -> list[Any]:
    """The modules that hold a router and its `experts`."""
    return [module for module in network.modules() if isinstance(getattr(module, "experts", None), nn.Module)]


class SeededExperts(nn.Module):
    """The router still runs, but its choice is replaced. With random weights it would be far too even, or collapse."""

    def __init__(self, timed: nn.Module, routes: Tensor) -> None:
        super().__init__()
        self.timed, self.routes = timed, routes
        self.keys = routes.new_zeros(1)
        """For each token of the step, its row of `routes`."""

    def forward(self, x: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        output: Tensor = self.timed(x, self.routes[self.keys], weights)
        return output


def route_keys(tokens: Tensor, positions: Tensor) -> Tensor:
    return (tokens * TOKEN_STRIDE + positions) % ROUTES


def seed_routing(network: nn.Module, shape: ModelShape, device: Device, seed: int = 0) -> None:
    """A token's experts follow from its id and position, as unevenly as a trained router deals them."""
    routes = torch.from_numpy(draw_routes(shape.experts, shape.experts_per_token or 1, ROUTES, seed))
    generator, layers = torch.Generator().manual_seed(seed), list[SeededExperts]()
    for block in expert_blocks(network):
        own = routes[torch.randperm(ROUTES, generator=generator)]
        block.experts = SeededExperts(block.experts, own.to(device.torch_device))
        layers.append(block.experts)

    def give_keys(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        keys = route_keys(*arguments[:2])
        for layer in layers:
            layer.keys = keys

    network.register_forward_pre_hook(give_keys)


def mean_experts_touched(network: nn.Module, tokens: Tensor, positions: Tensor) -> float | None:
    """In a layer, by a step of these tokens. None unless its routing is seeded."""
    keys = route_keys(tokens, positions)
    counts = [
        len(each.routes[keys].unique()) for each in network.modules() if isinstance(each, SeededExperts)
    ]
    return sum(counts) / len(counts) if counts else None
