"""How near a winner is to its edge: the load that it has to spare, what gives way first, and its cautious size."""

import math
from typing import NamedTuple

from inferlab.planning.bounds import mean_step
from inferlab.planning.search import least_count
from inferlab.planning.trials import Bench, Stress, Trial
from inferlab.simulator.traffic import rate_per_s

RATE_STEP, MOST_RATE_STEPS = 1.05, 48  # about tenfold
NOTABLE_PREEMPTED_PCT = 1


class Margins(NamedTuple):
    headroom_pct: float
    """More load that a replay of the whole trace still carried."""
    limit: str
    step_time_high_pct: float
    cautious_replicas: int | None
    """With the same flags and steps that much slower. None where no number will do."""


def _what_gives_way(failed: Trial, bench: Bench) -> str:
    if failed.sustained:
        return "nothing up to ten times the rate"
    if failed.preempted_pct >= NOTABLE_PREEMPTED_PCT:
        return "memory for the KV cache"
    if failed.attainment_pct >= bench.objectives.attainment_pct:
        return "throughput"
    if (
        min(failed.ttft_met_pct, failed.tpot_met_pct) >= bench.objectives.attainment_pct
        and bench.objectives.e2e_s
    ):
        return "end-to-end latency"
    return "time to first token" if failed.ttft_met_pct < failed.tpot_met_pct else "time per output token"


def _headroom(winner: Trial, bench: Bench) -> tuple[float, str]:
    def stress(steps: int) -> Stress:
        return Stress(rate=RATE_STEP**steps)

    def sampled(steps: int) -> Trial:
        return bench.sampled(winner.fleet, stress(steps))

    first_miss = least_count(lambda steps: not sampled(steps).sustained, 2, MOST_RATE_STEPS)
    failed, steps, stride = sampled(first_miss or MOST_RATE_STEPS), (first_miss or MOST_RATE_STEPS + 1) - 1, 1
    while steps and not (trial := bench.whole(winner.fleet, stress(steps))).sustained:
        failed, steps, stride = trial, max(0, steps - stride), 2 * stride
    return 100 * (RATE_STEP**steps - 1), _what_gives_way(failed, bench)


def margins_of(winner: Trial, bench: Bench, max_gpus: int) -> Margins:
    fleet, ranks = winner.fleet, winner.fleet.replicas * winner.fleet.parallelism.data
    in_flight = rate_per_s(bench.trace) * winner.percentiles_s["p50_e2e_s"] / ranks
    price = bench.pricer(fleet.parallelism).price(mean_step(bench, fleet, min(in_flight, fleet.max_num_seqs)))
    slower, most = Stress(step_time=price.high_ms / price.ms), max_gpus // fleet.parallelism.gpus()

    def holds_on_sample(replicas: int) -> bool:
        return (
            replicas >= fleet.replicas and bench.sampled(fleet._replace(replicas=replicas), slower).sustained
        )

    replicas, stride = least_count(holds_on_sample, math.ceil(fleet.replicas * slower.step_time), most), 1
    while replicas and not bench.whole(fleet._replace(replicas=replicas), slower).sustained:
        replicas, stride = min(most, replicas + stride) if replicas < most else None, 2 * stride
    return Margins(*_headroom(winner, bench), 100 * (slower.step_time - 1), replicas)
