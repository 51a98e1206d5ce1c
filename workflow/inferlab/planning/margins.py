"""How near a winner is to its edge: the load that it has to spare, what gives way first, and its cautious size."""

import math
from typing import NamedTuple

from inferlab.planning.bounds import mean_step
from inferlab.planning.search import least_count
from inferlab.planning.trials import CLOSER_REQUESTS, Bench, Stress, Trial
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.traffic import rate_per_s

RATE_STEP, MOST_RATE_STEPS = 1.05, 48  # about tenfold
NO_LIMIT = "something that ten times the rate did not reach"
NOTABLE_PREEMPTED_PCT = 1
CAUTIOUS_TOLERANCE = 0.08


class Margins(NamedTuple):
    headroom_pct: float
    """More load that a replay of the whole trace still carried."""
    limit: str
    step_time_high_pct: float
    cautious_replicas: int | None
    """On a sample, with the same flags and steps that much slower. None where no number will do."""


def _what_gives_way(failed: Trial, objectives: Objectives) -> str:
    if failed.preempted_pct >= NOTABLE_PREEMPTED_PCT:
        return "memory for the KV cache"
    if not failed.sustained and failed.attainment_pct >= objectives.attainment_pct:
        return "throughput"
    if objectives.e2e_s and min(failed.ttft_met_pct, failed.tpot_met_pct) >= objectives.attainment_pct:
        return "end-to-end latency"
    return "time to first token" if failed.ttft_met_pct < failed.tpot_met_pct else "time per output token"


def _headroom(winner: Trial, bench: Bench) -> tuple[float, str]:
    def stress(steps: int) -> Stress:
        return Stress(rate=RATE_STEP**steps)

    def sampled(steps: int) -> Trial:
        return bench.sampled(winner.fleet, stress(steps), CLOSER_REQUESTS)

    def misses_on_sample(steps: int) -> bool:
        trial = sampled(steps)
        return not trial.sustained if trial.is_whole_trace else trial.attainment_pct + bias_pct < target_pct

    def misses_quickly(steps: int) -> bool:
        return not bench.sampled(winner.fleet, stress(steps)).sustained

    def misses(steps: int) -> bool:
        return steps >= guess or not bench.whole(winner.fleet, stress(steps)).sustained

    target_pct, too_many = bench.objectives.attainment_pct, MOST_RATE_STEPS + 1
    bias_pct = winner.attainment_pct - sampled(0).attainment_pct
    guess = least_count(misses_quickly, 1, MOST_RATE_STEPS) or MOST_RATE_STEPS
    guess = least_count(misses_on_sample, guess, MOST_RATE_STEPS) or too_many
    first_miss = least_count(misses, guess, guess) or guess
    headroom_pct = 100 * (RATE_STEP ** (first_miss - 1) - 1)
    if first_miss == too_many:
        return headroom_pct, NO_LIMIT
    failed = sampled(guess) if first_miss == guess else bench.whole(winner.fleet, stress(first_miss))
    return headroom_pct, _what_gives_way(failed, bench.objectives)


def margins_of(winner: Trial, bench: Bench, max_gpus: int) -> Margins:
    fleet, ranks = winner.fleet, winner.fleet.replicas * winner.fleet.parallelism.data
    in_flight = rate_per_s(bench.trace) * winner.percentiles_s["p50_e2e_s"] / ranks
    price = bench.basis(fleet).pricer.price(mean_step(bench, fleet, min(in_flight, fleet.max_num_seqs)))
    slower = Stress(step_time=price.high_ms / price.ms)
    most = max_gpus // fleet.parallelism.gpus()

    def holds(replicas: int) -> bool:
        return (
            replicas >= fleet.replicas and bench.sampled(fleet._replace(replicas=replicas), slower).sustained
        )

    replicas = least_count(holds, math.ceil(fleet.replicas * slower.step_time), most, CAUTIOUS_TOLERANCE)
    return Margins(*_headroom(winner, bench), 100 * (slower.step_time - 1), replicas)
