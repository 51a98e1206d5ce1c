"""How many tokens the sweep's answers may have."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from inferlab.formats.chats import Answer, Chat

WITHOUT_A_LOG, SHORTEST, LONGEST = 512, 128, 16_384
BYTES_PER_TOKEN = 3  # English has about four, and code and most other languages fewer
ROOM_TO_END = 1.25


class Length(NamedTuple):
    tokens: int
    is_stated: bool
    """If not, a prompt whose context has less room gets what is left."""


def _needed(answer: Answer, chat: Chat) -> int:
    was_cut = answer.finish_reason == "length"
    tokens = answer.tokens or (was_cut and chat.max_tokens) or answer.size_bytes() / BYTES_PER_TOKEN
    if was_cut:
        return math.ceil(tokens)
    return math.ceil(min(ROOM_TO_END * tokens, max(tokens, chat.max_tokens or math.inf)))


def logged_length(chats: Sequence[Chat]) -> int | None:
    """That of their longest answer, with room to end if it ended by itself."""
    needed = [
        _needed(answer, chat) for chat in chats for answer in chat.answers if not answer.missing_because
    ]
    return max(needed, default=0) or None


def length_of(chats: Sequence[Chat], stated: int | None) -> Length:
    if stated:
        return Length(stated, is_stated=True)
    return Length(min(max(logged_length(chats) or WITHOUT_A_LOG, SHORTEST), LONGEST), is_stated=False)
