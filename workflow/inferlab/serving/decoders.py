"""The running requests that only decode, counted together.

Until one of them ends or finds no block, the scheduler would give each a token in every step. Asking it that
for each request and step would be most of a replay, so they are taken out of its hands meanwhile.
"""

from collections import defaultdict
from typing import Generic

from inferlab.serving.blocks import BlockPool
from inferlab.serving.scheduler import R


class Decoders(Generic[R]):
    def __init__(self, pool: BlockPool) -> None:
        self._pool = pool
        self._steps = 0
        self._offsets: dict[R, int] = {}
        """Each one's computed tokens less `_steps`, the oldest request first."""
        self._at_block_end = defaultdict[int, int](int)
        """How many need a new block, by `_steps` modulo the block size."""
        self._ending = defaultdict[int, list[R]](list)

    def __len__(self) -> int:
        return len(self._offsets)

    def add(self, request: R) -> None:
        self._offsets[request] = offset = request.computed - self._steps
        self._at_block_end[-offset % self._pool.block_size] += 1
        self._ending[self._steps + request.max_new_tokens - request.generated].append(request)

    def contexts(self) -> list[int]:
        steps = self._steps
        return [offset + steps for offset in self._offsets.values()]

    def take_blocks(self) -> bool:
        """Those of the next step, if there are enough."""
        needed = self._at_block_end[self._steps % self._pool.block_size]
        if needed > self._pool.free:
            return False
        self._pool.free -= needed
        return True

    def complete_step(self) -> list[R]:
        """Return the requests that it ended."""
        self._steps += 1
        if self._steps not in self._ending:
            return []
        return [self._hand_back(request) for request in self._ending.pop(self._steps)]

    def hand_back_newest(self) -> R:
        request = self._hand_back(next(reversed(self._offsets)))
        self._ending[self._steps + request.max_new_tokens - request.generated].remove(request)
        return request

    def _hand_back(self, request: R) -> R:
        offset = self._offsets.pop(request)
        self._at_block_end[-offset % self._pool.block_size] -= 1
        request.computed = offset + self._steps
        request.length = request.computed + 1
        request.blocks = self._pool.blocks_for(request.computed)
        return request
