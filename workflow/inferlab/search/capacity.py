"""The highest rate at which a server meets the objectives: found on a sample, and confirmed on the whole trace."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate, clustered_mean
from inferlab.scenario.attainment import are_met, meets
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.traffic import at_rate, rate_per_s, stand_in
from inferlab.search.simulate import simulate
from inferlab.search.steady import STRETCHES, steady_rate
from inferlab.serving.server import Server
from inferlab.timings.pricer import StepPricer

SHARES_OF_SATURATION = (0.01, 0.1, 0.3, 0.5, 0.7, 0.85, 1.0)
IDLE_SHARE = 1e-4
TOLERANCE = 1.02
HEADROOM = 1.1
NEAR_TARGET_PCT, FINE_HALVINGS = 1, 4


class Probe(NamedTuple):
    """One replay at one rate."""

    rate_per_s: float
    is_whole_trace: bool
    requests: int
    sustained: bool
    attainment_pct: Estimate
    rejected_pct: float
    output_tokens_per_s: float
    """Of the requests that were served, over the time in which they arrived."""
    p90_queued_s: float
    p90_ttft_s: float
    p90_tpot_s: float
    beyond_range_pct: float


class Capacity(NamedTuple):
    rate_per_s: Estimate | None
    """None when no rate meets the objectives."""
    confirmation: Probe
    """The whole trace at that rate, or nearly idle."""
    above: Probe | None
    """The whole trace a tenth faster."""
    saturation_per_s: Estimate
    probes: list[Probe]


class _Prober:
    """Replays one trace at any rate, once."""

    def __init__(
        self,
        trace: pd.DataFrame,
        whole: pd.DataFrame,
        server: Server,
        pricer: StepPricer,
        objectives: Objectives,
    ) -> None:
        self._trace, self._server, self._pricer, self._objectives = trace, server, pricer, objectives
        self._is_whole = trace is whole
        # A repeat is no new evidence, so its requests count with the stretch that they repeat.
        distinct = min(len(trace), len(whole))
        self._stretches = pd.Series(np.arange(len(trace)) % distinct * STRETCHES // distinct)
        self.probes: dict[float, Probe] = {}

    def __call__(self, rate: float) -> Probe:
        if rate not in self.probes:
            self.probes[rate] = self._replay(rate)
        return self.probes[rate]

    def _replay(self, rate: float) -> Probe:
        outcome = simulate(at_rate(self._trace, rate), self._server, self._pricer)
        requests = outcome.requests
        met, served = meets(requests, self._objectives), requests["rejected"].isna()
        return Probe(
            rate_per_s=rate,
            is_whole_trace=self._is_whole,
            requests=len(requests),
            sustained=are_met(requests, self._objectives),
            attainment_pct=clustered_mean(met, self._stretches).percent(),
            rejected_pct=100 * (1 - served.mean()),
            output_tokens_per_s=rate * (requests["output_tokens"] * served).mean(),
            p90_queued_s=requests["queued_s"].quantile(0.9),
            p90_ttft_s=requests["ttft_s"].quantile(0.9),
            p90_tpot_s=requests["tpot_s"].quantile(0.9),
            beyond_range_pct=outcome.beyond_range_pct(),
        )


def _bisect(holds: Callable[[float], bool], low: float, high: float) -> float:
    while high > low * TOLERANCE * (1 + 1e-9):
        middle = math.sqrt(low * high)
        if holds(middle):
            low = middle
        else:
            high = middle
    return low


def _as_printed(rate: float) -> float:
    """Rounded down to the report's three digits. Near the edge, rounding up can cost points of attainment."""
    exponent = math.floor(math.log10(rate)) - 2
    return float(f"{math.floor(rate / 10**exponent + 1e-9)}e{exponent}")


def _closer(
    holds: Callable[[float], bool], has_slack: Callable[[float], bool], low: float, most: float
) -> float:
    """Attainment can fall by many points within the search's tolerance."""
    high = min(low * TOLERANCE, most)
    for _ in range(FINE_HALVINGS):
        if not has_slack(low):
            break
        middle = (low + high) / 2
        if holds(middle):
            low = middle
        else:
            high = middle
    return low


def _first_guess(sample: _Prober, saturation: float) -> float | None:
    rates = [share * saturation for share in SHARES_OF_SATURATION]
    verdicts = [sample(rate).sustained for rate in rates]  # all of them, for the figure
    if all(verdicts):
        return math.inf
    if not verdicts[0]:
        return None
    first_miss = verdicts.index(False)
    return _bisect(lambda rate: sample(rate).sustained, rates[first_miss - 1], rates[first_miss])


def highest_rate(holds: Callable[[float], bool], start: float, least: float, most: float) -> float | None:
    """The highest rate that holds, in ever longer strides from a guess."""
    low = high = start
    stride = TOLERANCE
    if holds(start):
        while low < most and holds(high := min(low * stride, most)):
            low, stride = high, stride**2
    else:
        while not holds(low := max(high / stride, least)):
            if low == least:
                return None
            high, stride = low, stride**2
    return _bisect(holds, low, high)


def _crossing(margin: Callable[[float], float], start: float, bound: float) -> float:
    """Going from `start` towards `bound`, the rate at which the margin changes sign."""
    upwards = bound > start
    near, stride = start, HEADROOM
    if (margin(near) >= 0) != upwards:
        return start
    while near != bound:
        far = min(near * stride, bound) if upwards else max(near / stride, bound)
        if (margin(far) >= 0) != upwards:
            return float(near * (far / near) ** (margin(near) / (margin(near) - margin(far))))
        near, stride = far, stride**1.5
    return bound


def _interval(prober: _Prober, rate: float, saturation: Estimate, target_pct: float) -> Estimate:
    """The rates whose attainment the stretches of the trace cannot tell from the target."""
    low = _crossing(lambda each: prober(each).attainment_pct.low - target_pct, rate, rate * IDLE_SHARE)
    high = max(rate, saturation.high)
    if high > rate:
        high = _crossing(lambda each: prober(each).attainment_pct.high - target_pct, rate, high)
    # The edge itself is known only to the tolerance of its search.
    return Estimate(rate, min(low, saturation.low, rate / TOLERANCE), max(high, rate * TOLERANCE))


def find_capacity(
    trace: pd.DataFrame, server: Server, pricer: StepPricer, objectives: Objectives, sampled_requests: int
) -> Capacity:
    """The rate is never above saturation: a finite trace can pass at one whose queue would grow without end.

    For the same reason, a trace much shorter than the sample must also pass when it is repeated.
    """
    sampled = stand_in(trace, sampled_requests)
    if math.isnan(rate_per_s(sampled)):  # every sampled stretch is one burst
        sampled = trace
    is_repeated = len(sampled) > len(trace)
    whole = _Prober(trace, trace, server, pricer, objectives)
    sample = whole if sampled is trace else _Prober(sampled, trace, server, pricer, objectives)
    saturation = steady_rate(trace, server, pricer)
    least, most = IDLE_SHARE * saturation.value, saturation.value

    def holds(rate: float) -> bool:
        rate = _as_printed(rate)
        return (not is_repeated or sample(rate).sustained) and whole(rate).sustained

    def has_slack(rate: float) -> bool:
        return whole(_as_printed(rate)).attainment_pct.value > objectives.attainment_pct + NEAR_TARGET_PCT

    guess = _first_guess(sample, most)
    rate = None
    if guess is not None or holds(least):
        rate = highest_rate(holds, min(guess or SHARES_OF_SATURATION[0] * most, most), least, most)
    # Attainment need not fall evenly, so an edge counts only if a tenth more fails too.
    while rate is not None and rate * HEADROOM < most and holds(rate * HEADROOM):
        rate = highest_rate(holds, rate * HEADROOM, least, most)
    if rate is not None:
        rate = _as_printed(_closer(holds, has_slack, rate, most))

    estimate, confirmation, above = None, whole(rate or _as_printed(least)), None
    if rate is not None:
        above = whole(rate * HEADROOM)
        estimate = _interval(sample if is_repeated else whole, rate, saturation, objectives.attainment_pct)
    probes = list(whole.probes.values())
    if sample is not whole:
        probes += sample.probes.values()
    return Capacity(
        estimate, confirmation, above, saturation, sorted(probes, key=lambda each: each.rate_per_s)
    )
