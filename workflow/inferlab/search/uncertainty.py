"""How far an answer can be off where the timings were learned from requests that left some costs open."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate
from inferlab.latency import mean_in_flight
from inferlab.scenario.objectives import METRICS
from inferlab.scenario.scenario import Scenario
from inferlab.search.capacity import COARSE_STEP, LEAST_SHARE, MOST_SHARE
from inferlab.search.edge import highest_rate
from inferlab.search.evaluate import Evaluation, evaluate, is_sustained
from inferlab.timings.pricer import LoadSeen

SCREENED_REQUESTS = 20_000
# Beyond the data, the form of the costs may be wrong too, which no other costs of that form can show.
BEYOND_MARGIN = 0.05
BEYOND, FAR_BELOW, NEXT_TO_NONE = 1.15, 2, 0.05


def _screened(scenario: Scenario) -> Scenario:
    offered = scenario.offered
    if len(offered.load) <= 3 * SCREENED_REQUESTS:
        return scenario
    if scenario.concurrency or np.isnan(offered.rate_per_s):
        rows = np.arange(0, len(offered.load), len(offered.load) // SCREENED_REQUESTS)
        return replace(scenario, offered=offered._replace(load=offered.load.take(rows)))
    return scenario.at_rate(offered.rate_per_s, SCREENED_REQUESTS)


def _means(scenario: Scenario) -> pd.Series:
    return evaluate(scenario).requests[list(METRICS)].mean()


def mean_latencies(evaluation: Evaluation) -> dict[str, Estimate]:
    """Each between its lowest and its highest under the other costs. Empty where there are none."""
    scenario = evaluation.scenario.with_server(keeps_timeline=False)
    if not scenario.timings.alternatives():
        return {}
    screen = _screened(scenario)
    means, usual = evaluation.requests[list(METRICS)].mean(), _means(screen)
    ratios = pd.DataFrame([usual, *map(_means, screen.alternatives())]) / usual
    margin = BEYOND_MARGIN if beyond_seen(evaluation.requests, scenario.pricer.verdict.seen) else 0
    down, up = (np.exp(np.hypot(np.log(ends), margin)) for ends in (ratios.min(), ratios.max()))
    return {
        metric: Estimate(means[metric], means[metric] / down[metric], means[metric] * up[metric])
        for metric in METRICS
    }


def _capacity(scenario: Scenario, guess: float) -> float:
    def holds(rate: float) -> bool:
        return is_sustained(scenario.at_rate(rate, SCREENED_REQUESTS))

    return highest_rate(holds, guess, LEAST_SHARE * guess, MOST_SHARE * guess, COARSE_STEP) or 0.0


def widened_capacity(rate: Estimate, scenario: Scenario) -> Estimate:
    """By the costs under which that rate is served worst and best. The traffic's own doubt adds to theirs."""
    if not (others := scenario.at_rate(rate.value, SCREENED_REQUESTS).alternatives()):
        return rate
    means = pd.DataFrame(list(map(_means, others))).dropna(axis=1)
    smaller_caches = [index for index, each in enumerate(others) if each.cache != scenario.cache]
    extremes = {*means.idxmin(), *means.idxmax(), *smaller_caches}
    usual = _capacity(scenario, rate.value) or rate.value
    ratios = [1, *(_capacity(others[index], usual) / usual for index in extremes)]
    down = np.hypot(1 - min(ratios), 1 - rate.low / rate.value)
    up = np.hypot(max(ratios) - 1, rate.high / rate.value - 1)
    return Estimate(rate.value, rate.value * max(0, 1 - down), rate.value * (1 + up))


def beyond_seen(replayed: pd.DataFrame, seen: LoadSeen | None) -> str | None:
    """In what the replay went beyond every stretch of the requests that the timings were learned from."""
    served = replayed[replayed["rejected"].isna()]
    if seen is None or served.empty:
        return None
    others = np.mean([mean_in_flight(own) for _, own in served.groupby("replica")]) - 1
    lengths = served["prompt_tokens"] + served["output_tokens"]
    compared: Sequence[tuple[str, float, float]] = (
        ("other requests in flight when one arrives", others, max(seen.in_flight - 1, NEXT_TO_NONE)),
        ("prompt tokens", served["prompt_tokens"].mean(), seen.prompt_tokens),
        ("tokens in prompt and answer", lengths.mean(), seen.request_tokens),
    )
    clauses = [
        f"it averages {asked:,.1f} {what}, and the most seen was {most:,.1f}"
        for what, asked, most in compared
        if asked > BEYOND * most
    ]
    if others + 1 < seen.least_in_flight / FAR_BELOW:
        clauses.append(
            f"it averages {others + 1:,.1f} requests in flight, and the fewest seen was {seen.least_in_flight:,.1f}"
        )
    return "; ".join(clauses) or None
