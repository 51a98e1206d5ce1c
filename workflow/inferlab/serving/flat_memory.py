"""The memory of an engine that does not profile itself at start-up."""

from inferlab.architecture.memory import GIB, Budget
from inferlab.serving.launch import Launch

UTILIZATION, RESERVED_GIB = 0.9, 1.0


def flat_budget(launch: Launch) -> Budget:
    stated = launch.memory
    reserved_gib = RESERVED_GIB if stated.reserved_gib is None else stated.reserved_gib
    return Budget(
        launch.memory_gib,
        stated.memory_utilization or UTILIZATION,
        launch.sizing.weight_bytes(launch.parallelism),
        {"reserved": reserved_gib * GIB},
    )
