"""The GPUs that are known by name. docs/gpus.md says where each figure is from."""

from typing import Any, Literal, NamedTuple

from inferlab.architecture.gpu_names import card_taken, cards_named, why_not_listed
from inferlab.architecture.link import Link
from inferlab.architecture.precision import family_of
from inferlab.errors import InputError
from inferlab.settings import Positive, Settings

# The catalog's all-reduces over NVLink reach about this share of its bandwidth, and take 5 to 8 µs at least.
NVLINK_SHARE, NVLINK_HOP_US = 0.7, 1.0
BETWEEN_NODES = Link(bandwidth_gb_per_s=35, latency_us=10)  # of a 400 Gb/s port for each GPU
# Between nodes, as the catalog lists them. The last two are of NVLink, within a rack.
USUAL_NETWORK_GB_PER_S = 50
NETWORKS_GB_PER_S = {"a100": 25, "l4": 25, "b200": 100, "b300": 100, "gb200": 900, "gb300": 900}
HOPPER = 90  # its compute capability


class Gpu(NamedTuple):
    name: str
    memory_gib: float
    """As CUDA reports it, which is less than the nameplate."""
    bandwidth_gb_per_s: float
    tflop_per_s: float
    """Dense, at 16 bits."""
    fp8_tflop_per_s: float | None = None
    fp4_tflop_per_s: float | None = None
    nvlink_gb_per_s: float | None = None
    """In one direction. For AMD's GPUs, of Infinity Fabric."""
    linked_gpus: int = 8
    has_timings: bool = True
    node_gpus: int = 8
    capability: int | None = None
    """CUDA's compute capability, as 90 for 9.0. None for AMD's GPUs and for one that a user describes."""
    power_w: float | None = None
    peaks: Literal["published", "unchecked", "stated"] = "published"
    is_meshed: bool = False
    """Each pair of GPUs has a link of its own and no switch, so a smaller group has less of the bandwidth."""
    kernels: str = "vllm"
    """The engine whose timed kernels stand for it."""

    def link_between_replicas(self) -> Link:
        """Of each GPU, in one direction."""
        bandwidth = NETWORKS_GB_PER_S.get(self.name.partition("_")[0], USUAL_NETWORK_GB_PER_S)
        return Link(bandwidth_gb_per_s=bandwidth, latency_us=BETWEEN_NODES.latency_us)

    def origin_of_peaks(self) -> str:
        if self.peaks == "unchecked":
            return "published peaks, not all of which could be checked against a source"
        return f"{self.peaks} peaks"

    def link(self, gpus: int) -> Link:
        """Without NVLink the link is the box's, not the card's, so it is the cautious default."""
        if self.nvlink_gb_per_s is None:
            return Link()
        if gpus > self.linked_gpus:
            return BETWEEN_NODES
        share = NVLINK_SHARE * (max(1, gpus - 1) / (self.linked_gpus - 1) if self.is_meshed else 1)
        return Link(bandwidth_gb_per_s=round(share * self.nvlink_gb_per_s), latency_us=NVLINK_HOP_US)

    def peak_tflop_per_s(self, precision: str) -> float | None:
        """None where it lacks the precision. Integers and MXFP4 are widened to 16 bits for the product."""
        own = {"fp8": self.fp8_tflop_per_s, "nvfp4": self.fp4_tflop_per_s}
        return own.get(family_of(precision), self.tflop_per_s)


_TIMED = (
    Gpu("a100_sxm", 79.15, 2039, 312, nvlink_gb_per_s=300, capability=80, power_w=400),
    Gpu("l40s", 44.39, 864, 362, 733, capability=89, power_w=350),
    Gpu("rtx_pro_6000_server", 94.97, 1792, 468, 936, 1871, capability=120, power_w=600),
    Gpu("h100_sxm", 79.19, 3350, 989, 1978, nvlink_gb_per_s=450, capability=90, power_w=700),
    Gpu("h200_sxm", 139.8, 4800, 989, 1978, nvlink_gb_per_s=450, capability=90, power_w=700),
    Gpu("b200_sxm", 178.35, 7700, 2250, 4500, 9000, nvlink_gb_per_s=900, capability=100, power_w=1000),
    Gpu("b300_sxm", 267.69, 7750, 2250, 4500, 14000, nvlink_gb_per_s=900, capability=103, power_w=1100),
    Gpu(
        "gb200",
        184.0,
        8000,
        2500,
        5000,
        10000,
        900,
        linked_gpus=72,
        node_gpus=4,
        capability=100,
        power_w=1200,
    ),
    Gpu(
        "gb300",
        276.5,
        8000,
        2500,
        5000,
        15000,
        900,
        linked_gpus=72,
        node_gpus=4,
        capability=103,
        power_w=1400,
    ),
)
_NOT_TIMED = (
    Gpu("l4", 21.95, 300, 121, 242, capability=89, power_w=72),
    Gpu("a10g", 21.98, 600, 70, capability=86, peaks="unchecked", power_w=300),
    Gpu("rtx_4090", 23.52, 1008, 165, 330, capability=89, peaks="unchecked", power_w=450),
    Gpu("rtx_5090", 31.36, 1792, 209.5, 419, 1676, capability=120, peaks="unchecked", power_w=575),
    Gpu(
        "a100_sxm_40gb", 39.39, 1555, 312, nvlink_gb_per_s=300, capability=80, peaks="unchecked", power_w=400
    ),
    Gpu("a100_pcie", 79.15, 1935, 312, capability=80, power_w=300),
    Gpu("a100_pcie_40gb", 39.39, 1555, 312, capability=80, peaks="unchecked", power_w=250),
    Gpu("h100_pcie", 79.19, 2000, 756, 1513, capability=90, power_w=350),
    Gpu("h100_nvl", 93.0, 3900, 835, 1671, capability=90, peaks="unchecked", power_w=400),
    Gpu("h800", 79.19, 3350, 989, 1978, nvlink_gb_per_s=200, capability=90, peaks="unchecked", power_w=700),
    Gpu("h20", 95.0, 4000, 148, 296, nvlink_gb_per_s=450, capability=90, peaks="unchecked", power_w=400),
    Gpu("gh200", 94.5, 4000, 989, 1978, node_gpus=1, capability=90, peaks="unchecked", power_w=700),
    Gpu("mi300x", 191.98, 5300, 1307, 2615, nvlink_gb_per_s=448, is_meshed=True, power_w=750),
)
GPUS = {gpu.name: gpu for gpu in (*_TIMED, *(each._replace(has_timings=False) for each in _NOT_TIMED))}
TIMED_GPUS = {gpu.name: gpu for gpu in _TIMED}


def recognised_gpu(name: str) -> Gpu | None:
    return next((GPUS[card] for card in cards_named(name)), None)


def listed_gpu(name: str) -> Gpu:
    if gpu := recognised_gpu(name):
        return gpu
    raise InputError(
        f"{why_not_listed(name)} Another can be described by device_memory_gib, peak_bandwidth_gb_per_s and "
        "peak_tflop_per_s."
    )


class GpuFigures(Settings):
    """The specifications of a GPU. Memory, bandwidth and 16-bit throughput together describe one that docs/gpus.md
    does not list. For a listed GPU each is by default as listed there, and the catalog refuses other peaks for one
    whose kernels it has timed. Imported kernel timings are refused if they are more than 1.5 times as fast as a
    stated bandwidth or 16-bit peak."""

    device_memory_gib: Positive | None = None
    """The memory that CUDA reports, which is less than the nameplate."""
    peak_bandwidth_gb_per_s: Positive | None = None
    """The peak memory bandwidth."""
    peak_tflop_per_s: Positive | None = None
    """The peak dense throughput in 16 bits."""
    peak_fp8_tflop_per_s: Positive | None = None
    """The peak dense throughput in FP8. Without it, an unlisted GPU has no FP8 cores."""
    peak_fp4_tflop_per_s: Positive | None = None
    """The peak dense throughput in FP4. Without it, an unlisted GPU has no FP4 cores."""

    def _stated_peaks(self) -> dict[str, Any]:
        peaks = {name: getattr(self, name) for name in GpuFigures.model_fields if name.startswith("peak_")}
        return {name.removeprefix("peak_"): peak for name, peak in peaks.items() if peak}

    def _describes(self, name: str) -> bool:
        """A GPU that is described in full keeps its name, unless that is the catalog's own for a timed one."""
        is_whole = self.device_memory_gib and self.peak_bandwidth_gb_per_s and self.peak_tflop_per_s
        return bool(is_whole) and name not in TIMED_GPUS

    def gpu_named(self, name: str) -> Gpu:
        """Stated figures replace those of a listed GPU, except for the peaks of one whose kernels were timed."""
        if self._describes(name):
            gpu = (recognised_gpu(name) or Gpu(name, 0, 0, 0))._replace(name=name, has_timings=False)
        else:
            gpu = listed_gpu(name)
        if not gpu.has_timings and (peaks := self._stated_peaks()):
            gpu = gpu._replace(**peaks, peaks="stated")
        return gpu._replace(memory_gib=self.device_memory_gib or gpu.memory_gib)

    def card_taken(self, name: str) -> str | None:
        return None if self._describes(name) else card_taken(name)

    def priced_gpu(self, name: str) -> Gpu:
        """For the catalog, where a listed GPU's kernels were timed and stated peaks could change nothing."""
        gpu = self.gpu_named(name)
        if gpu.has_timings and self._stated_peaks():
            raise InputError(
                f"{gpu.name} has kernel timings in the catalog, so its peaks cannot be stated. Leave them out, or "
                "describe it under another name."
            )
        return gpu
