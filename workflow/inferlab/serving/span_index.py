"""Which prefixes something has seen, up to a number of tokens. The least recently used go first, tail before head."""

from collections import OrderedDict
from collections.abc import Hashable

from inferlab.serving.request import Request


class Entry:
    def __init__(self, tokens: int, owner: int) -> None:
        self.tokens, self.owner = tokens, owner


class SpanIndex:
    def __init__(self, most_tokens: int) -> None:
        self._room = most_tokens
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()
        self._unnamed = 0
        self.owner = -1
        """Of the longest span that `match` last found: the first that was added with it."""

    def match(self, request: Request) -> int:
        """The tokens at the start of its text so far."""
        matched, self.owner = 0, -1
        for index in range(len(request.prefix)):
            entry, end = self._entries.get(request.prefix[index]), request.prefix_ends[index]
            if entry is None or end > request.length:
                break
            matched, self.owner = end, entry.owner
        return matched

    def add(self, request: Request, tokens: int, owner: int = 0) -> None:
        """That many of its tokens. Those past its spans are never found again, but take room."""
        spans = named = 0
        while spans < len(request.prefix):
            end = request.prefix_ends[spans]
            if end > tokens:
                break
            spans, named = spans + 1, end
        if tokens > named:
            self._unnamed -= 1  # hashes are not negative
            self._put(self._unnamed, tokens - named, owner)
        for index in range(spans - 1, -1, -1):
            start = request.prefix_ends[index - 1] if index else 0
            self._put(request.prefix[index], named - start, owner)
            named = start
        while self._room < 0:
            entry = self._entries.popitem(last=False)[1]
            self._room += entry.tokens

    def _put(self, key: Hashable, tokens: int, owner: int) -> None:
        if key in self._entries:
            self._entries.move_to_end(key)
        else:
            self._entries[key] = Entry(tokens, owner)
            self._room -= tokens
