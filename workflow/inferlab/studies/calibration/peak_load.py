"""The stretch of a search's traffic that is sent as a real load, in place of traffic that lasts.

A stretch of a minute may be calm or hold a burst, and by luck alone meets the objectives at a rate a fifth above
or below the peak. So many stretches are replayed, and the one is sent that begins to miss them at the peak.
"""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from inferlab.client.sample_size import requests_needed
from inferlab.intervals import Estimate
from inferlab.records.tables import Row
from inferlab.scenario.attainment import Latencies, are_met
from inferlab.scenario.demand import Offered
from inferlab.scenario.scenario import Scenario
from inferlab.search.capacity import find_capacity
from inferlab.search.edge import highest_rate
from inferlab.search.evaluate import Evaluation, evaluate
from inferlab.serving.load import Load

# In times that a request is being served: the warm-up, which is not counted, and the least that is counted.
WARM_UP, LEAST_COUNTED = 2, 5
LEAST_COUNTED_S = 5
AMPLE = 20  # times the requests that the objectives need; a load is no longer, whatever time there is
STRETCHES, SCREENED, BELOW_PEAK_WEIGHT = 48, 2000, 4
FARTHEST_EDGE, MOST_SLOWDOWN, EDGE_STEP = 3, 20, 1.005
MOST_GROWTH = 0.05  # of the wait in each second, which is about the share by which the server is overloaded


def queue_grew(requests: Latencies) -> bool:
    """Under loose objectives, an overloaded server still meets them for as long as a load lasts."""
    ttft_s, arrival_s = np.asarray(requests["ttft_s"]), np.asarray(requests["arrival_s"])
    if len(known := np.flatnonzero(~np.isnan(ttft_s))) < 4:
        return False
    first, *_, last = np.array_split(known, 4)
    growth_s, span_s = (np.median(each[last]) - np.median(each[first]) for each in (ttft_s, arrival_s))
    # A queue that is shorter than one batch comes and goes at any rate.
    batch_s = np.mean((np.asarray(requests["e2e_s"]) - ttft_s)[known])
    return bool(growth_s > max(MOST_GROWTH * span_s, batch_s))


class PeakLoad(NamedTuple):
    requests: Load
    """Those before and after the counted ones keep the server as busy as lasting traffic would."""

    @classmethod
    def of(cls, sent: Row) -> Self:
        arrival_s, prompts, outputs, counted = (
            np.array(sent[name]) for name in ("arrivals_s", "prompt_tokens", "output_tokens", "counted")
        )
        return cls(Load(arrival_s, prompts, outputs, counted=counted))

    def columns(self) -> Row:
        own = self.requests
        return {
            "arrivals_s": own.arrival_s.tolist(),
            "prompt_tokens": own.prompt_tokens.tolist(),
            "output_tokens": own.output_tokens.tolist(),
            "counted": own.is_counted().tolist(),
        }

    def counted_requests(self) -> int:
        return int(self.requests.is_counted().sum())

    def rate_per_s(self) -> float:
        """Of the counted requests, over the time until the next one."""
        counted = np.flatnonzero(self.requests.is_counted())
        first_s, next_s = self.requests.arrival_s[[counted[0], counted[-1] + 1]]
        return len(counted) / float(next_s - first_s)

    def at_rate(self, rate: float) -> "PeakLoad":
        return PeakLoad(replace(self.requests, arrival_s=self.requests.arrival_s * self.rate_per_s() / rate))

    def replay(self, scenario: Scenario) -> Evaluation:
        offered = Offered(self.requests, self.rate_per_s(), self.requests.arrival_s[-1])
        return evaluate(replace(scenario, offered=offered))

    def duration_s(self, scenario: Scenario) -> float:
        """Until the last counted answer has ended."""
        counted = self.replay(scenario).outcome.counted
        return float((counted["arrival_s"] + np.nan_to_num(counted["e2e_s"])).max())

    def is_sustained(self, scenario: Scenario) -> bool:
        counted = self.replay(scenario).outcome.counted
        return are_met(counted, scenario.objectives) and not queue_grew(counted)

    def edge_per_s(self, scenario: Scenario) -> float | None:
        """The highest rate at which its replay is sustained. None if that is far from its own."""
        own = self.rate_per_s()
        least, most = own / FARTHEST_EDGE, own * FARTHEST_EDGE
        if self.at_rate(most).is_sustained(scenario):
            return None
        return highest_rate(
            lambda rate: self.at_rate(rate).is_sustained(scenario), own, least, most, EDGE_STEP
        )

    def lasting_per_s(self, scenario: Scenario) -> Estimate | None:
        """The peak of lasting traffic on the slowest server of that kind which sustains this load."""
        slowdown = highest_rate(
            lambda factor: self.is_sustained(scenario.with_steps_slower(factor)),
            *(1, 1 / MOST_SLOWDOWN, MOST_SLOWDOWN, EDGE_STEP),
        )
        return find_capacity(scenario.with_steps_slower(slowdown), SCREENED).rate_per_s if slowdown else None


class Sizes(NamedTuple):
    warm_up_s: float
    counted_s: float
    after_s: float
    least_requests: int


def _sizes(scenario: Scenario, peak_per_s: float, wanted_s: float) -> Sizes:
    replayed = evaluate(scenario.at_rate(peak_per_s, SCREENED)).outcome.counted
    served_s = float(np.nanmean(replayed["e2e_s"] - replayed["queued_s"]))
    needed = requests_needed(scenario.objectives)
    spare_s = min(wanted_s - (WARM_UP + 1) * served_s, AMPLE * needed / peak_per_s)
    counted_s = max(LEAST_COUNTED * served_s, LEAST_COUNTED_S, spare_s)
    after_s = float(np.nanquantile(replayed["e2e_s"], 0.99))
    return Sizes(WARM_UP * served_s, counted_s, after_s, needed)


def _stretch(traffic: Load, start: int, sizes: Sizes) -> PeakLoad:
    """The traffic begins again where it ends. Made-up words share no prefixes."""
    period_s = traffic.arrival_s[-1] - traffic.arrival_s[0] + 1 / traffic.rate_per_s()
    rounds = 2 + math.ceil(sum(sizes[:3]) / period_s + sizes.least_requests / len(traffic))
    turns, rows = np.divmod(np.arange(start, start + rounds * len(traffic)), len(traffic))
    arrival_s = traffic.arrival_s[rows] + turns * period_s - traffic.arrival_s[start]
    first = int(np.searchsorted(arrival_s, sizes.warm_up_s))
    end = int(np.searchsorted(arrival_s, arrival_s[first] + sizes.counted_s))
    end = max(end, first + sizes.least_requests)
    places = np.arange(max(end + 1, int(np.searchsorted(arrival_s, arrival_s[end - 1] + sizes.after_s))))
    lengths = traffic.prompt_tokens[rows[places]], traffic.output_tokens[rows[places]]
    return PeakLoad(Load(arrival_s[places], *lengths, counted=(places >= first) & (places < end)))


def telling_load(scenario: Scenario, peak_per_s: float, wanted_s: float) -> PeakLoad | None:
    """As it arrives in traffic at the peak. It lasts about `wanted_s`, or longer where that could not tell."""
    lasting = scenario.at_rate(peak_per_s).offered.load
    traffic = lasting.take(np.flatnonzero((lasting.prompt_tokens > 0) & (lasting.output_tokens > 0)))
    sizes, found = _sizes(scenario, peak_per_s, wanted_s), []
    for start in np.arange(STRETCHES) * len(traffic) // STRETCHES:
        load = _stretch(traffic, int(start), sizes)
        if edge := load.edge_per_s(scenario):
            # One with the traffic's mean rate leaves the least to the latency model, and one with less cannot
            # confirm that rate.
            off_edge, off_mean = math.log(edge / load.rate_per_s()), math.log(edge / peak_per_s)
            found.append((abs(off_edge) + max(off_mean, -BELOW_PEAK_WEIGHT * off_mean), load))
    return min(found, key=lambda each: each[0])[1] if found else None
