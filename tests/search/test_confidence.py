from dataclasses import replace

import numpy as np
import pytest

from inferlab.search.confidence import Odds, with_error
from inferlab.search.evaluate import is_sustained
from inferlab.timings.learned.costs import Costs
from scenarios import LINEAR, LINEAR_COSTS, scenario_of

TRAFFIC = {"prompt_tokens": 400, "output_tokens": 20, "rate_per_s": 300}
OBJECTIVES = {"ttft_s": 0.15, "tpot_s": 0.05}


def within(ratio):
    """The made-up server, with steps that are known to within that factor nine times in ten."""
    others = [Costs(*(factor * each for each in LINEAR_COSTS)) for factor in (ratio, 1 / ratio)]
    return LINEAR._replace(other_costs=others, others_async=[False, False])


def fleet_of(ratio, confidence_pct=90):
    scenario = scenario_of(within(ratio), objectives=OBJECTIVES, **TRAFFIC)
    return Odds(scenario, confidence_pct).smallest_fleet([scenario], 256)


@pytest.mark.slow
def test_the_probability_is_the_share_of_independent_draws_that_hold():
    rng, recommended = np.random.default_rng(0), fleet_of(1.3)
    for replicas in (recommended.deployment.replicas, round(0.8 * recommended.deployment.replicas)):
        fleet, held = recommended.with_replicas(replicas), []
        for seed in range(100, 250):
            synthetic = TRAFFIC | {"seed": seed}
            drawn = scenario_of(
                LINEAR,
                objectives=OBJECTIVES,
                synthetic=synthetic,
                rate_per_s=300,
                replicas=replicas,
                seed=seed,
            )
            held.append(is_sustained(drawn.with_steps_slower(1.3 ** (rng.normal() / 1.645))))
        # Three standard errors of the count, and the rung that the probability is rounded down by.
        probability = Odds(fleet, 90).probability(fleet)
        assert probability == pytest.approx(np.mean(held), abs=3 * np.std(held) / 150**0.5 + 0.05)
    assert probability < 0.8 < 0.9 <= Odds(recommended, 90).probability(recommended)


@pytest.mark.slow
def test_a_wider_error_or_a_higher_confidence_takes_more_replicas():
    by_error = [fleet_of(ratio).deployment.replicas for ratio in (1.02, 1.25, 1.6)]
    by_confidence = [fleet_of(1.25, pct).deployment.replicas for pct in (50, 90, 99)]
    assert by_error == sorted(set(by_error)) and by_confidence == sorted(set(by_confidence))
    assert by_error[0] <= by_confidence[0] + 1


def test_an_error_of_the_first_token_alone_comes_off_its_limit():
    timings = LINEAR._replace(verdict=replace(LINEAR.verdict, first_token_ratio=2))
    scenario = scenario_of(timings, objectives={"ttft_s": {"p99": 3}, "tpot_s": 0.05}, **TRAFFIC)
    objectives = with_error(scenario, 1.6449).objectives
    assert (objectives.ttft_s["p99"], objectives.tpot_s) == (pytest.approx(1.5, rel=1e-3), 0.05)
