"""Telling a key that was typed into a server's settings, which are stamped into every table."""

import re
from collections.abc import Iterator

_NAMED = r"(api[-_]?key|(access|auth|api|hf|bearer)[-_]?token|secret|password)"
# What follows is a value, unless the shell takes it from the environment or a file.
_LITERAL = r"""["']?(\$\{\w+:?[-=][^}]|(?![$`"']|(?i:[01]|true|false)\b)\S)"""
_TYPED_KEY = re.compile(
    "|".join(
        (
            rf"(?i:(?<!\S)--?([\w-]*{_NAMED}|token|hft))[=\s]+{_LITERAL}",
            rf"\b\w*(KEY|TOKEN|SECRET|PASSWORD)={_LITERAL}",
            rf"(?i:\b\w*{_NAMED})[\"']?\s*[=:]\s*{_LITERAL}",
            rf"(?i:\bbearer)\s+{_LITERAL}",
            # Not a file, as TLS keys are.
            r"""(?i:(?<!\S)--([\w-]+[-_])?key)[=\s]+["']?\w[\w-]*(?![^\s"'])""",
            r"://[^/\s:]+:[^/\s$]+@(?!sha256:)",
            r"\b(sk-|nvapi-|xai-)[\w-]{16,}|\b(sk_|hf_|gsk_|ghp_|AIza)[A-Za-z0-9]{20,}",
        )
    )
)
_KEY_FLAG = re.compile(rf"(?i:--?([\w-]*{_NAMED}|token|hft))(=.*)?")
_KEY_FIELD = re.compile(rf"(?i)[\w-]*({_NAMED}|(?<!cache)[-_]key)|key|token|authorization")


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            if _KEY_FIELD.fullmatch(str(name)) and isinstance(inner, str):
                yield f"api_key={inner}"
            yield from _texts(inner)
    elif isinstance(value, list):
        yield " ".join(each for each in value if isinstance(each, str))  # a flag and its value
        for inner in value:
            yield from _texts(inner)
    elif isinstance(value, str):
        yield value


def holds_key(setting: object) -> bool:
    """By the flag or field that it is given to, or by the shape of a well-known provider's keys."""
    return any(_TYPED_KEY.search(text) or _KEY_FLAG.fullmatch(text) for text in _texts(setting))
