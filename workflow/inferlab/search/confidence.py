"""The probability that a deployment sustains its traffic, given its latency model's error and the traffic's noise.

An error is counted in standard deviations of its logarithm. A deployment that holds at one error holds at any
smaller one. So for each draw of the traffic, the edge of that axis gives the share of all errors that it bears.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from statistics import NormalDist, mean
from typing import NamedTuple

import numpy as np

from inferlab.latency import mean_in_flight
from inferlab.scenario.demand import Offered
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import edge, highest_rate
from inferlab.search.evaluate import Evaluation, evaluate, is_sustained
from inferlab.search.split_size import smallest_fleet
from inferlab.step import Chunk, Step

NORMAL = NormalDist()
INTERVAL_END = NORMAL.inv_cdf(0.95)  # of a pricer's 90% interval
RUNG, MOST_DEVIATIONS = 0.125, 2.5
# Long traffic holds its own noise, so it is drawn fewer times.
DRAWN_REQUESTS, MOST_DRAWS = 60_000, 10
USUAL_BATCH, USUAL_CHUNK_TOKENS = 32, 2048
FAR_FROM_SATURATION = 0.7
# A replica that carries far more than all the traffic never runs fuller than that.
SCREENED_REQUESTS, ROUGH_STEP, FAR_ABOVE = 2000, 1.05, 1.5


class StepError(NamedTuple):
    """The ends of a step time's 90% interval, as factors."""

    low: float
    high: float

    def factor(self, deviations: float) -> float:
        return float((self.high if deviations > 0 else self.low) ** abs(deviations / INTERVAL_END))


def usual_steps(scenario: Scenario) -> list[tuple[float, Step]]:
    """How many of which step a request adds: those that carry its prompt, and those of decodes alone.

    They are the same whatever the flags.
    """
    load, seen, acceptance = scenario.demand.load, scenario.pricer.verdict.seen, scenario.server.acceptance
    batch = max(1, round(max(seen.in_flight, scenario.fullest_batch))) if seen else USUAL_BATCH
    prompt, output = (max(1, round(each.mean())) for each in (load.prompt_tokens, load.output_tokens))
    chunk, context = Chunk(min(prompt, USUAL_CHUNK_TOKENS), 0), prompt + output // 2
    if acceptance:
        decoding = partial(Step, drafts=[Chunk(acceptance.k + 1, context)] * batch)
    else:
        decoding = partial(Step, decodes=[context] * batch)
    chunks = prompt / chunk.tokens
    return [(chunks, decoding(prefills=[chunk])), (max(0, output / batch - chunks), decoding())]


def step_error(scenario: Scenario) -> StepError:
    counts, steps = zip(*usual_steps(scenario), strict=True)
    prices = [(each.ms, each.low_ms, each.high_ms) for each in map(scenario.pricer.price, steps)]
    ms, low_ms, high_ms = np.dot(counts, prices)
    return StepError(float(low_ms / ms), float(high_ms / ms))


def ready_to_size(scenario: Scenario) -> Scenario:
    """On fitted timings, with no more KV cache than was seen, and with the error of the batches that a tight fleet has.

    A fit is surest of the load that it saw, and a fleet is sized to run well above that.
    """
    own = scenario.with_cache_seen_in_use()
    if own.concurrency or not own.pricer.verdict.seen:
        return own
    one, rate = own.with_server(uneven=()).resized(1), own.offered.rate_per_s

    def holds(each: float) -> bool:
        return is_sustained(one.at_rate(each, SCREENED_REQUESTS))

    if not (most := highest_rate(holds, rate, rate / MAX_REPLICAS, FAR_ABOVE * rate, ROUGH_STEP)):
        return own
    served = evaluate(one.at_rate(most, SCREENED_REQUESTS)).requests.dropna(subset="e2e_s")
    return replace(own, fullest_batch=min(mean_in_flight(served), own.server.seats()))


def with_error(scenario: Scenario, deviations: float) -> Scenario:
    """As it runs if the latency model is that far too optimistic."""
    if not deviations:
        return scenario
    # What the first token can be off beyond the steps delays no other request, so it comes off the limit.
    first_token = scenario.pricer.verdict.first_token_ratio ** (deviations / INTERVAL_END)
    slower = scenario.with_steps_slower(step_error(scenario).factor(deviations))
    return replace(slower, objectives=scenario.objectives.scaled("ttft_s", 1 / first_token))


class Odds:
    """Of deployments for the traffic of one scenario."""

    def __init__(self, scenario: Scenario, confidence_pct: float) -> None:
        self._scenario, self._confidence = scenario, confidence_pct / 100
        self._deviations = NORMAL.inv_cdf(self._confidence)
        self.draws = int(np.clip(round(DRAWN_REQUESTS / len(scenario.offered.load)), 1, MOST_DRAWS))
        self._known: dict[tuple[str, int, int], bool] = {}
        self._utilisations: dict[str, float] = {}

    @cached_property
    def _traffic(self) -> list[Offered]:
        """The first is the stated one. A closed loop has no arrival times to draw."""
        own, rate = self._scenario, self._scenario.offered.rate_per_s
        if own.concurrency:
            return [own.offered] * self.draws
        return [own.offered, *(own.demand.redrawn(rate, seed).at_rate(rate) for seed in range(1, self.draws))]

    def cautious(self, scenario: Scenario) -> Scenario:
        """At the error that is exceeded only as often as the confidence allows."""
        return with_error(scenario, self._deviations)

    def _key(self, scenario: Scenario, draw: int, rung: int) -> tuple[str, int, int]:
        return scenario.deployment.model_dump_json() + scenario.objectives.model_dump_json(), draw, rung

    def _holds(self, scenario: Scenario, draw: int, rung: int) -> bool:
        """Rung 0 is the confidence's own error."""
        if (key := self._key(scenario, draw, rung)) not in self._known:
            drawn = with_error(scenario, self._deviations + rung * RUNG)
            drawn = replace(drawn, offered=self._traffic[draw]).with_server(seed=drawn.server.seed + draw)
            evaluation = evaluate(drawn, most_strain=1)
            self._known[key] = evaluation.strain <= 1 and self._keeps_up(evaluation, rung)
        return self._known[key]

    def _keeps_up(self, evaluation: Evaluation, rung: int) -> bool:
        """Far from saturation, one estimate serves for any draw and objectives, since it goes with the steps' time."""
        if evaluation.has_time_to_spare():
            return True
        deployment = evaluation.scenario.deployment.model_dump_json()
        factor = step_error(evaluation.scenario).factor(self._deviations + rung * RUNG)
        if self._utilisations.get(deployment, math.inf) * factor < FAR_FROM_SATURATION:
            return True
        self._utilisations[deployment] = evaluation.utilisation() / factor
        return not evaluation.is_overloaded()

    def _share(self, rung: int) -> float:
        return NORMAL.cdf(self._deviations + rung * RUNG)

    def _rungs(self) -> tuple[int, int]:
        """The lowest and the highest."""
        lowest = math.floor((-MOST_DEVIATIONS - self._deviations) / RUNG)
        return lowest, max(0, math.floor((MOST_DEVIATIONS - self._deviations) / RUNG))

    def _surely_falls_short(self, scenario: Scenario) -> bool:
        """Of the confidence, by the draws that fail at its error and at smaller ones. Failing replays end early."""
        lowest, highest = self._rungs()
        ceilings, failing, rung = [self._share(highest)] * self.draws, list(range(self.draws)), 0
        while failing and rung >= lowest:
            for draw in list(failing):
                if self._holds(scenario, draw, rung):
                    failing.remove(draw)
                    continue
                ceilings[draw] = self._share(rung - 1)
                if mean(ceilings) < self._confidence:
                    return True
            rung = 2 * rung - 1
        return False

    def probability(self, scenario: Scenario, guess: float | None = None) -> float:
        """Rounded down to the rungs, and never above about 99%, where no measurement tells the error's tail."""
        lowest, highest = self._rungs()
        rung = round((NORMAL.inv_cdf(guess) - self._deviations) / RUNG) if guess else 0
        shares = []
        for draw in range(self.draws):
            found = edge(partial(self._holds, scenario, draw), rung, lowest, highest)
            rung = lowest if found is None else found
            shares.append(0 if found is None else self._share(rung))
        return mean(shares)

    def is_confident(self, scenario: Scenario) -> bool:
        """It holds at the confidence's error on the stated traffic, and has that probability over all draws."""
        if not self._holds(scenario, 0, 0):
            return False
        if all(self._holds(scenario, draw, 0) for draw in range(self.draws)):
            return True
        return not self._surely_falls_short(scenario) and self.probability(scenario) >= self._confidence

    def smallest_fleet(self, candidates: Sequence[Scenario], max_gpus: int) -> Scenario | None:
        """Of those that are confident."""
        cautious = list(map(self.cautious, candidates))
        originals = {id(own.pricer): each for own, each in zip(cautious, candidates, strict=True)}

        def original(fleet: Scenario) -> Scenario:
            own = fleet.with_pricers_of(originals[id(fleet.pricer)])
            return replace(own, objectives=candidates[0].objectives)

        def confirms(fleet: Scenario) -> bool:
            self._known[self._key(original(fleet), 0, 0)] = True  # the search has just replayed that
            return self.is_confident(original(fleet))

        found = smallest_fleet(cautious, max_gpus, confirms)
        return found and original(found)
