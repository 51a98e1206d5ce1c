"""Random contents for tensors that exist only to be timed."""

from functools import cache

import torch
from torch import Tensor

PERIOD = 1_000_003  # a prime, so that no two rows of any usual matrix are alike


@cache
def _block(scale: float, precision: torch.dtype, dtype: torch.dtype, device: torch.device) -> Tensor:
    noise = torch.randn(PERIOD, generator=torch.Generator().manual_seed(0)) * scale
    return noise.to(precision).to(device, dtype)


def fill_with_noise(tensor: Tensor, scale: float = 1, precision: torch.dtype = torch.float32) -> Tensor:
    """Repeat one block of normal noise, which is ten times quicker than drawing every value."""
    block, flat = _block(scale, precision, tensor.dtype, tensor.device), tensor.view(-1)
    whole = len(flat) // PERIOD * PERIOD
    flat[:whole].view(-1, PERIOD).copy_(block)
    flat[whole:].copy_(block[: len(flat) - whole])
    return tensor
