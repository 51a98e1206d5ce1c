"""Stand-ins for the two things that only a GPU has, so that a CPU runs the rest of the GPU's path.

The attention kernel follows FlashAttention 2.8's `mha_varlen_fwd`, with its checks. A graph is the list of
operators that ran while it was captured: a replay runs no Python of the engine, and sees no new tensor.
"""

import dataclasses
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from inferlab.engine import attention, experts
from inferlab.hardware import capture
from inferlab.hardware.device import Device

WAIT_FOR_THE_HOST = ("_local_scalar_dense", "nonzero", "lift_fresh", "equal", "is_nonzero", "item", "unique")


class EmulatedGpu(Device):
    has_gpu_kernels = True


class Call(NamedTuple):
    keys_read: int
    splits_keys: bool


@dataclasses.dataclass
class Log:
    calls: list = dataclasses.field(default_factory=list)
    captures: int = 0
    replays: int = 0


def flash(log, q, k, v, cu_q, cu_k, max_q, max_k, dropout, is_causal, debug, *, scale, seqused_k, **options):
    left, right = options["window_size_left"], options["window_size_right"]
    for indices in (cu_q, cu_k, seqused_k):
        assert indices.dtype == torch.int32 and indices.is_contiguous()
    assert len(cu_q) == len(cu_k) == len(seqused_k) + 1 and cu_q[-1] == len(q) and cu_k[-1] <= len(k)
    assert q.stride(-1) == k.stride(-1) == v.stride(-1) == 1 and q.shape[1] % k.shape[1] == 0
    assert cu_q.diff().max() <= max_q and seqused_k.max() <= max_k
    if is_causal and max_q > 1:
        right = 0
    splits_keys = max_q == 1 and q.shape[1] > k.shape[1] and left < 0 and right < 0
    log.calls.append(Call(int(seqused_k.sum()), splits_keys))
    output = torch.full(q.shape, torch.nan, dtype=q.dtype)
    for first, last, start, count in zip(
        *(each.tolist() for each in (cu_q, cu_q[1:], cu_k, seqused_k)), strict=False
    ):
        keys, values = (
            each[start : start + count].repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v)
        )
        scores = torch.einsum("qhd,khd->hqk", q[first:last].double(), keys.double()) * scale
        ahead = torch.arange(count) - (torch.arange(last - first) + count - (last - first))[:, None]
        hidden = ((ahead > right) & (right >= 0)) | ((-ahead > left) & (left >= 0))
        weights = scores.masked_fill(hidden, -torch.inf).softmax(-1)
        output[first:last] = torch.einsum("hqk,khd->qhd", weights, values.double())
    return output, *(torch.zeros(1) for _ in range(4))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket.__name__ in WAIT_FOR_THE_HOST:
            raise RuntimeError(f"{operator} cannot be captured")
        result = operator(*args, **(kwargs or {}))
        self.operations.append((operator, args, kwargs or {}, result))
        return result


def record(log, work, pool=None):
    work()
    with Recorder() as recorder:
        work()
    log.captures += 1

    def replay():
        log.replays += 1
        for operator, args, kwargs, result in recorder.operations:
            fresh = operator(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    return replay


@contextmanager
def emulated_gpu(monkeypatch, kernel=flash):
    """Yields the device, and a log of what it ran."""
    log = Log()
    monkeypatch.setattr(capture, "capture", lambda work, pool=None: record(log, work))
    monkeypatch.setattr(capture, "new_pool", lambda: None)
    monkeypatch.setattr(capture, "waits_for_host", lambda work: False)
    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", lambda *args, **options: kernel(log, *args, **options), "CPU")
    try:
        yield EmulatedGpu(torch.device("cpu"), torch.float32, 1, "stock"), log
    finally:
        library._destroy()
        attention._why_trial_fails.cache_clear()
        experts.why_experts_wait.cache_clear()
