"""How many requests a load needs before it can be said to meet a limit."""

import math

from inferlab.scenario.objectives import Objectives

LEAST_IN_TAIL = 5  # below that, the latency tables mark a percentile as having too few samples


def requests_for(share_pct: float | None) -> int:
    """For a limit on that percentile or share of the requests, or with None on their mean, which has no tail."""
    if share_pct is None:
        return 1
    tail_pct = 100 - share_pct or 1  # no load shows that all requests meet a limit, so 100% counts as 99%
    return math.ceil(round(100 * LEAST_IN_TAIL / tail_pct, 6))


def requests_needed(objectives: Objectives) -> int:
    return max(requests_for(goal.share_pct) for goal in objectives.goals())
