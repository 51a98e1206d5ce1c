"""Counting KV blocks. Spans of a prompt that carry a hash are shared, and stay cached until evicted."""

from collections import OrderedDict

from inferlab.scheduler.request import Request


class BlockPool:
    def __init__(
        self, total: int, block_size: int, span_tokens: int | None = None, caches: bool = False
    ) -> None:
        """With `caches`, a preempted request finds again those of its blocks that nobody has taken since."""
        self._caches, self._handed_out = caches, 0
        self.total, self.block_size, self.span_tokens = total, block_size, span_tokens or block_size
        if self.span_tokens % block_size:
            raise ValueError("A prefix span must be a whole number of blocks.")
        self.free = total
        """Counts the cached spans that no request is using."""
        self._span_blocks = self.span_tokens // block_size
        self._users: dict[int, int] = {}
        self._unused: OrderedDict[int, None] = OrderedDict()

    def blocks_for(self, tokens: int) -> int:
        return -(-tokens // self.block_size)

    def grow(self, request: Request, tokens: int) -> bool:
        """Give the request room for that many tokens in all, if there is any."""
        needed = self.blocks_for(tokens) - request.blocks
        if needed > self.free:
            return False
        self.free -= needed
        self._handed_out += needed
        request.blocks += needed
        while len(self._unused) * self._span_blocks > self.free:
            self._unused.popitem(last=False)
        return True

    def admit(self, request: Request) -> bool:
        """Only if all its tokens would fit. It then starts after the longest cached prefix."""
        hits = []
        # The last token is always computed, since its logits are needed.
        for span in request.prefix[: (request.length - 1) // self.span_tokens]:
            if span not in self._users and span not in self._unused:
                break
            hits.append(span)
        in_use = sum(span in self._users for span in hits)
        if self.blocks_for(request.length) - in_use * self._span_blocks > self.free:
            return False
        for span in hits:
            self._use(span)
        request.shared_spans, request.blocks = len(hits), len(hits) * self._span_blocks
        request.computed = len(hits) * self.span_tokens
        if not request.preemptions:
            request.prefix_hit_tokens = request.computed
        blocks, safe_until = request.left_in_cache
        kept = (blocks - max(0, self._handed_out - safe_until)) * self.block_size
        if kept > request.computed:
            handed_out, request.computed = self._handed_out, kept
            self.grow(request, kept)
            self._handed_out = handed_out  # its own blocks, which push no other out
        return True

    def preempt(self, request: Request) -> None:
        # Free blocks are reused oldest first, and a request's from its tail.
        if self._caches:
            request.left_in_cache = request.computed // self.block_size, self._handed_out + self.free
        self.release(request)

    def share(self, request: Request) -> None:
        """Offer the spans that the request has now computed to the others."""
        for span in request.prefix[request.shared_spans : request.computed // self.span_tokens]:
            self.free += self._span_blocks  # its own copy becomes the shared one, or gives way to it
            self._use(span)
            request.shared_spans += 1

    def release(self, request: Request) -> None:
        self.free += request.blocks - request.shared_spans * self._span_blocks
        for span in reversed(request.prefix[: request.shared_spans]):  # so a tail is evicted before its head
            self._users[span] -= 1
            if not self._users[span]:
                del self._users[span]
                self._unused[span] = None
                self.free += self._span_blocks
        request.blocks = request.shared_spans = request.computed = 0

    def _use(self, span: int) -> None:
        if span not in self._users:
            self._unused.pop(span, None)
            self.free -= self._span_blocks
        self._users[span] = self._users.get(span, 0) + 1
