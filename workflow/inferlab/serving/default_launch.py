"""A replica that is started with its engine's own limits."""

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import Sizing
from inferlab.serving.engines import Engine
from inferlab.serving.launch import Launch


def default_launch(
    engine: Engine,
    memory: Memory,
    checkpoint: Sizing,
    parallelism: Parallelism,
    gpu: Gpu | None,
    memory_gib: float,
) -> Launch:
    sizing = memory.applied_to(checkpoint)
    sizing.require_split(parallelism)
    return Launch(memory, None, sizing, parallelism, gpu, memory_gib, *engine.default_limits(gpu))
