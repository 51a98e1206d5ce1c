"""Prompts of made-up words, of a wanted length in tokens."""

import random
import secrets
from typing import NamedTuple, Self

from inferlab.client.ask import Ask
from inferlab.client.client import Client

# Each is one token in the usual tokenizers.
WORDS = (
    "time year people way day man thing life child world school state family group country problem hand part "
    "place case week company system program question work number night point home water room mother area money story "
    "fact month lot right study book eye job word business issue side kind head house service friend "
).split()
WARM_UP_WORDS, FRESH_WORDS = 16, 6


class Prompts(NamedTuple):
    template_tokens: int
    is_fresh: bool
    """Where the prefix cache cannot be switched off, a rerun must not begin with the same words."""

    @classmethod
    async def after_warm_up(cls, client: Client) -> Self:
        """The warm-up shows a wrong key or field at once, and what the chat template adds."""
        is_fresh = not client.defeats_cache
        reply = await client.insist(cls(0, is_fresh).ask(WARM_UP_WORDS, 4, "warm-up"))
        return cls(max(0, (reply.prompt_tokens or 0) - WARM_UP_WORDS), is_fresh)

    def ask(self, prompt_tokens: int, output_tokens: int, stream: str) -> Ask:
        words = random.Random(stream).choices(WORDS, k=max(1, prompt_tokens - self.template_tokens))
        if self.is_fresh:
            words[:FRESH_WORDS] = [secrets.choice(WORDS) for _ in words[:FRESH_WORDS]]
        return Ask([{"role": "user", "content": " ".join(words)}], output_tokens, fixed_length=True)
