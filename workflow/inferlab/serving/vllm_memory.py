"""How vLLM divides a GPU's memory."""

from inferlab.serving.launch import Launch
from inferlab.serving.versions import Version


def cache_bytes(launch: Launch, version: Version) -> float:
    return launch.memory.cache_bytes(launch.sizing, launch.parallelism, launch.memory_gib)


def utilization(launch: Launch, version: Version) -> float:
    return launch.memory.memory_utilization
