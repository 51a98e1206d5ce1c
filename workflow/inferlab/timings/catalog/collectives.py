"""An all-reduce between a replica's GPUs."""

from functools import cache

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.link import Link
from inferlab.architecture.operators import AllReduce
from inferlab.timings.catalog.curve import Array, Timed, extended
from inferlab.timings.catalog.files import grouped, kernel_table, medians
from inferlab.timings.catalog.products import TOKENS


@cache
def _timed_ms(gpu: Gpu, ranks: int) -> Array:
    """The sizes of messages, and their times."""
    sweeps = grouped(kernel_table(gpu, "custom_allreduce"), ["num_gpus"], ["message_size", "latency"])
    return medians(sweeps[ranks,])


@cache
def is_timed(gpu: Gpu, ranks: int) -> bool:
    return ranks in set(kernel_table(gpu, "custom_allreduce")["num_gpus"])


def all_reduce_ms(gpu: Gpu, operator: AllReduce, link: Link | None) -> Timed:
    """At each of `TOKENS`. It belongs to the box and not to the card, so a stated link overrides the table."""
    if link is None and is_timed(gpu, operator.ranks):
        return Timed(extended(TOKENS * operator.values, *_timed_ms(gpu, operator.ranks)))
    link = link or gpu.link(operator.ranks)
    times = np.array([link.all_reduce_ms(operator, int(tokens)) for tokens in TOKENS])
    return Timed(times, f"estimated for {link.describe()}")
