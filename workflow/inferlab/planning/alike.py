"""The few candidates on which a question beside the main one is searched."""

from collections.abc import Sequence

from inferlab.scenario.scenario import Scenario


def with_flags_like(winner: Scenario, candidates: Sequence[Scenario]) -> list[Scenario]:
    """For each way to split the model, the one whose settings differ least from the winner's."""
    own = winner.deployment.model_dump()

    def distance(candidate: Scenario) -> tuple[int, int]:
        differences = sum(value != own[name] for name, value in candidate.deployment.model_dump().items())
        return differences, abs(candidate.server.max_num_seqs - winner.server.max_num_seqs)

    nearest_last = sorted(candidates, key=distance, reverse=True)
    return list({each.deployment.parallelism(): each for each in nearest_last}.values())
