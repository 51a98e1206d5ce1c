"""Requests that a fit did not see, beside their replay: whether it gets their tails and their attainment right."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.latency import LEAST_IN_TAIL, SPELLED_OUT

# Times the limit on the typical end-to-end latency's error.
ALLOWANCES = {"ttft_s": 3.0, "tpot_s": 1.5, "e2e_s": 1.5}
# An error this small against an objective's limit decides nothing.
SMALL_AGAINST_LIMIT = 0.1


class HeldOut(NamedTuple):
    requests: pd.DataFrame
    """With each metric, and its `predicted_` one."""
    limit_pct: float
    is_paired: bool = True
    """Each was replayed among the requests that it ran with. Or else the routing's luck differs too."""

    def _deviations(self) -> float:
        return 1.0 if self.is_paired else 2.5

    def _both(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        own = self.requests[[metric, f"predicted_{metric}"]].dropna().to_numpy()
        return own[:, 0], own[:, 1]

    def missed_percentile(self, metric: str, share: float, slack_s: float = 0) -> str | None:
        """A clause, if it is missed by more than chance explains. Too few requests show nothing."""
        measured, predicted = self._both(metric)
        if round(len(measured) * (1 - share), 6) < LEAST_IN_TAIL:
            return None
        chance = self._deviations() * np.sqrt(share * (1 - share) / len(measured))
        low, own, high = np.quantile(measured, np.clip([share - chance, share, share + chance], 0, 1))
        replayed, allowed_pct = np.quantile(predicted, share), ALLOWANCES[metric] * self.limit_pct
        factor = 1 + allowed_pct / 100
        if min(low / factor, low - slack_s) <= replayed <= max(high * factor, high + slack_s):
            return None
        return (
            f"the held-out requests' p{100 * share:g} {SPELLED_OUT[metric]} is {own:.3g} s and is replayed as "
            f"{replayed:.3g} s, an error above the limit of {allowed_pct:g}%"
        )

    def _within(self, limits_s: Mapping[str, float], prefix: str, factor: float = 1) -> float:
        is_over = [self.requests[prefix + metric] > factor * limit_s for metric, limit_s in limits_s.items()]
        return float(1 - np.any(is_over, axis=0).mean())

    def missed_attainment(self, limits_s: Mapping[str, float], share: float) -> str | None:
        """A clause. Many requests may lie right at a limit, so that may move by the latency's own allowed error."""
        measured, factor = self._within(limits_s, ""), 1 + self.limit_pct / 100
        chance = (1 + self._deviations()) * np.sqrt(measured * (1 - measured) / len(self.requests))
        slack = max(chance, (1 - share) / 2)  # half the misses that are allowed move a peak by under a tenth
        low, own, high = (self._within(limits_s, "predicted_", each) for each in (1 / factor, 1, factor))
        if low - slack - 2 / len(self.requests) <= measured <= high + slack + 2 / len(self.requests):
            return None
        return f"{measured:.1%} of the held-out requests met the SLOs, and {own:.1%} do in their replay"

    def missed_goal(self, limits_s: Mapping[str, float], share_pct: float | None) -> str | None:
        """Of one latency objective. One on a mean has no share."""
        if not limits_s:
            return None
        if share_pct is None:
            ((metric, limit_s),) = limits_s.items()
            measured, predicted = (each.mean() for each in self._both(metric))
            allowed_s = max(
                ALLOWANCES[metric] * self.limit_pct / 100 * measured, SMALL_AGAINST_LIMIT * limit_s
            )
            clause = f"the held-out requests' mean {SPELLED_OUT[metric]} is {measured:.3g} s, and not {predicted:.3g} s"
            return clause if abs(predicted - measured) > allowed_s else None
        share = share_pct / 100
        tails = (
            self.missed_percentile(each, share, SMALL_AGAINST_LIMIT * limits_s[each]) for each in limits_s
        )
        return self.missed_attainment(limits_s, share) or next(filter(None, tails), None)
