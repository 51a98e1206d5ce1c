"""What a decision of this study found."""

from typing import NamedTuple


class Verdict(NamedTuple):
    headline: str
    answer: str
    """A full sentence."""
    evidence: str
