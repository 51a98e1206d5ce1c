"""A request as the scheduler sees it: lengths, and no tokens."""

import math
from collections.abc import Hashable

from inferlab.serving.work import Slice

NO_PREFIX: list[Hashable] = []
NO_ENDS: list[int] = []
NO_SESSION, NOT_YET_S = -1, math.inf


class Request(Slice):
    def __init__(
        self,
        prompt_tokens: int,
        max_new_tokens: int,
        prefix: list[Hashable] = NO_PREFIX,
        prefix_ends: list[int] = NO_ENDS,
    ) -> None:
        self.prompt_tokens, self.max_new_tokens = prompt_tokens, max_new_tokens
        self.prefix = prefix
        """A hash for each span of its text, which stands for all of that up to the span's end. Where the next turn
        of a session repeats the answer, the last span is the answer's."""
        self.prefix_ends = prefix_ends
        """The tokens up to the end of each span. There may be more of these than spans."""
        self.length = prompt_tokens
        """Prompt and generated tokens."""
        self.scheduled = self.computed = self.blocks = self.preemptions = self.prefix_hit_tokens = 0
        self.shared_blocks = 0
        """Of its `blocks`, those that the prefix cache counts."""
        self.reserved_blocks = 0
        """Held beside `blocks` while it runs, for the layers whose cache does not grow with its length."""
        self.drafts = 0
        """How many drafted tokens its next step should verify."""

    @property
    def generated(self) -> int:
        return self.length - self.prompt_tokens

    def is_decoding(self) -> bool:
        return self.computed + 1 == self.length and self.length > self.prompt_tokens

    def drafted(self, tokens: int) -> int:
        """How many of that many scheduled tokens are drafts."""
        return max(0, self.computed + tokens - self.length)

    def room_for_drafts(self) -> int:
        """A step gives one token more than it accepts."""
        return self.prompt_tokens + self.max_new_tokens - self.length - 1


class Replayed(Request):
    """A request of a trace."""

    def __init__(
        self,
        row: int,
        prompt_tokens: int,
        max_new_tokens: int,
        prefix: list[Hashable],
        prefix_ends: list[int],
    ) -> None:
        Request.__init__(self, prompt_tokens, max_new_tokens, prefix, prefix_ends)
        self.row, self.session = row, NO_SESSION
        self.is_prefilled_elsewhere = False
        self.ready_s = 0.0
        """When it has passed its replica's front end."""
        self.first_token_s = self.ended_s = NOT_YET_S
        self.rank = 0
        """Of its replica, the one that took it."""
