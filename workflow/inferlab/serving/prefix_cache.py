"""vLLM's prefix cache, as its block pool has it in 0.19.

A full block is cached as soon as it is allocated, so requests in one step share it. Free blocks form one queue,
cached or not: a request's blocks join its end tail first, and new ones are taken from its front, which evicts
them. Blocks are kept in runs here, since a trace names its prefixes by long spans.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

from inferlab.serving.blocks import BlockPool
from inferlab.serving.request import Request


@dataclass(slots=True, eq=False)
class Run:
    """Blocks that follow each other in a request. Eviction shortens it from its tail."""

    key: Hashable | None
    """A span's hash, or the preempted request whose own blocks they are. None for what nobody will ask for."""
    blocks: int
    users: int = 0


class PrefixCache(BlockPool):
    def __init__(self, total: int, block_size: int, span_tokens: int) -> None:
        if span_tokens % block_size:
            raise ValueError("A prefix span must be a whole number of blocks.")
        super().__init__(total, block_size)
        self._span_blocks = span_tokens // block_size
        self._cached: dict[Hashable, Run] = {}
        self._shared: dict[Request, list[Run]] = {}
        self._queue: OrderedDict[Run, None] = OrderedDict({Run(None, total): None})
        self._queued = total
        """Above `free` by the blocks that were handed out and are not yet taken off the queue."""

    def _evict(self) -> None:
        while (taken := self._queued - self.free) > 0:
            run = next(iter(self._queue))
            taken = min(taken, run.blocks)
            run.blocks -= taken
            self._queued -= taken
            if not run.blocks:
                del self._queue[run]
                self._cached.pop(run.key, None)

    def _hits(self, request: Request) -> list[Run]:
        if not self._cached:
            return []
        self._evict()
        hits = []
        for key in (*request.prefix, request):
            if (run := self._cached.get(key)) is None:
                break
            hits.append(run)
            if run.blocks < self._span_blocks:
                break
        return hits

    def can_admit(self, request: Request) -> bool:
        in_use = sum([run.blocks for run in self._hits(request) if run.users])
        return self.blocks_for(request.length) + request.reserved_blocks - in_use <= self.free

    def admit(self, request: Request) -> None:
        hits = self._hits(request)
        for run in hits:
            if not run.users:
                del self._queue[run]
                self._queued -= run.blocks
                self.free -= run.blocks
            run.users += 1
            request.blocks += run.blocks
        super().admit(request)
        if hits and hits[-1].key is request:
            del self._cached[hits.pop().key]
        if request.prefix:
            self._shared[request] = hits
        # The last token's logits are needed, so its block is computed again. vLLM takes a new block for that.
        hit_blocks = min(request.blocks, (request.length - 1) // self.block_size)
        request.computed = max(request.computed, hit_blocks * self.block_size)  # a log may state its hits
        if not request.preemptions:
            request.prefix_hit_tokens = request.computed

    def offer(self, request: Request, tokens: int) -> None:
        if not request.prefix:
            return
        shared, full_blocks = self._shared[request], tokens // self.block_size
        for index in range(max(0, len(shared) - 1), len(request.prefix)):
            blocks = min(self._span_blocks, full_blocks - index * self._span_blocks)
            if blocks <= 0:
                break
            if index == len(shared):
                if request.prefix[index] in self._cached:  # another copy is cached, so this one stays its own
                    break
                shared.append(Run(request.prefix[index], 0, users=1))
                self._cached[request.prefix[index]] = shared[index]
            shared[index].blocks = max(shared[index].blocks, blocks)

    def _take_back(self, blocks: int) -> None:
        """To the queue's front, or drafts would go on evicting a block for each that they borrow."""
        self._evict()
        self.free += blocks
        self._queued += blocks
        first = next(iter(self._queue), None)
        if first is not None and first.key is None:
            first.blocks += blocks
        else:
            spare = Run(None, blocks)
            self._queue[spare] = None
            self._queue.move_to_end(spare, last=False)

    def preempt(self, request: Request) -> None:
        self._free(request, findable_blocks=request.computed // self.block_size)

    def release(self, request: Request) -> None:
        self._free(request, findable_blocks=0)

    def _free(self, request: Request, findable_blocks: int) -> None:
        shared = self._shared.pop(request, [])
        shared_blocks = sum([run.blocks for run in shared])
        own_blocks = max(0, findable_blocks - shared_blocks) if len(shared) == len(request.prefix) else 0
        reserved_blocks = request.reserved_blocks if request.blocks else 0
        self._enqueue(Run(None, reserved_blocks + request.blocks - shared_blocks - own_blocks))
        if own_blocks:
            self._cached[request] = Run(request, own_blocks)
            self._enqueue(self._cached[request])
        for run in reversed(shared):
            run.users -= 1
            if not run.users:
                self._enqueue(run)
        request.blocks = request.computed = 0

    def _enqueue(self, run: Run) -> None:
        self.free += run.blocks
        self._queued += run.blocks
        last = next(reversed(self._queue), None)
        if run.key is None and last is not None and last.key is None:
            last.blocks += run.blocks
        elif run.blocks:
            self._queue[run] = None
