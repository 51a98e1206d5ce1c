"""Traffic with its days and nights, as an autoscaler meets it."""

import numpy as np

from inferlab.errors import InputError
from inferlab.scenario.demand import Demand, Offered, joined
from inferlab.scenario.shape import APART_S
from inferlab.scenario.traffic import MOST_DRAWN

DAY_S, MOST_DAYS = 86_400, 35
SAME_RATE = 1e-3  # a redrawn trace ends a little sooner or later


class WholeDemand(Demand):
    """It is never repeated, cut to stretches or put on a slower clock, since a cold start takes real time."""

    @classmethod
    def like(cls, demand: Demand) -> Demand:
        if demand.is_drawn or isinstance(demand, cls):
            return demand
        if (days := demand.load.arrival_s[-1] / DAY_S) > MOST_DAYS and not demand.traffic.concurrency:
            raise InputError(
                f"{demand.name} lasts {days:,.0f} days, and the limit with autoscale is {MOST_DAYS}. Check the unit "
                "of its times, or choose a part with window_s."
            )
        return cls(demand.load, demand.traffic, demand.name)

    def _at_rate(self, rate: float, screened: int | None = None) -> Offered:
        copies, duration_s = rate / self.own_rate_per_s(), float(self.load.arrival_s[-1])
        if copies * len(self.load) > MOST_DRAWN:
            raise InputError(
                f"At {rate:g} requests per second, {self.name} would have more requests than the limit of "
                f"{MOST_DRAWN:,}, and with autoscale all are replayed. Choose one day with window_s, or plan a share "
                "of the traffic with traffic_scale."
            )
        if abs(copies - 1) < SAME_RATE:
            return Offered(self.load, rate, duration_s)
        copies = max(copies, 2 / len(self.load))
        load = joined(self._shape, np.zeros(1), self._shape.period_s + APART_S * len(self.load), 0, copies)
        return Offered(
            load, rate, duration_s, f"the trace has {copies:,.4g} times its requests over the same time"
        )


class PartOfDemand(Demand):
    """Cut from traffic that has the stated rate already."""

    def stated(self) -> Offered:
        return self.at_rate(self.own_rate_per_s())
