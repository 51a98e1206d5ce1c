"""How far an answer can be off where the timings were learned from requests that left some costs open."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate
from inferlab.latency import mean_in_flight
from inferlab.scenario.attainment import are_met
from inferlab.scenario.basis import Basis
from inferlab.scenario.objectives import METRICS, Objectives
from inferlab.scenario.traffic import at_rate, stand_in
from inferlab.search.capacity import IDLE_SHARE, highest_rate
from inferlab.search.simulate import simulate
from inferlab.search.steady import steady_rate
from inferlab.timings.pricer import LoadSeen

SAMPLED_REQUESTS = 2000
# Beyond the data, the form of the costs may be wrong too, which no other costs of that form can show.
BEYOND_MARGIN = 0.05
BEYOND, FAR_BELOW, NEXT_TO_NONE = 1.15, 2, 0.05


def _sample(trace: pd.DataFrame, basis: Basis) -> pd.DataFrame:
    requests = SAMPLED_REQUESTS * basis.server().replicas
    return trace if len(trace) <= requests else stand_in(trace, requests)


def _means(trace: pd.DataFrame, basis: Basis, concurrency: int | None = None) -> pd.Series:
    return simulate(trace, basis.server(), basis.pricer, concurrency).requests[list(METRICS)].mean()


def mean_latencies(
    trace: pd.DataFrame, replayed: pd.DataFrame, basis: Basis, concurrency: int | None
) -> dict[str, Estimate]:
    """Each between its lowest and its highest under the other costs. Empty where there are none."""
    if not (others := basis.alternatives()):
        return {}
    sample = _sample(trace, basis)
    means = replayed[list(METRICS)].mean()
    usual = means if sample is trace else _means(sample, basis, concurrency)
    ratios = pd.DataFrame([usual, *(_means(sample, each, concurrency) for each in others)]) / usual
    margin = BEYOND_MARGIN if beyond_seen(replayed, basis.pricer.verdict.seen) else 0
    down, up = (np.exp(np.hypot(np.log(ends), margin)) for ends in (ratios.min(), ratios.max()))
    return {
        metric: Estimate(means[metric], means[metric] / down[metric], means[metric] * up[metric])
        for metric in METRICS
    }


def _capacity(sample: pd.DataFrame, basis: Basis, objectives: Objectives, guess: float) -> float:
    server = basis.server()

    def holds(rate: float) -> bool:
        requests = simulate(at_rate(sample, rate), server, basis.pricer).requests
        return are_met(requests, objectives)

    most = steady_rate(sample, server, basis.pricer).value
    return highest_rate(holds, min(guess, most), IDLE_SHARE * most, most) or 0.0


def widened_capacity(rate: Estimate, trace: pd.DataFrame, basis: Basis, objectives: Objectives) -> Estimate:
    """By the costs under which that rate is served worst and best. The trace's own doubt adds to theirs."""
    if not (others := basis.alternatives()):
        return rate
    sample = _sample(trace, basis)
    means = pd.DataFrame([_means(at_rate(sample, rate.value), each) for each in others]).dropna(axis=1)
    extremes = {*means.idxmin(), *means.idxmax()}
    usual = _capacity(sample, basis, objectives, rate.value) or rate.value
    ratios = [1, *(_capacity(sample, others[index], objectives, usual) / usual for index in extremes)]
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
