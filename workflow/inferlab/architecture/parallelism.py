"""How one replica is spread over GPUs."""

from typing import NamedTuple


class Parallelism(NamedTuple):
    """As in vLLM, each data-parallel rank has its own attention and dense layers, and all share the experts."""

    tensor: int = 1
    data: int = 1
    expert: int = 1

    def gpus(self) -> int:
        return self.tensor * self.data

    def expert_slices(self) -> int:
        """The GPUs over which the width of one expert is divided."""
        return self.gpus() // self.expert
