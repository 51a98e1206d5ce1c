"""The search for the fewest GPUs, against trying every candidate at every size."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.search.evaluate import evaluate
from inferlab.search.fleet_size import screen_of
from inferlab.search.split_size import smallest_fleet
from inferlab.serving.routing import ROUTERS
from inferlab.timings.catalog.timings import CatalogTimings
from scenarios import scenario_of

MAX_GPUS = 20
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("catalog")]


def random_candidates(seed, requests):
    rng = np.random.default_rng(seed)
    rates = np.where(np.arange(requests) * 4 // requests == rng.integers(5), 2, 1) * rng.uniform(8, 30)
    gaps_s = rng.gamma(shape := rng.choice([0.3, 1]), 1 / shape / rates)
    prompts = rng.lognormal(7, rng.uniform(0.2, 1), requests).clip(1, 20_000).astype(int)
    prompts[:: rng.integers(4, 30)] *= rng.choice([1, 2])
    trace = pd.DataFrame({"arrival_s": np.cumsum(gaps_s) - gaps_s[0], "prompt_tokens": prompts})
    trace["output_tokens"] = rng.integers(1, 80, requests)
    if rng.random() < 0.5:
        trace["prefix_hashes"] = [[user] * 3 for user in rng.integers(300, size=requests).tolist()]
    limits = rng.uniform(0.3, 2), rng.uniform(0.012, 0.04)
    objectives = dict(zip(("ttft_s", "tpot_s"), limits, strict=True))
    if seed % 3 == 0:
        objectives = {"ttft_s": {"p99": 2 * limits[0]}, "tpot_s": {"p95": limits[1]}}
    timings = CatalogTimings("h100", *describe_model("Qwen/Qwen3-8B"), GPUS["h100_sxm"])
    first = scenario_of(timings, trace, objectives, traffic_scale=rng.choice([1, 1.7]))
    keys = [
        {
            "tensor_parallel": tp,
            "max_num_seqs": cap,
            "max_num_batched_tokens": budget,
            "routing": list(ROUTERS)[seed % 4],
        }
        for tp, cap, budget in product([1, 2], [4, 16, 256], [512, 4096])
    ]
    return [
        first.of(timings, first.deployment.model_copy(update=each), first.demand, first.objectives)
        for each in keys
    ]


def exhaustively(candidates):
    for gpus in range(1, MAX_GPUS + 1):
        for each in candidates:
            replicas, left = divmod(gpus, each.deployment.tensor_parallel)
            if not left and evaluate(each.with_replicas(replicas)).is_sustained():
                return gpus
    return None


@pytest.mark.parametrize(
    ("seed", "requests"), [*((seed, 3000) for seed in range(12)), *((seed, 32_000) for seed in range(4))]
)
def test_the_winner_is_that_of_an_exhaustive_search(seed, requests):
    candidates = random_candidates(seed, requests)
    assert screen_of(candidates[0]).is_whole == (requests == 3000)
    winner = smallest_fleet(candidates, MAX_GPUS)
    assert (winner and winner.deployment.gpu_count()) == exhaustively(candidates)
    assert winner is None or evaluate(winner).is_sustained()
