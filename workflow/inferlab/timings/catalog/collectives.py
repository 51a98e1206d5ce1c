"""An all-reduce between a replica's GPUs."""

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.link import Link
from inferlab.architecture.operators import AllReduce
from inferlab.timings.catalog.curve import Timed, extended
from inferlab.timings.catalog.files import kernel_table
from inferlab.timings.catalog.products import TOKENS


def is_timed(gpu: Gpu, ranks: int) -> bool:
    return ranks in set(kernel_table(gpu, "custom_allreduce")["num_gpus"])


def all_reduce_ms(gpu: Gpu, operator: AllReduce, link: Link | None) -> Timed:
    """At each of `TOKENS`. It belongs to the box and not to the card, so a stated link overrides the table."""
    if link is None and is_timed(gpu, operator.ranks):
        table = kernel_table(gpu, "custom_allreduce")
        rows = table[(table["num_gpus"] == operator.ranks) & (table["backend"] == "vllm_graph")]
        times = rows.groupby("message_size")["latency"].median()
        return Timed(extended(TOKENS * operator.values, times.index, times))
    link = link or gpu.link(operator.ranks)
    times = np.array([link.all_reduce_ms(operator, int(tokens)) for tokens in TOKENS])
    return Timed(times, f"worked out for {link.describe()}")
