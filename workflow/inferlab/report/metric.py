"""A column by which `inferlab compare` judges two runs."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    table: str
    key: tuple[str, ...]
    stem: str
    unit: str = ""
    """The column is stem + unit. Where the table has its interval, that is its noise."""
    better: Literal["higher", "lower", "nearer zero", "same"] = "higher"
    exact: bool = False
    """It has no noise, so any change counts."""
    least_change: float = 0
    """In its own unit, for an error or a share that is noisy and may lie near 0."""
    may_be_absent: bool = False
    """Which of its rows exist depends on what the run found."""
    only: tuple[str, str] | None = None
    """A column and its value in the rows that count."""
