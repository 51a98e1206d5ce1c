"""A request as the scheduler sees it: lengths, and no tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(slots=True, eq=False)
class Request:
    prompt_tokens: int
    max_new_tokens: int
    prefix: Sequence[int] = ()
    """A hash for each whole span of the prompt, which stands for all the text up to its end."""
    length: int = field(init=False)
    """Prompt and generated tokens."""
    computed: int = 0
    """How many of those have their keys and values in the cache."""
    blocks: int = 0
    reserved_blocks: int = 0
    """Held beside `blocks` while it runs, for the layers whose cache does not grow with its length."""
    preemptions: int = 0
    prefix_hit_tokens: int = 0
    drafts: int = field(default=0, kw_only=True)
    """How many drafted tokens its next step should verify."""

    def __post_init__(self) -> None:
        self.length = self.prompt_tokens

    @property
    def generated(self) -> int:
        return self.length - self.prompt_tokens

    def is_decoding(self) -> bool:
        return self.computed + 1 == self.length > self.prompt_tokens

    def drafted(self, tokens: int) -> int:
        """How many of that many scheduled tokens are drafts."""
        return max(0, self.computed + tokens - self.length)

    def room_for_drafts(self) -> int:
        """A step gives one token more than it accepts."""
        return self.max_new_tokens - self.generated - 1
