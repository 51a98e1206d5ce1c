"""The GPUs that are known by name. Their figures are those of the catalog's `systems/GPU.yaml`."""

import re
from typing import NamedTuple

from inferlab.architecture.link import Link
from inferlab.architecture.precision import family_of
from inferlab.errors import InputError
from inferlab.settings import Positive, Settings

# The catalog's all-reduces over NVLink reach about this share of its bandwidth, and take 5 to 8 µs at least.
NVLINK_SHARE, NVLINK_HOP_US = 0.7, 1.0
BETWEEN_NODES = Link(bandwidth_gb_per_s=35, latency_us=10)  # of a 400 Gb/s port for each GPU


class Gpu(NamedTuple):
    name: str
    memory_gib: float
    bandwidth_gb_per_s: float
    tflop_per_s: float
    """Dense, at 16 bits."""
    fp8_tflop_per_s: float | None = None
    fp4_tflop_per_s: float | None = None
    nvlink_gb_per_s: float | None = None
    """In one direction."""
    linked_gpus: int = 8
    has_timings: bool = True
    node_gpus: int = 8

    def origin_of_peaks(self) -> str:
        return "stated peaks"

    def link(self, gpus: int) -> Link:
        """Without NVLink the link is the box's, not the card's, so it is the cautious default."""
        if self.nvlink_gb_per_s is None:
            return Link()
        if gpus > self.linked_gpus:
            return BETWEEN_NODES
        return Link(bandwidth_gb_per_s=round(NVLINK_SHARE * self.nvlink_gb_per_s), latency_us=NVLINK_HOP_US)

    def peak_tflop_per_s(self, precision: str) -> float | None:
        """None where it lacks the precision. Integers and MXFP4 are widened to 16 bits for the product."""
        own = {"fp8": self.fp8_tflop_per_s, "nvfp4": self.fp4_tflop_per_s}
        return own.get(family_of(precision), self.tflop_per_s)


GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu("a100_sxm", 80, 2039, 312, nvlink_gb_per_s=300),
        Gpu("l40s", 44.99, 864, 362, 733),
        Gpu("rtx_pro_6000_server", 95.59, 1792, 468, 936, 1871),
        Gpu("h100_sxm", 80, 3350, 989, 1978, nvlink_gb_per_s=450),
        Gpu("h200_sxm", 141, 4800, 989, 1978, nvlink_gb_per_s=450),
        Gpu("b200_sxm", 180, 7700, 2250, 4500, 9000, nvlink_gb_per_s=900),
        Gpu("b300_sxm", 268.59, 7750, 2250, 4500, 14000, nvlink_gb_per_s=900),
        Gpu("gb200", 185.03, 8000, 2500, 5000, 10000, nvlink_gb_per_s=900, linked_gpus=72, node_gpus=4),
        Gpu("gb300", 277.55, 8000, 2500, 5000, 15000, nvlink_gb_per_s=900, linked_gpus=72, node_gpus=4),
    )
}
# As drivers name them. A PCIe or NVL card, one of another size and a MIG slice are other devices.
DRIVER_NAMES = {
    "a100_sxm": r"a100.sxm4?.80gb",
    "l40s": r"l40s",
    "rtx_pro_6000_server": r"rtx pro 6000 blackwell server edition",
    "h100_sxm": r"h100.(80gb hbm3|sxm5?(.80gb)?)",
    "h200_sxm": r"h200(.sxm5?)?",
    "b200_sxm": r"b200",
    "b300_sxm": r"b300( sxm6( \w+)?)?",
    "gb200": r"gb200",
    "gb300": r"gb300",
}


def recognised_gpu(device_name: str) -> Gpu | None:
    name = device_name.lower().strip().removeprefix("nvidia ")
    found = (GPUS[each] for each, pattern in DRIVER_NAMES.items() if re.fullmatch(pattern, name))
    return GPUS.get(name) or next(found, None)


def listed_gpu(name: str) -> Gpu:
    if gpu := recognised_gpu(name):
        return gpu
    raise InputError(
        f"The GPU {name[:64]} is not known. The known ones are {', '.join(GPUS)}. Another can be described by "
        "device_memory_gib, peak_bandwidth_gb_per_s and peak_tflop_per_s."
    )


class GpuFigures(Settings):
    device_memory_gib: Positive | None = None
    """With the next two, it describes a GPU that is not listed. It overrides a listed one's memory."""
    peak_bandwidth_gb_per_s: Positive | None = None
    """The device's limits. The audit of imported timings reports the share reached, and refuses timings well
    beyond them."""
    peak_tflop_per_s: Positive | None = None
    peak_fp8_tflop_per_s: Positive | None = None
    peak_fp4_tflop_per_s: Positive | None = None
    """Left out, a GPU that is not listed lacks that precision."""

    def gpu_named(self, name: str) -> Gpu:
        memory, bandwidth, peak = self.device_memory_gib, self.peak_bandwidth_gb_per_s, self.peak_tflop_per_s
        if memory and bandwidth and peak and not recognised_gpu(name):
            lower = self.peak_fp8_tflop_per_s, self.peak_fp4_tflop_per_s
            return Gpu(name, memory, bandwidth, peak, *lower, has_timings=False)
        gpu = listed_gpu(name)
        return gpu._replace(memory_gib=memory or gpu.memory_gib)

    def priced_gpu(self, name: str) -> Gpu:
        """For the catalog, where a listed GPU's kernels were timed and stated peaks could change nothing."""
        gpu = self.gpu_named(name)
        if gpu.has_timings and any(getattr(self, each) for each in GpuFigures.model_fields if "peak" in each):
            raise InputError(
                f"{gpu.name} is priced from its timed kernels, so its peaks cannot be stated. Leave them out, or "
                "describe it under another name."
            )
        return gpu
