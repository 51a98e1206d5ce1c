"""Matrix kernels for a CPU. Stock nn.Linear is slow for a few rows, which would ruin speculation.

The operators here are private to torch and absent from some builds. This is the only file that
touches them, and each is tried on a small matrix before it is trusted.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers.pytorch_utils import Conv1D

from inferlab.hardware.device import Device


class Projection(nn.Module):
    """x @ weight.T + bias."""

    kernel = "stock"

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias
        self.weight_bytes = weight.nbytes

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class OneDnnProjection(nn.Module):
    """Weights reordered once into oneDNN's layout."""

    kernel = "onednn"

    def __init__(self, weight: Tensor, bias: Tensor | None, threads: int = 2) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 8), bias
        # For one row on one thread the stock kernel is the faster one, at the price of a second copy.
        self.single_row_weight = weight if threads == 1 else None
        self.weight_bytes = weight.nbytes

    def forward(self, x: Tensor) -> Tensor:
        if self.single_row_weight is not None and x.numel() == x.shape[-1]:
            return linear(x, self.single_row_weight, self.bias)
        product: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")
        return product


class HalfStorageProjection(nn.Module):
    """FBGEMM's float32 product over weights stored in 16 bits, which halves the bytes a step reads.

    It is used only for weights that came from a 16-bit checkpoint, so nothing is quantised: scaled
    by a power of two, they are float16 values already.
    """

    kernel = "fbgemm"

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        scale = _half_scale(weight)
        self.scales_input = weight.shape[1] < weight.shape[0]  # the scale is undone on the narrower side
        scaled_bias = bias if bias is None or self.scales_input else bias * scale
        self.packed = torch.ops.quantized.linear_prepack_fp16((weight * scale).contiguous(), scaled_bias)
        self.unscale = torch.tensor(1 / scale)
        self.weight_bytes = weight.nbytes // 2
        self._product = torch.ops.quantized.linear_dynamic_fp16.default

    def forward(self, x: Tensor) -> Tensor:
        product: Tensor = self._product(x * self.unscale if self.scales_input else x, self.packed)
        return product if self.scales_input else product.mul_(self.unscale)


def _half_scale(weight: Tensor) -> float:
    """The power of two that puts the largest weight just under 2**15."""
    lowest, highest = torch.aminmax(weight)
    return float(2.0 ** (15 - math.frexp(max(-float(lowest), float(highest)))[1]))


def fits_half_storage(weight: Tensor) -> bool:
    """True when 16 bits lose nothing but what lies below 2**-39 of the largest weight."""
    scale = _half_scale(weight)
    for rows in weight.split(256):  # in pieces that stay in the cache
        scaled = rows * scale
        if not float((scaled.half().float() - scaled).abs().max()) <= 2.0**-25:
            return False
    return True


@cache
def works_here(kernel: Callable[[Tensor, Tensor | None], nn.Module]) -> bool:
    weight, x = torch.arange(64.0).view(8, 8), torch.ones(2, 8)
    try:
        return torch.equal(kernel(weight, None)(x), linear(x, weight))
    except (AttributeError, RuntimeError, NotImplementedError):
        return False


def make_projection(weight: Tensor, bias: Tensor | None, device: Device) -> nn.Module:
    weight, bias = weight.detach(), None if bias is None else bias.detach()
    if not device.is_cuda and weight.dtype == torch.float32 and device.cpu_kernel != "stock":
        if device.cpu_kernel == "auto" and works_here(HalfStorageProjection) and fits_half_storage(weight):
            return HalfStorageProjection(weight, bias)
        if works_here(OneDnnProjection):
            return OneDnnProjection(weight, bias, device.threads)
    return Projection(weight, bias)


def join_projections(parts: list[nn.Linear], device: Device) -> nn.Module:
    """Several projections of one input as a single wider one."""
    bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts])
    return make_projection(torch.cat([part.weight for part in parts]), bias, device)


def replace_projections(module: nn.Module, device: Device) -> None:
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if type(child) is nn.Linear:
            setattr(module, name, make_projection(child.weight, child.bias, device))
        elif type(child) is Conv1D:
            setattr(module, name, make_projection(child.weight.T, child.bias, device))
        else:
            replace_projections(child, device)
