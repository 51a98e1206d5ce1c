"""A case's own words, taken out of the names and sentences that its tables hold."""

import re

_QUOTED = re.compile(r"""(?<!\w)('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")""")  # as `repr` writes it
_PART = re.compile(r"(system|user|assistant|contract|document)( \d+)?")


def unnamed_part(part: str) -> str:
    """A document keeps its number."""
    return part.partition(":")[0]


def _redacted(quoted: re.Match[str]) -> str:
    part = unnamed_part(quoted[0][1:-1])
    is_part = quoted.string[: quoted.start()].endswith("part is ") and _PART.fullmatch(part)
    return f"'{part}'" if is_part else "'…'"


def redacted_issue(issue: str) -> str:
    """It may quote a token, a contract's field or a document's name."""
    return _QUOTED.sub(_redacted, issue)
