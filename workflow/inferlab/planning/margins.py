"""How near a winner is to its edge: the load that it has to spare, and what gives way first."""

import math
from functools import lru_cache, partial

import numpy as np

from inferlab.latency import SPELLED_OUT
from inferlab.scenario.attainment import strain
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import edge
from inferlab.search.evaluate import Evaluation, evaluate, is_sustained
from inferlab.search.fleet_size import SCREENED_REQUESTS

RATE_STEP, MOST_RATE_STEPS = 1.05, 48  # about tenfold
NO_LIMIT = "something that ten times the rate did not reach"
NOTABLE_PREEMPTED_PCT = 1


def _what_gives_way(failed: Evaluation) -> str:
    requests = failed.outcome.counted
    has_ended = ~np.isnan(requests["e2e_s"]) | (requests["rejected"] > 0)
    requests = {name: values[has_ended] for name, values in requests.items()}
    if 100 * (requests["preemptions"] > 0).mean() >= NOTABLE_PREEMPTED_PCT:
        return "memory for the KV cache"
    strains = [
        (strain(requests, goal._replace(limits_s={metric: limit})), SPELLED_OUT[metric])
        for goal in failed.scenario.objectives.goals()
        for metric, limit in goal.limits_s.items()
    ]
    return max(strains)[1] if strains and failed.strain > 1 else "throughput"


def headroom_of(winner: Scenario, times_the_least: float | None) -> tuple[float, str]:
    """How much more load, in percent, a replay of the whole traffic still carried, and what gives way above that.

    The fleet is `times_the_least` that carries the load, where a smaller one is known. A screen guesses worse.
    """
    limits = {MOST_RATE_STEPS + 1: NO_LIMIT}

    def holds_on_screen(steps: int) -> bool:
        if winner.concurrency:
            return is_sustained(winner.with_more_traffic(RATE_STEP**steps))
        return is_sustained(winner.at_rate(winner.offered.rate_per_s * RATE_STEP**steps, SCREENED_REQUESTS))

    @lru_cache(maxsize=4)
    def replayed(steps: int) -> Evaluation:
        return evaluate(winner.with_more_traffic(RATE_STEP**steps), 1)

    def holds(steps: int, minds_saturation: bool) -> bool:
        if not steps or (replayed(steps).is_sustained() if minds_saturation else replayed(steps).strain <= 1):
            return True
        limits[steps] = _what_gives_way(replayed(steps))
        return False

    if times_the_least:
        guess = math.ceil(math.log(times_the_least, RATE_STEP))
    else:
        guess = edge(holds_on_screen, 4, 0, MOST_RATE_STEPS) or 0
    # Saturation takes a replay of its own, so it is asked only from where the objectives give way.
    steps = edge(partial(holds, minds_saturation=False), guess, 0, MOST_RATE_STEPS) or 0
    steps = edge(partial(holds, minds_saturation=True), steps, 0, steps) or 0
    return 100 * (RATE_STEP**steps - 1), limits[steps + 1]
