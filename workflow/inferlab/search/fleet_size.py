"""The fewest GPUs on which any of several deployments sustains its traffic.

A screen of the traffic only orders the candidates and guesses the size. Every candidate is then replayed on the
whole traffic at the largest size that would beat the best so far, until too many of its requests have missed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from inferlab.scenario.demand import Offered
from inferlab.scenario.deployment import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import fewest
from inferlab.search.evaluate import Evaluation, evaluate
from inferlab.search.saturation import saturation_per_s

SCREENED_REQUESTS = 10_000
# Fewer replicas can do better than more, by the luck of a router or the rhythm of a trace. So the sizes below one
# that fails are screened too: this many at most, and for each candidate no more than that many requests.
MOST_SIZES_BELOW, REQUESTS_BELOW = 16, 100_000


def screen_of(scenario: Scenario) -> Offered:
    if scenario.concurrency:
        return scenario.offered
    screen = scenario.demand.at_rate(scenario.offered.rate_per_s, SCREENED_REQUESTS)
    return screen if 2 * len(screen.load) < len(scenario.offered.load) else scenario.offered


class _Replays:
    """Of any candidate and size on one load. None is made whose verdict is known."""

    def __init__(self, offered: Offered) -> None:
        self.offered = offered
        self._verdicts: dict[tuple[int, int], bool] = {}
        self._under_any_cap: dict[tuple[str, int], tuple[int, tuple[float, float]]] = {}
        """A replay that never reached its sequence cap is that of every cap from its largest batch up."""

    def _evaluate(self, candidate: Scenario, replicas: int) -> Evaluation:
        evaluation = evaluate(
            replace(candidate.with_replicas(replicas), offered=self.offered), stops_early=True
        )
        if (running := evaluation.outcome.most_running()) < candidate.server.max_num_seqs:
            self._under_any_cap[_but_its_cap(candidate), replicas] = running, _merit(evaluation)
        return evaluation

    def _known_merit(self, candidate: Scenario, replicas: int) -> tuple[float, float] | None:
        running, merit = self._under_any_cap.get((_but_its_cap(candidate), replicas), (math.inf, None))
        return merit if running <= candidate.server.max_num_seqs else None

    def merit(self, candidate: Scenario, replicas: int) -> tuple[float, float]:
        """The lower, the better."""
        return self._known_merit(candidate, replicas) or _merit(self._evaluate(candidate, replicas))

    def holds(self, candidate: Scenario, replicas: int) -> bool:
        if (key := (id(candidate), replicas)) not in self._verdicts:
            known = self._known_merit(candidate, replicas)
            has_missed = known is not None and known[0] > 1
            self._verdicts[key] = not has_missed and self._evaluate(candidate, replicas).is_sustained()
        return self._verdicts[key]


def _but_its_cap(candidate: Scenario) -> str:
    return candidate.deployment.model_dump_json(exclude={"max_num_seqs"})


def _merit(evaluation: Evaluation) -> tuple[float, float]:
    if evaluation.strain > 1:
        return evaluation.strain, math.inf
    return evaluation.strain, evaluation.percentiles_s("e2e_s", [0.9])[0]


def _replica_gpus(candidate: Scenario) -> int:
    return candidate.deployment.parallelism().gpus()


def most_replicas(candidate: Scenario, gpus: int) -> int:
    return min(gpus // _replica_gpus(candidate), MAX_REPLICAS)


def _first_guess(candidate: Scenario, screen: Offered) -> int:
    if candidate.concurrency:
        return math.ceil(candidate.concurrency / candidate.server.seats())
    one = candidate.with_replicas(1)
    needed = screen.rate_per_s / saturation_per_s(screen.load, one.server, one.pricer.timer)
    return 1 if math.isnan(needed) else math.ceil(needed)


def _best(
    candidates: Sequence[Scenario], replays: _Replays, screen: _Replays, max_gpus: int, guess_gpus: int | None
) -> Scenario | None:
    """The first that needs the fewest GPUs."""
    best: Scenario | None = None
    sizes_below = (
        0 if guess_gpus is None else min(MOST_SIZES_BELOW, REQUESTS_BELOW // len(screen.offered.load))
    )
    for candidate in candidates:

        def holds(replicas: int, candidate: Scenario = candidate) -> bool:
            return replays.holds(candidate, replicas)

        guess = most = most_replicas(candidate, best.deployment.gpu_count() - 1 if best else max_gpus)
        if not best:
            guess = (
                guess_gpus // _replica_gpus(candidate)
                if guess_gpus
                else _first_guess(candidate, screen.offered)
            )
        found = fewest(holds, guess, most)
        failed = found - 1 if found else most
        for replicas in range(failed - 1, max(0, failed - 1 - sizes_below), -1):
            if screen.holds(candidate, replicas) and holds(replicas):
                found = fewest(holds, replicas, replicas)
        if found:
            best = candidate.with_replicas(found)
    return best


def smallest_fleet(candidates: Sequence[Scenario], max_gpus: int) -> Scenario | None:
    """They have the same traffic and objectives. Of fleets that are as small, the one that the screen strains least."""
    whole = _Replays(candidates[0].offered)
    screen = whole if (offered := screen_of(candidates[0])) is whole.offered else _Replays(offered)
    candidates = sorted(candidates, key=lambda each: -each.server.max_num_seqs)
    leader = _best(candidates, screen, screen, max_gpus, None)
    gpus = leader.deployment.gpu_count() if leader else max_gpus

    def merit(candidate: Scenario) -> tuple[float, float]:
        replicas = most_replicas(candidate, gpus)
        return screen.merit(candidate, replicas) if replicas else (math.inf, math.inf)

    return _best(sorted(candidates, key=merit), whole, screen, max_gpus, gpus)
