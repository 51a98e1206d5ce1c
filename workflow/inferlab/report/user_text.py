"""Which cells hold a user's text. It goes by the column's name, so that a new section cannot forget it."""

import re

from inferlab.formats.prompts import NO_CATEGORY, NO_LANGUAGE

# Ids, what was asked or answered, and messages that may echo either.
PRIVATE_COLUMNS = frozenset(
    "prompt_id item_id text reasoning tool_calls expected loop_text likeliest drawn message first_skipped".split()
)
# These are free text too, but a well-known value gives nothing away.
LABEL_COLUMNS = frozenset({"category", "language", "group"})
_CATEGORIES = (
    "chat code coding creative definition explanation extraction humanities json list math math_reasoning qa rag "
    "reasoning roleplay stem story summarization translation writing"
).split()
_LANGUAGES = (
    "arabic chinese czech dutch english french german greek hebrew hindi indonesian italian japanese korean "
    "persian polish portuguese russian spanish swedish thai turkish ukrainian vietnamese"
).split()
_KNOWN_LABELS = frozenset({"all", "other", "unknown", NO_CATEGORY, NO_LANGUAGE, *_CATEGORIES, *_LANGUAGES})
_LANGUAGE_CODE_OR_POSITION = re.compile(r"[a-z]{2}([-_][a-z]{2})?|\d{1,2}")

LEFT_OUT = (
    "The text and ids of your prompts, the answers to them, unfamiliar labels and servers' error messages are left "
    "out of this report. It names their table under `results/` and their row, counted from zero. To quote them, "
    "set `quote_user_text` to true."
)


def is_user_text(column: str, value: object) -> bool:
    if column in LABEL_COLUMNS:
        return value not in _KNOWN_LABELS and not _LANGUAGE_CODE_OR_POSITION.fullmatch(str(value))
    return column in PRIVATE_COLUMNS
