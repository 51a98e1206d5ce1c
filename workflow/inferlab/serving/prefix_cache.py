"""vLLM's prefix cache, as its block pool has it in 0.19.

A full block is cached as soon as it is allocated, so requests in one step share it. Free blocks form one queue,
cached or not: a request's blocks join its end tail first, and new ones are taken from its front, which evicts
them. Blocks are kept in runs here, since a trace names its prefixes by long spans. A block belongs to the span
in which it ends.
"""

from collections import deque
from collections.abc import Hashable

from inferlab.serving.blocks import BlockPool
from inferlab.serving.request import Request


class Run:
    """Blocks that follow each other in a request. Eviction shortens it from its tail."""

    def __init__(self, key: Hashable | None, blocks: int) -> None:
        self.key = key
        """A span's hash, or the preempted request whose own blocks they are. None for what nobody will ask for."""
        self.blocks = blocks
        self.users = 0
        self.places = 0
        """In the queue. A run that is used again keeps its place, which then no longer counts."""


class PrefixCache(BlockPool):
    def __init__(self, total: int, block_size: int) -> None:
        BlockPool.__init__(self, total, block_size)
        self._cached: dict[Hashable, Run] = {}
        self._shared: dict[Request, list[Run]] = {}
        self._last = Run(None, total)
        self._last.places = 1
        self._queue = deque([self._last])
        self._queued = total
        """Above `free` by the blocks that were handed out and are not yet taken off the queue."""

    def _evict(self) -> None:
        while self._queued > self.free:
            run = self._queue[0]
            if run.places == 1 and not run.users:
                taken = min(self._queued - self.free, run.blocks)
                run.blocks -= taken
                self._queued -= taken
                if run.blocks:
                    return
                self._cached.pop(run.key, None)
            run.places -= 1
            self._queue.popleft()

    def _blocks_through(self, request: Request, span: int) -> int:
        tokens = request.prefix_ends[span]
        return tokens // self.block_size

    def _hits(self, request: Request) -> list[Run]:
        hits: list[Run] = []
        blocks = 0
        self._evict()
        for index in range(len(request.prefix) + 1):
            run = self._cached.get(request.prefix[index] if index < len(request.prefix) else request)
            # A later turn may have cached the answer that this one has yet to give.
            if run is None or (blocks + run.blocks) * self.block_size > request.length:
                break
            hits.append(run)
            blocks += run.blocks
            if index < len(request.prefix) and blocks < self._blocks_through(request, index):
                break
        return hits

    def _may_hit(self, request: Request) -> bool:
        return len(request.prefix) > 0 or request.preemptions > 0

    def cached_tokens(self, request: Request) -> int:
        blocks = 0
        if self._may_hit(request):
            for run in self._hits(request):
                blocks += run.blocks
        return blocks * self.block_size

    def can_admit(self, request: Request, spare_blocks: int = 0) -> bool:
        needed = self.blocks_for(request.length) + request.reserved_blocks + spare_blocks
        if needed > self.free and self._may_hit(request):
            for run in self._hits(request):
                if run.users:
                    needed -= run.blocks
        return needed <= self.free

    def admit(self, request: Request) -> None:
        if self._may_hit(request):
            self._take_hits(request)
        self.free -= request.reserved_blocks
        if not request.preemptions:
            request.prefix_hit_tokens = request.computed

    def _take_hits(self, request: Request) -> None:
        hits = self._hits(request)
        for run in hits:
            if not run.users:
                self._queued -= run.blocks
                self.free -= run.blocks
            run.users += 1
            request.blocks += run.blocks
        request.shared_blocks = request.blocks
        if len(hits) > len(request.prefix):
            run = hits.pop()
            request.shared_blocks -= run.blocks
            del self._cached[run.key]
        if request.prefix:
            self._shared[request] = hits
        # The last token's logits are needed, so its block is computed again. vLLM takes a new block for that.
        hit_blocks = min(request.blocks, (request.length - 1) // self.block_size)
        request.computed = max(request.computed, hit_blocks * self.block_size)  # a log may state its hits

    def offer(self, request: Request, tokens: int) -> None:
        if not request.prefix:
            return
        shared, full_blocks = self._shared[request], tokens // self.block_size
        first = max(0, len(shared) - 1)
        end = self._blocks_through(request, first - 1) if first else 0
        for index in range(first, len(request.prefix)):
            start, end = end, self._blocks_through(request, index)
            if full_blocks <= start and full_blocks < end:
                break
            if index < len(shared):
                run = shared[index]
            else:
                run = Run(request.prefix[index], 0)
                if self._cached.setdefault(run.key, run) is not run:  # another copy is cached
                    break
                run.users = 1
                shared.append(run)
            added = max(0, min(end, full_blocks) - start - run.blocks)
            run.blocks += added
            request.shared_blocks += added

    def _take_back(self, blocks: int) -> None:
        """To the queue's front, or drafts would go on evicting a block for each that they borrow."""
        self._evict()
        self.free += blocks
        self._queued += blocks
        if not self._queue or self._queue[0].key is not None:
            run = Run(None, 0)
            run.places = 1
            self._queue.appendleft(run)
        run = self._queue[0]
        run.blocks += blocks

    def preempt(self, request: Request) -> None:
        self._free(request, request.computed // self.block_size)

    def release(self, request: Request) -> None:
        self._free(request, 0)

    def _free(self, request: Request, findable_blocks: int) -> None:
        if (
            request.blocks
            and request.prefix
            and request.prefix_ends[len(request.prefix) - 1] > request.prompt_tokens
        ):
            self.offer(request, request.computed)  # decodes offer nothing as they go
        shared = self._shared.pop(request, []) if request.prefix else []
        shared_blocks, own_blocks = request.shared_blocks, 0
        if len(shared) == len(request.prefix):
            own_blocks = max(0, findable_blocks - shared_blocks)
        reserved_blocks = request.reserved_blocks if request.blocks else 0
        self._enqueue_unnamed(reserved_blocks + request.blocks - shared_blocks - own_blocks)
        if own_blocks:
            self._cached[request] = run = Run(request, own_blocks)
            self._enqueue(run)
        for run in reversed(shared):
            run.users -= 1
            if not run.users:
                self._enqueue(run)
        request.blocks = request.computed = request.shared_blocks = 0

    def _enqueue_unnamed(self, blocks: int) -> None:
        if self._last.key is None and self._last.places:
            self._last.blocks += blocks
            self.free += blocks
            self._queued += blocks
        elif blocks:
            self._enqueue(Run(None, blocks))

    def _enqueue(self, run: Run) -> None:
        self.free += run.blocks
        self._queued += run.blocks
        run.places += 1
        self._queue.append(run)
        self._last = run
