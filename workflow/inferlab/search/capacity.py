"""The highest rate that a deployment sustains: guessed on a screen, and found on the whole traffic."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from inferlab.intervals import Estimate, clustered_mean
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import as_printed, highest_rate
from inferlab.search.evaluate import Evaluation, alone, evaluate, is_sustained
from inferlab.search.saturation import saturation_per_s

SHARES_OF_SATURATION = (0.01, 0.1, 0.3, 0.5, 0.7, 0.85, 1.0)
LEAST_SHARE, MOST_SHARE = 1e-4, 100  # of the first guess at saturation
HEADROOM, COARSE_STEP = 1.1, 1.01
REDRAWS, STRETCHES = 7, 10
# Synthetic traffic is drawn longer until its interval is this narrow on each side, or it has that many requests.
SETTLED_RATIO, MORE_DRAWN, MOST_DRAWN = 1.05, 4, 160_000


class Probe(NamedTuple):
    """One replay at one rate."""

    rate_per_s: float
    is_whole_trace: bool
    requests: int
    sustained: bool
    attainment_pct: float
    rejected_pct: float
    output_tokens_per_s: float
    p90_queued_s: float
    p90_ttft_s: float
    p90_tpot_s: float
    # The mean or the percentile that the objectives limit.
    slo_ttft_s: float
    slo_tpot_s: float
    slo_e2e_s: float
    beyond_range_pct: float

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Probe":
        offered = evaluation.scenario.offered
        queued_s, ttft_s, tpot_s = (
            evaluation.percentiles_s(metric, [0.9])[0] for metric in ("queued_s", "ttft_s", "tpot_s")
        )
        return cls(
            rate_per_s=offered.rate_per_s,
            is_whole_trace=offered.is_whole,
            requests=len(evaluation.outcome.counted["arrival_s"]),
            sustained=evaluation.is_sustained(),
            attainment_pct=evaluation.attainment_pct(),
            rejected_pct=evaluation.rejected_pct(),
            output_tokens_per_s=offered.rate_per_s * evaluation.output_tokens_a_request(),
            p90_queued_s=queued_s,
            p90_ttft_s=ttft_s,
            p90_tpot_s=tpot_s,
            slo_ttft_s=evaluation.objective_statistic_s("ttft_s"),
            slo_tpot_s=evaluation.objective_statistic_s("tpot_s"),
            slo_e2e_s=evaluation.objective_statistic_s("e2e_s"),
            beyond_range_pct=evaluation.outcome.beyond_range_pct(),
        )


class Capacity(NamedTuple):
    rate_per_s: Estimate | None
    """None when no rate meets the objectives."""
    confirmation: Evaluation
    """The whole traffic at that rate, or nearly idle."""
    above: Probe | None
    """With a tenth more."""
    saturation_per_s: Estimate
    probes: list[Probe]
    """Other replays, which show the way there."""


def _lengths_ratio(scenario: Scenario) -> float:
    """The traffic's cost is known only as well as its mean lengths are."""
    load = scenario.offered.load if scenario.demand.is_drawn else scenario.demand.load
    stretches = pd.Series(np.arange(len(load)) * STRETCHES // len(load))
    means = [clustered_mean(pd.Series(each), stretches) for each in (load.prompt_tokens, load.output_tokens)]
    return float(np.nanmax([1, *(mean.high / mean.value for mean in means if mean.value)]))


def _redrawn_edge(answer: Evaluation, seed: int, least: float) -> float:
    """Its requests are the answer's, and so is its saturation."""
    scenario, rate = answer.scenario, answer.scenario.offered.rate_per_s
    other = replace(scenario, demand=scenario.demand.redrawn(rate, seed)).with_server(
        seed=scenario.server.seed + seed
    )

    def holds(each: float) -> bool:
        return evaluate(other.at_rate(each), most_strain=1).strain <= 1

    return highest_rate(holds, rate, least, max(rate, answer.saturation_per_s), COARSE_STEP) or least


def _interval(answer: Evaluation, least: float, lengths: float) -> Estimate:
    """From how far the edge moves when the arrivals are drawn again, and how well the mean lengths are known."""
    rate = answer.scenario.offered.rate_per_s
    edges = np.log([rate, *(_redrawn_edge(answer, seed + 1, least) for seed in range(REDRAWS))])
    arrivals = special.stdtrit(REDRAWS, 0.975) * edges.std(ddof=1)
    ratio = math.exp(math.hypot(arrivals, math.log(lengths), math.log(COARSE_STEP)))
    # A draw that fails at every rate widens the spread without end, but no draw carries more than saturation.
    return Estimate(rate, rate / ratio, min(rate * ratio, COARSE_STEP * lengths * answer.saturation_per_s))


def sustained_rate(holds: Callable[[float], bool], guess: float, least: float, most: float) -> float | None:
    """Attainment need not fall evenly, so an edge counts only if a tenth more fails too."""
    rate = highest_rate(holds, guess, least, most)
    while rate and rate * HEADROOM < most and holds(above := as_printed(rate * HEADROOM)):
        rate = highest_rate(holds, above, above, most)
    return rate


def find_capacity(scenario: Scenario, screened: int) -> Capacity:
    """Some request of the scenario is served. `screened` is the number of requests in the screen."""
    own_rate = scenario.demand.own_rate_per_s()
    first = scenario.at_rate(own_rate)
    rough = saturation_per_s(first.offered.load, scenario.server, scenario.pricer.timer)
    least, most = LEAST_SHARE * rough, MOST_SHARE * rough
    curve = [Probe.of(evaluate(scenario.at_rate(share * rough, screened))) for share in SHARES_OF_SATURATION]
    rate: float | None = None
    if any(each.sustained for each in curve) or evaluate(alone(first)).strain <= 1:
        guess = max([each.rate_per_s for each in curve if each.sustained], default=curve[0].rate_per_s)
        screen = scenario
        rate = highest_rate(
            lambda each: is_sustained(screen.at_rate(each, screened)), guess, least, most, COARSE_STEP
        )
        rate = rate or guess
    while True:
        holds = cache(lambda each, whole=scenario: is_sustained(whole.at_rate(each)))
        rate = rate and sustained_rate(holds, rate, least, most)
        answer = evaluate(scenario.at_rate(rate or as_printed(least)))
        ratio, saturation = _lengths_ratio(answer.scenario), answer.saturation_per_s
        saturated = Estimate(saturation, saturation / ratio, saturation * ratio)
        if not rate:
            return Capacity(None, answer, None, saturated, curve)
        estimate, demand = _interval(answer, least, ratio), scenario.demand
        is_settled = rate / estimate.low <= SETTLED_RATIO
        if is_settled or not demand.is_drawn or MORE_DRAWN * demand.least_drawn > MOST_DRAWN:
            break
        scenario = replace(scenario, demand=demand.with_more_drawn(MORE_DRAWN))
    below, above = (Probe.of(evaluate(scenario.at_rate(rate * each))) for each in (1 / HEADROOM, HEADROOM))
    return Capacity(estimate, answer, above, saturated, [*curve, below, above])
