"""The device and the engine that operator timings were taken on."""

import re
from typing import NamedTuple, Self

from inferlab.architecture.gpus import Gpu, recognised_gpu
from inferlab.records.stamp import Stamp

OWN_ENGINE, OTHER_ENGINE = "inferlab", "vllm"
# As in A100-SXM4-40GB. A MIG slice's size follows its card's: H100 80GB HBM3 MIG 1g.10gb.
SIZE_IN_NAME = re.compile(r"(\d+) ?gb(?![a-z0-9/])", re.IGNORECASE)


class TimedDevice(NamedTuple):
    name: str | None = None
    recorded_gib: float | None = None
    """Its memory, as a profile read it or a user stated it."""
    engine: str = OTHER_ENGINE

    @classmethod
    def of(cls, stamp: Stamp) -> Self:
        """From the stamp of a profile's table, or of an imported one."""
        device: dict[str, str] = next(reversed(stamp["measured_on"]), {})
        memory_gib = stamp.get("device_memory_gib")
        if device.get("device") == "cpu":
            memory_gib = memory_gib or stamp["machine"]["memory_gib"]
        is_profile = device.get("device") in ("cpu", "cuda")
        return cls(
            device.get("name"), memory_gib, OWN_ENGINE if is_profile else stamp.get("engine", OTHER_ENGINE)
        )

    def gpu(self) -> Gpu | None:
        gpu = recognised_gpu(self.name or "")
        return gpu and gpu._replace(memory_gib=self.recorded_gib or gpu.memory_gib)

    def memory_gib(self) -> float | None:
        if gpu := self.gpu():
            return gpu.memory_gib
        sizes = SIZE_IN_NAME.findall(self.name or "")
        return self.recorded_gib or (float(sizes[-1]) if sizes else None)
