"""How near a winner is to its edge: the load that it has to spare, what gives way first, and its cautious size."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from inferlab.scenario.attainment import strain
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import edge, fewest
from inferlab.search.evaluate import Evaluation, evaluate, is_sustained
from inferlab.search.fleet_size import SCREENED_REQUESTS, most_replicas, screen_of
from inferlab.step import Chunk, Step

RATE_STEP, MOST_RATE_STEPS = 1.05, 48  # about tenfold
NO_LIMIT = "something that ten times the rate did not reach"
NOTABLE_PREEMPTED_PCT = 1
LIMITS = {"ttft_s": "time to first token", "tpot_s": "time per output token", "e2e_s": "end-to-end latency"}


class Margins(NamedTuple):
    headroom_pct: float
    """More load that a replay of the whole traffic still carried."""
    limit: str
    step_time_high_pct: float
    cautious_replicas: int | None
    """With the same flags and steps that much slower. None where no number will do."""


def _what_gives_way(failed: Evaluation) -> str:
    requests = failed.outcome.counted
    has_ended = ~np.isnan(requests["e2e_s"]) | (requests["rejected"] > 0)
    requests = {name: values[has_ended] for name, values in requests.items()}
    if 100 * (requests["preemptions"] > 0).mean() >= NOTABLE_PREEMPTED_PCT:
        return "memory for the KV cache"
    strains = [
        (strain(requests, goal._replace(limits_s={metric: limit})), LIMITS[metric])
        for goal in failed.scenario.objectives.goals()
        for metric, limit in goal.limits_s.items()
    ]
    return max(strains)[1] if strains and failed.strain > 1 else "throughput"


def _headroom(winner: Scenario) -> tuple[float, str]:
    limits = {MOST_RATE_STEPS + 1: NO_LIMIT}

    def holds_on_screen(steps: int) -> bool:
        if winner.concurrency:
            return is_sustained(winner.with_more_traffic(RATE_STEP**steps))
        return is_sustained(winner.at_rate(winner.offered.rate_per_s * RATE_STEP**steps, SCREENED_REQUESTS))

    def holds(steps: int) -> bool:
        if (
            not steps
            or (evaluation := evaluate(winner.with_more_traffic(RATE_STEP**steps), 1)).is_sustained()
        ):
            return True
        limits[steps] = _what_gives_way(evaluation)
        return False

    guess = edge(holds_on_screen, 1, 0, MOST_RATE_STEPS) or 0
    steps = edge(holds, guess, 0, MOST_RATE_STEPS) or 0
    return 100 * (RATE_STEP**steps - 1), limits[steps + 1]


def _mean_step(winner: Evaluation) -> Step:
    """As many decodes as a rank has on average, and the prompt tokens that go with them."""
    own, server = winner.outcome.every, winner.scenario.server
    is_served = own["rejected"] == 0
    prompts, outputs = own["prompt_tokens"][is_served], own["output_tokens"][is_served]
    steps = winner.outcome.steps() * server.ranks
    context = round(np.average(prompts + outputs / 2, weights=outputs))
    prompt_tokens = max(1, round((prompts.sum() - own["prefix_hit_tokens"].sum()) / steps))
    chunk = max(1, min(round(prompts.mean()), prompt_tokens))
    prefills, acceptance = [Chunk(chunk, 0)] * (prompt_tokens // chunk), server.acceptance
    count = max(1, round(outputs.sum() / steps / (acceptance.tokens_a_step() if acceptance else 1)))
    drafts = (
        [Chunk(acceptance.k + 1, context)] * round(count * acceptance.drafting_share()) if acceptance else []
    )
    return Step(prefills=prefills, decodes=[context] * (count - len(drafts)), drafts=drafts)


def margins_of(winner: Evaluation, max_gpus: int) -> Margins:
    scenario, replicas = winner.scenario, winner.scenario.deployment.replicas
    price = scenario.pricer.price(_mean_step(winner))
    slower = scenario.with_steps_slower(factor := price.high_ms / price.ms)

    def holds(traffic: Scenario, count: int) -> bool:
        return count >= replicas and is_sustained(traffic.with_replicas(count))

    most, screen = most_replicas(scenario, max_gpus), replace(slower, offered=screen_of(scenario))
    guess = fewest(partial(holds, screen), math.ceil(replicas * factor), most) or most
    cautious = fewest(partial(holds, slower), guess, most)
    return Margins(*_headroom(scenario), 100 * (factor - 1), cautious)
