"""Turning the runtime settings into a device that is ready to measure on."""

from dataclasses import dataclass
from typing import Any

import psutil
import torch

from inferlab.errors import InputError
from inferlab.records.job import Job, describe_machine
from inferlab.settings import Runtime


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    dtype: torch.dtype
    threads: int
    cpu_kernel: str

    @property
    def is_cuda(self) -> bool:
        return self.torch_device.type == "cuda"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def synchronize(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize(self.torch_device)

    def free_bytes(self) -> int:
        if self.is_cuda:
            torch.cuda.empty_cache()
            return torch.cuda.mem_get_info(self.torch_device)[0]
        return int(psutil.virtual_memory().available)

    def gpu_uuids(self) -> list[str]:
        return [f"GPU-{torch.cuda.get_device_properties(self.torch_device).uuid}"] if self.is_cuda else []

    def describe(self) -> dict[str, Any]:
        name = torch.cuda.get_device_name(self.torch_device) if self.is_cuda else describe_machine()["cpu"]
        return {
            "device": self.torch_device.type,
            "name": name,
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


def open_device(runtime: Runtime) -> Device:
    torch_device = find_device(runtime.device)
    torch.set_num_threads(runtime.threads)
    dtype = torch.float32
    if torch_device.type == "cuda":
        torch.cuda.set_device(torch_device)
        dtype = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if runtime.dtype != "auto":
        dtype = getattr(torch, runtime.dtype)
    return Device(torch_device, dtype, runtime.threads, runtime.cpu_kernel)


def open_job_device(job: Job) -> Device:
    device = open_device(job.setting("runtime", Runtime))
    job.measures_on(device.describe())
    return device


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error)
