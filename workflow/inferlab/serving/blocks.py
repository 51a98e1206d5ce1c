"""Counting KV blocks."""

from inferlab.serving.request import Request


class BlockPool:
    """A freed block is forgotten. `PrefixCache` remembers what it held."""

    def __init__(self, total: int, block_size: int) -> None:
        self.total, self.block_size = total, block_size
        self.free = total
        self.loading_s = 0.0
        """What the next step has to wait for keys and values from host memory."""

    def blocks_for(self, tokens: int) -> int:
        return (tokens + self.block_size - 1) // self.block_size

    def cached_tokens(self, request: Request) -> int:
        """Of its prompt, which it would not have to compute here."""
        return 0

    def offloaded_tokens(self, request: Request) -> int:
        """Of its prompt, which host memory holds. They may be among the cached ones."""
        return 0

    def can_admit(self, request: Request, spare_blocks: int = 0) -> bool:
        """Only if all its tokens would fit, and leave that many blocks."""
        return self.blocks_for(request.length) + request.reserved_blocks + spare_blocks <= self.free

    def admit(self, request: Request) -> None:
        """Give it what is already computed of its tokens."""
        self.free -= request.reserved_blocks

    def grow(self, request: Request, tokens: int) -> bool:
        """Give the request room for that many tokens in all, if there is any."""
        needed = self.blocks_for(tokens) - request.blocks
        if needed > self.free:
            return False
        self.free -= needed
        request.blocks += needed
        return True

    def roll_back(self, request: Request) -> None:
        """Take back the blocks that held nothing but rejected drafts."""
        spare = request.blocks - self.blocks_for(request.computed)
        if spare > 0:
            request.blocks -= spare
            self._take_back(spare)

    def _take_back(self, blocks: int) -> None:
        self.free += blocks

    def offer(self, request: Request, tokens: int) -> None:
        """The step that is being scheduled will have computed that many of its tokens."""

    def preempt(self, request: Request) -> None:
        self.release(request)

    def release(self, request: Request) -> None:
        if request.blocks:  # or it is still waiting
            self.free += request.blocks + request.reserved_blocks
        request.blocks = request.computed = 0
