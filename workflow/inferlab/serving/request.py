"""A request as the scheduler sees it: lengths, and no tokens."""

from collections.abc import Hashable

from inferlab.serving.work import Slice

NO_PREFIX: list[Hashable] = []


class Request(Slice):
    def __init__(self, prompt_tokens: int, max_new_tokens: int, prefix: list[Hashable] = NO_PREFIX) -> None:
        self.prompt_tokens, self.max_new_tokens = prompt_tokens, max_new_tokens
        self.prefix = prefix
        """A hash for each whole span of the prompt, which stands for all the text up to its end."""
        self.length = prompt_tokens
        """Prompt and generated tokens."""
        self.scheduled = self.computed = self.blocks = self.preemptions = self.prefix_hit_tokens = 0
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

    def __init__(self, row: int, prompt_tokens: int, max_new_tokens: int, prefix: list[Hashable]) -> None:
        Request.__init__(self, prompt_tokens, max_new_tokens, prefix)
        self.row = row
        self.ready_s = 0.0
        """When it has passed its replica's front end."""
