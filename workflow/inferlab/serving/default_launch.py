"""A replica that is started with its engine's own limits."""

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import Sizing
from inferlab.serving.engines import Engine
from inferlab.serving.launch import Launch

BLOCK_SIZE = 16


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
    limits = engine.default_limits(gpu or Gpu("", memory_gib, 0, 0))  # they go by its memory
    return Launch(memory, None, sizing, parallelism, gpu, memory_gib, *limits)


def with_limits(launch: Launch, max_num_seqs: int | None, max_num_batched_tokens: int | None) -> Launch:
    """Unless it is stated, the number of sequences falls with the token budget, as in vLLM."""
    tokens = max_num_batched_tokens or launch.max_num_batched_tokens
    sequences = max_num_seqs or min(launch.max_num_seqs, tokens)
    return launch._replace(max_num_seqs=sequences, max_num_batched_tokens=tokens)
