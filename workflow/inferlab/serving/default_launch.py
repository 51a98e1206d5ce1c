"""A replica that is started with its engine's own limits."""

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import Sizing
from inferlab.serving.engine import Engine
from inferlab.serving.launch import Launch, stated_limits

BLOCK_SIZE = 16


def default_launch(
    engine: Engine,
    memory: Memory,
    checkpoint: Sizing,
    parallelism: Parallelism,
    gpu: Gpu | None,
    memory_gib: float,
    max_num_seqs: int | None = None,
    max_num_batched_tokens: int | None = None,
) -> Launch:
    sizing = memory.applied_to(checkpoint)
    sizing.require_split(parallelism)
    ranks = parallelism.data if sizing.experts() else 1
    defaults = engine.default_limits(gpu or Gpu("", memory_gib, 0, 0), ranks)  # they go by its memory
    limits = stated_limits(max_num_seqs, max_num_batched_tokens, defaults)
    return Launch(memory, None, sizing, parallelism, gpu, memory_gib, *limits)
