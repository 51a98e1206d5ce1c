from typing import NamedTuple

from inferlab.serving.versions import Version

ASYNCHRONOUS_FROM = (0, 14)


class Overheads(NamedTuple):
    layer_us: float = 12.8
    sample_us: float = 8
    large_step_pct: float = 3
    step_us: float = 500
    sequence_us: float = 9
    admission_us: float = 250
    launch_us: float = 75
    request_ms: float = 5
    prompt_token_us: float = 3
    output_token_us: float = 40
    async_scheduling: bool = True
    has_full_graphs: bool = True
    most_graph_tokens: int = 512


def vllm_overheads(version: Version) -> Overheads:
    return Overheads(async_scheduling=version >= ASYNCHRONOUS_FROM, has_full_graphs=version >= (0, 11))
