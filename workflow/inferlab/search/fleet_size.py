"""The fewest GPUs on which any of several deployments sustains its traffic.

A screen, made of stretches of the traffic on the whole fleet, orders the candidates and guesses the size. Each
candidate is then tried at the largest size that would beat the best so far: on the screen, and unless it misses
there by far, on the whole traffic. Only the whole can pass one. Traffic that is not long is its own screen.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from inferlab.scenario.demand import Offered
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import fewest
from inferlab.search.evaluate import evaluate
from inferlab.search.saturation import pool_saturations_per_s, saturation_per_s
from inferlab.serving.server import SimulatedServer

SCREENED_REQUESTS = 10_000
BY_FAR = 2  # times the misses that the objectives allow, and that the best fleet so far has on the screen
# Fewer replicas can do better than more, by a router's luck or a trace's rhythm. So sizes below one that fails
# are tried too: as many as this many requests pay for, and for the best candidate at least two.
REQUESTS_BELOW, MOST_SIZES_BELOW, LEAST_SIZES_BELOW = 100_000, 16, 2
LUCKY_SHARE = 0.8  # of a size that failed: without a rhythm, no luck makes up for fewer
AS_MANY_HITS = 1.05  # times a cache that was never short, which keeps hardly any more prefixes


def screen_of(scenario: Scenario) -> Offered:
    if scenario.concurrency:
        return scenario.offered
    screen = scenario.demand.at_rate(scenario.offered.rate_per_s, SCREENED_REQUESTS)
    return screen if 2 * len(screen.load) < len(scenario.offered.load) else scenario.offered


def most_replicas(candidate: Scenario, gpus: int) -> int:
    """Beside any prefill pool that it has."""
    left = max(0, gpus - candidate.deployment.prefill_gpus())
    return min(left // candidate.deployment.parallelism().gpus(), MAX_REPLICAS)


class _Merit(NamedTuple):
    """The lower, the better."""

    strain: float
    p90_e2e_s: float


class _Known(NamedTuple):
    """A replay, and the other servers that do no better: a limit that is never reached gains nothing.

    A higher cap can be faster even so, since vLLM captures CUDA graphs only for steps of up to twice its cap.
    """

    merit: _Merit
    caps: tuple[int, int]
    kv_blocks: tuple[float, float]

    def is_true_of(self, server: SimulatedServer) -> bool:
        blocks = server.kv_blocks or math.inf
        return (
            self.caps[0] <= server.max_num_seqs <= self.caps[1]
            and self.kv_blocks[0] <= blocks <= self.kv_blocks[1]
        )


class _Replays:
    """Of any candidate and size on one load, each until its strain passes `most_strain`."""

    def __init__(self, offered: Offered, most_strain: float) -> None:
        self.offered, self._most_strain = offered, most_strain
        self._longest = int((offered.load.prompt_tokens + offered.load.output_tokens).max())
        self._merits: dict[tuple[str, int, int], list[_Known]] = {}
        self._sustained: dict[tuple[int, int], bool] = {}

    def allow(self, most_strain: float) -> None:
        if most_strain > self._most_strain:  # replays that were stopped may have been within it
            self._most_strain = most_strain
            self._merits.clear()

    def _replay(self, candidate: Scenario, replicas: int, asks_if_sustained: bool) -> _Merit:
        evaluation = evaluate(
            replace(candidate.with_replicas(replicas), offered=self.offered), self._most_strain
        )
        latency_s = evaluation.percentiles_s("e2e_s", [0.9])[0] if evaluation.strain <= 1 else math.inf
        running, cap = evaluation.outcome.most_running(), candidate.server.max_num_seqs
        merit = _Merit(evaluation.strain, latency_s)
        blocks = candidate.server.kv_blocks or math.inf
        # A higher cap takes a little of the cache. That is too little to matter on a screen, which only guesses.
        most_blocks = math.inf
        if self.offered.is_whole and evaluation.outcome.has_lacked_memory():
            most_blocks = blocks
        elif self.offered.is_whole and self.offered.load.prefixes:
            most_blocks = AS_MANY_HITS * blocks
        caps, kv_blocks = (running, cap), (blocks, most_blocks)
        self._known(candidate, replicas).append(_Known(merit, caps, kv_blocks))
        if asks_if_sustained:
            self._sustained[id(candidate), replicas] = evaluation.is_sustained()
        return merit

    def _known(self, candidate: Scenario, replicas: int) -> list[_Known]:
        but_its_limits = candidate.deployment.model_dump_json(exclude={"max_num_seqs", "max_model_len"})
        longest_served = min(candidate.server.max_model_len, self._longest)
        return self._merits.setdefault((but_its_limits, longest_served, replicas), [])

    def _known_merit(self, candidate: Scenario, replicas: int) -> _Merit | None:
        known = self._known(candidate, replicas)
        return next((each.merit for each in known if each.is_true_of(candidate.server)), None)

    def merit(self, candidate: Scenario, replicas: int) -> _Merit:
        if not replicas:
            return _Merit(math.inf, math.inf)
        return self._known_merit(candidate, replicas) or self._replay(candidate, replicas, False)

    def holds(self, candidate: Scenario, replicas: int) -> bool:
        if (known := self._known_merit(candidate, replicas)) and known.strain > 1:
            return False
        if (id(candidate), replicas) not in self._sustained:
            self._replay(candidate, replicas, True)
        return self._sustained[id(candidate), replicas]


def _first_guess(candidate: Scenario, screen: Offered) -> int:
    if candidate.concurrency:
        return math.ceil(candidate.concurrency / candidate.server.seats())
    one = candidate.with_replicas(1)
    if one.prefill:
        needed = screen.rate_per_s / pool_saturations_per_s(screen.load, one.server, one.pricer.timer)[1]
    else:
        needed = screen.rate_per_s / saturation_per_s(screen.load, one.server, one.pricer.timer)
    return 1 if math.isnan(needed) else math.ceil(needed)


def _least(holds: Callable[[int], bool], guess: int, most: int, sizes_below: int, share: float) -> int | None:
    found = fewest(holds, guess, most)
    failed = found - 1 if found else most
    for replicas in range(failed - 1, max(0, failed - 1 - sizes_below, int(share * failed) - 1), -1):
        if holds(replicas):
            return _least(holds, replicas, replicas, sizes_below, share)
    return found


def _kind(candidate: Scenario, replicas: int) -> str:
    limits = {"max_num_seqs", "max_num_batched_tokens", "max_model_len"}
    return f"{replicas} {candidate.deployment.model_dump_json(exclude=limits)}"


def _leading_gpus(candidates: Sequence[Scenario], screen: _Replays, max_gpus: int) -> int:
    """A guess, from the first candidate of each parallelism."""
    gpus = None
    for each in {each.deployment.parallelism(): each for each in reversed(candidates)}.values():
        most = most_replicas(each, gpus - 1 if gpus else max_gpus)
        guess = most if gpus or not most else _first_guess(each, screen.offered)
        if found := fewest(partial(screen.holds, each), guess, most):
            gpus = each.with_replicas(found).deployment.gpu_count()
    return gpus or max_gpus


def fewest_replicas(
    candidates: Sequence[Scenario], max_gpus: int, confirms: Callable[[Scenario], bool] = lambda _: True
) -> Scenario | None:
    """They have the same traffic and objectives. Of fleets that are as small, one that the screen strains less.
    Any prefill pool keeps its size.

    `confirms` is a further condition on a fleet that is sustained.
    """
    whole, screened = _Replays(candidates[0].offered, 1), screen_of(candidates[0])
    screen = whole if screened is whole.offered else _Replays(screened, BY_FAR)
    candidates = sorted(candidates, key=lambda each: -each.server.max_num_seqs)
    leading_gpus = _leading_gpus(candidates, screen, max_gpus)
    candidates.sort(key=lambda each: screen.merit(each, most_replicas(each, leading_gpus)))
    sizes_below = min(MOST_SIZES_BELOW, REQUESTS_BELOW // len(whole.offered.load))
    best: Scenario | None = None
    limit = math.inf
    refused: dict[str, float] = {}  # flags that strain the traffic as much are not confirmed again

    def holds(candidate: Scenario, replicas: int) -> bool:
        is_worth_it = limit == math.inf or screen.merit(candidate, replicas).strain <= limit
        kind = _kind(candidate, replicas)
        if not is_worth_it or (kind in refused and whole.merit(candidate, replicas).strain >= refused[kind]):
            return False
        if not whole.holds(candidate, replicas):
            return False
        if not (is_confirmed := confirms(candidate.with_replicas(replicas))):
            refused[kind] = whole.merit(candidate, replicas).strain
        return is_confirmed

    for each in candidates:
        most = most_replicas(each, best.deployment.gpu_count() - 1 if best else max_gpus)
        guess = most
        if not best:
            guess = fewest(partial(screen.holds, each), most_replicas(each, leading_gpus), most) or most
        below = max(sizes_below, LEAST_SIZES_BELOW) if each is candidates[0] else sizes_below
        share = 0 if each.server.routing == "round_robin" else LUCKY_SHARE
        if found := _least(partial(holds, each), guess, most, below, share):
            best = each.with_replicas(found)
            if screen is not whole:
                limit = BY_FAR * max(1, evaluate(replace(best, offered=screened)).strain)
                screen.allow(limit)
    return best
