"""The parts of a step that are fitted one by one."""

from typing import NamedTuple

from inferlab.predictors.fitted import Fitted

LEAST_ATTENTION_POINTS = {"prefill": 4, "decode": 4, "mixed": 24}
WINDOWED = "windowed_"


class Part(NamedTuple):
    fitted: Fitted
    sized_by: str
    calls: int | None
    estimated: tuple[str, ...] = ()
    """How a part that the timings lack was made from the others."""
