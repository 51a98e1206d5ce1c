"""A prefix cache with a second tier in host memory.

All that a request computed is written through to the host, beside the steps. Loading it back holds up the step that
admits the request. Engines hide part of that wait, so this errs on the slow side.
"""

from inferlab.serving.prefix_cache import PrefixCache
from inferlab.serving.request import Request
from inferlab.serving.span_index import SpanIndex


class OffloadingCache(PrefixCache):
    def __init__(self, total: int, block_size: int, host_tokens: int, token_s: float) -> None:
        PrefixCache.__init__(self, total, block_size)
        self._host, self._token_s = SpanIndex(host_tokens), token_s

    def offloaded_tokens(self, request: Request) -> int:
        return min(self._host.match(request), request.length - 1) // self.block_size * self.block_size

    def admit(self, request: Request) -> None:
        PrefixCache.admit(self, request)
        loaded = self.offloaded_tokens(request) - request.computed
        if loaded > 0:
            self.loading_s += loaded * self._token_s
            request.computed += loaded
            if not request.preemptions:
                request.prefix_hit_tokens = request.computed

    def _free(self, request: Request, findable_blocks: int) -> None:
        if request.blocks:
            # An answer's last token has no keys and values, which costs its next turn at most a block.
            self._host.add(request, request.computed + 1)
        PrefixCache._free(self, request, findable_blocks)
