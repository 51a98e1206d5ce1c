"""Timing an operator as a step meets it: with its weights or keys in memory, not in a cache."""

from collections.abc import Sequence
from itertools import cycle

from inferlab.hardware.device import Device
from inferlab.hardware.timers import CPU_CACHE_BYTES, Work, flush_cpu_cache
from inferlab.records.tables import Row
from inferlab.studies.profile.sweep import Prepared

# A GPU reads this much in about a tenth of a millisecond, beside which the launch of its graph is small.
GPU_BYTES = 2**28
MOST_COPIES = 7  # on a CPU: a check, the warm-up and a usual visit's samples


def copies_of(operand_bytes: int, device: Device) -> int:
    return min(MOST_COPIES, -(-(GPU_BYTES if device.is_cuda else CPU_CACHE_BYTES) // operand_bytes))


def in_turn(
    copies: Sequence[Work], columns: Row, device: Device, step_bytes: int = CPU_CACHE_BYTES
) -> Prepared:
    """A GPU runs them all in a sample, one behind the other as layers are. A CPU runs the next one,
    after reading as much as a step does: the operands of a tiny model do stay in its cache."""
    if device.is_cuda:
        return Prepared(lambda: [work() for work in copies], columns, len(copies))
    flush_cpu_cache(step_bytes)
    turns = cycle(copies)
    return Prepared(lambda: next(turns)(), columns)
