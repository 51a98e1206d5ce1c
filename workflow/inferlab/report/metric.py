"""A column by which `inferlab compare` judges two runs."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    table: str
    key: tuple[str, ...]
    stem: str
    unit: str = ""
    """The column is stem + unit. Where the table has its interval, that is its noise."""
    better: Literal["higher", "lower", "same"] = "higher"
    exact: bool = False
    """It has no noise, so any change counts."""
