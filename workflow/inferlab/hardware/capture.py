"""Recording work on a GPU as a graph, which replays its kernels with none of its Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Replay:
    graph: torch.cuda.CUDAGraph
    work: Callable[[], object]
    """It keeps alive the tensors that the graph reads."""

    def __call__(self) -> None:
        self.graph.replay()


def new_pool() -> Any:
    """Memory for graphs that never run at once."""
    return torch.cuda.graph_pool_handle()


def capture(work: Callable[[], object], pool: Any = None) -> Replay:
    # Libraries set themselves up on a first call, which must happen outside the capture.
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool):
        work()
    graph.replay()  # the first replay uploads the graph
    return Replay(graph, work)


def waits_for_host(work: Callable[[], object]) -> bool:
    """Asked beforehand, since a capture that fails can leave the device unusable."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        work()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False
