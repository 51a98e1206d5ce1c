"""Turning the runtime settings into a device that is ready to measure on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from inferlab.errors import InputError
from inferlab.records.machine import cpu_name

if TYPE_CHECKING:
    from inferlab.settings import Runtime

GRAPHS_VARIABLE, SHARED_VARIABLE = "INFERLAB_CUDA_GRAPHS", "INFERLAB_SHARED_GPU"
GIB = 2**30
# Our own CUDA context and a desktop's display take less than the larger of these.
HARMLESS_BYTES, HARMLESS_SHARE = 2 * GIB, 0.1
FIRST_WITH_BFLOAT16 = (8, 0)


class NoRoomError(InputError):
    """Raised before anything is allocated."""


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    dtype: torch.dtype
    threads: int
    cpu_kernel: str
    uses_graphs: bool = True
    cpu_bytes: int | None = None
    """Of the memory that a CPU may use. By default, what the system has available."""

    @property
    def is_cuda(self) -> bool:
        return self.torch_device.type == "cuda"

    @property
    def has_gpu_kernels(self) -> bool:
        """Whether variable-length attention and graphs are worth a trial. Tests give a CPU stand-ins for both."""
        return self.is_cuda

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.torch_device) if self.is_cuda else cpu_name()

    def synchronize(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize(self.torch_device)

    def send(self, values: Sequence[int]) -> Tensor:
        """Without waiting for the work that the device has queued."""
        host = torch.tensor(values, dtype=torch.long, pin_memory=self.is_cuda)
        return host.to(self.torch_device, non_blocking=True)

    def free_bytes(self) -> int:
        if self.is_cuda:
            torch.cuda.empty_cache()
            return torch.cuda.mem_get_info(self.torch_device)[0]
        if self.cpu_bytes is not None:
            return self.cpu_bytes
        import psutil  # a bare GPU machine may lack it

        return int(psutil.virtual_memory().available)

    def memory_gib(self) -> float:
        """All that it has, in use or not."""
        if self.is_cuda:
            return round(torch.cuda.mem_get_info(self.torch_device)[1] / GIB, 2)
        import psutil

        return round(float(psutil.virtual_memory().total) / GIB, 2)

    def _held_by_others(self) -> str | None:
        if not self.is_cuda:
            return None
        free, total = torch.cuda.mem_get_info(self.torch_device)
        held = total - free - torch.cuda.memory_reserved(self.torch_device)
        if held <= max(HARMLESS_BYTES, HARMLESS_SHARE * total):
            return None
        return f"Other processes hold about {held / GIB:.1f} of the {total / GIB:.1f} GiB of {self.name}"

    def require_unshared(self) -> None:
        if (held := self._held_by_others()) and os.environ.get(SHARED_VARIABLE) != "1":
            raise InputError(
                f"{held}, and their work would disturb the measurements. Stop them (nvidia-smi lists them), or set "
                f"device to another GPU, such as cuda:1. If they are idle, {SHARED_VARIABLE}=1 measures anyway."
            )

    def require_room(self, needs_bytes: float, what: str) -> None:
        if needs_bytes > (free := self.free_bytes()):
            held = self._held_by_others()
            raise NoRoomError(
                f"{what} needs {needs_bytes / GIB:.1f} GiB, and {self.name} has {free / GIB:.1f} GiB free."
                + (f" {held}." if held else "")
            )

    def gpu_uuids(self) -> list[str]:
        return [f"GPU-{torch.cuda.get_device_properties(self.torch_device).uuid}"] if self.is_cuda else []

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.torch_device.type,
            "name": self.name,
            "dtype": self.precision,
            "threads": self.threads,
            "cpu_kernel": None if self.is_cuda else self.cpu_kernel,
            "cuda": torch.version.cuda if self.is_cuda else None,
        }


def find_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index, found = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= found:
        raise InputError(
            f"device is {name}, but torch {torch.__version__} finds {found} CUDA devices here. "
            "Set device to cpu or auto, or run where there is a GPU and a CUDA build of torch."
        )
    return torch.device("cuda", index)


def find_dtype(name: str, device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        capability = torch.cuda.get_device_capability(device)
        if name == "auto":
            return torch.bfloat16 if capability >= FIRST_WITH_BFLOAT16 else torch.float16
        if name == "bfloat16" and capability < FIRST_WITH_BFLOAT16:
            raise InputError(
                f"dtype is bfloat16, which {torch.cuda.get_device_name(device)} lacks: it has compute capability "
                f"{capability[0]}.{capability[1]}, and that takes 8.0. Set dtype to float16 or auto."
            )
    dtype: torch.dtype = torch.float32 if name == "auto" else getattr(torch, name)
    return dtype


def open_named_device(
    name: str, dtype: str = "auto", threads: int = 1, cpu_kernel: str = "auto", cpu_bytes: int | None = None
) -> Device:
    torch_device = find_device(name)
    torch_dtype = find_dtype(dtype, torch_device)
    torch.set_num_threads(threads)
    if torch_device.type == "cuda":
        torch.cuda.set_device(torch_device)
    uses_graphs = os.environ.get(GRAPHS_VARIABLE) != "0"
    return Device(torch_device, torch_dtype, threads, cpu_kernel, uses_graphs, cpu_bytes)


def open_device(runtime: "Runtime") -> Device:
    return open_named_device(runtime.device, runtime.dtype, runtime.threads, runtime.cpu_kernel)


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator raises a plain RuntimeError, and so does a library that finds no room for its workspace.
    phrases = ("allocate memory", "out of memory", "ALLOC_FAILED")
    is_named = isinstance(error, torch.OutOfMemoryError | MemoryError | NoRoomError)
    return is_named or any(phrase in str(error) for phrase in phrases)
