"""The few candidates on which a question beside the main one is searched."""

from collections.abc import Sequence
from typing import Any

from inferlab.scenario.scenario import Scenario

BLIND_ROUTERS = ("random", "round_robin")


def has_router(scenario: Scenario) -> bool:
    """One that looks at the replicas, unlike a plain load balancer."""
    return scenario.deployment.routing not in BLIND_ROUTERS


def _settings(scenario: Scenario) -> dict[str, Any]:
    return scenario.deployment.model_dump(exclude={"prefill": {"replicas"}})


def with_flags_like(winner: Scenario, candidates: Sequence[Scenario]) -> list[Scenario]:
    """For each way to split the model, the one whose settings differ least from the winner's."""
    own = _settings(winner)
    if winner.prefill:  # each search of two pools takes long, so they keep their split
        candidates = [
            each for each in candidates if each.deployment.parallelism() == winner.deployment.parallelism()
        ]

    def distance(candidate: Scenario) -> tuple[int, int]:
        differences = sum(value != own[name] for name, value in _settings(candidate).items())
        return differences, abs(candidate.server.max_num_seqs - winner.server.max_num_seqs)

    nearest_last = sorted(candidates, key=distance, reverse=True)
    return list({each.deployment.parallelism(): each for each in nearest_last}.values())
