"""How vLLM divides a GPU's memory: `determine_available_memory` in `v1/worker/gpu_worker.py`.

From 0.24 some families run on its V2 runner, which takes the graphs and part of the sampler from outside the share
in use. They still take that memory, and no log of that runner was at hand, so every model is counted as on V1.
"""

from inferlab.architecture.memory import GIB, Budget
from inferlab.serving.launch import Launch
from inferlab.serving.overheads import LARGER_GRAPHS, Stepping
from inferlab.serving.versions import Version
from inferlab.serving.vllm_activations import activation_bytes, forward_bytes
from inferlab.serving.vllm_weights import loaded_bytes

# One release began to count the graphs, and raised the default share to make up for them.
GRAPHS_COUNTED_FROM, UTILIZATION, EARLIER_UTILIZATION = (0, 20), 0.92, 0.9

# What the driver holds for the kernels that were loaded, and for the buffers of NCCL and the fused all-reduces.
KERNELS_GIB, COLLECTIVES_GIB = 0.25, 1.85
# In 0.9.0 and before, the CUDA context was counted too, and not only what was allocated after it.
CONTEXT_GIB, CONTEXT_LEFT_OUT_FROM = 0.5, (0, 10)

# Graphs are captured at each of these sizes up to the largest.
GRAPH_TOKENS = (1, 2, 4, *range(8, 256, 8), *range(256, 1025, 16))
# The driver's record of one layer's kernels at one size, in the piecewise graphs and the full one together.
GRAPH_LAYER_BYTES = 0.38 * 2**20
# Their shared pool, in forward passes of the largest size. An expert kernel is built anew for ranges of sizes.
POOL_PASSES, EXPERT_KERNELS_GIB = 4, 0.6


def utilization(launch: Launch, version: Version) -> float:
    default = UTILIZATION if version >= GRAPHS_COUNTED_FROM else EARLIER_UTILIZATION
    return launch.memory.memory_utilization or default


def non_torch_bytes(launch: Launch, version: Version) -> float:
    """Data-parallel ranks exchange nothing unless they share experts."""
    ranks = launch.parallelism.gpus() if launch.sizing.experts() else launch.parallelism.tensor
    gib = KERNELS_GIB + COLLECTIVES_GIB * (ranks > 1) + CONTEXT_GIB * (version < CONTEXT_LEFT_OUT_FROM)
    return gib * GIB


def graph_bytes(launch: Launch) -> float:
    stepping = Stepping.of(None, launch.max_num_seqs, launch.drafting.k if launch.drafting else 0)
    largest = LARGER_GRAPHS.get(launch.shape.family if launch.shape else "", stepping.graph_tokens)
    sizes = [size for size in GRAPH_TOKENS if size <= min(largest, launch.max_num_batched_tokens)]
    return (
        len(sizes) * len(launch.sizing.layers) * GRAPH_LAYER_BYTES
        + POOL_PASSES * forward_bytes(launch, sizes[-1])
        + EXPERT_KERNELS_GIB * GIB * bool(launch.sizing.experts())
    )


def budget(launch: Launch, version: Version) -> Budget:
    others = {
        "activation": activation_bytes(launch, version),
        "non_torch": non_torch_bytes(launch, version),
        "cuda_graph": graph_bytes(launch) if version >= GRAPHS_COUNTED_FROM else 0,
    }
    if launch.memory.reserved_gib is not None:
        others = {"reserved": launch.memory.reserved_gib * GIB}
    return Budget(launch.memory_gib, utilization(launch, version), loaded_bytes(launch), others)
