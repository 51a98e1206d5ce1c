"""One replica as it is started."""

from typing import NamedTuple

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing


class Drafting(NamedTuple):
    method: str
    k: int
    draft: str | None

    def is_head(self) -> bool:
        """EAGLE's or the checkpoint's own, which reads the target's hidden states."""
        return self.method not in ("draft", "ngram")


class Launch(NamedTuple):
    """All that an engine's use of memory depends on."""

    memory: Memory
    shape: ModelShape | None
    sizing: Sizing
    parallelism: Parallelism
    gpu: Gpu | None
    memory_gib: float
    max_num_seqs: int
    max_num_batched_tokens: int
    drafting: Drafting | None = None

    def nodes(self) -> int:
        return -(-self.parallelism.gpus() // self.gpu.node_gpus) if self.gpu else 1


def stated_limits(
    max_num_seqs: int | None, max_num_batched_tokens: int | None, defaults: tuple[int, int]
) -> tuple[int, int]:
    """Unless it is stated, the number of sequences falls with the token budget, as in vLLM."""
    default_sequences, default_tokens = defaults
    tokens = max_num_batched_tokens or default_tokens
    return max_num_seqs or min(default_sequences, tokens), tokens
