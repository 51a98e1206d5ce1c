"""Latency objectives (SLOs), as a user states them."""

import math
import re
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from inferlab.settings import Positive, Settings

METRICS = ("ttft_s", "tpot_s", "e2e_s")
MEAN = "mean"


def _is_seconds(value: object) -> bool:
    try:
        return 0 < float(str(value)) < math.inf
    except ValueError:
        return False


def _statistic(key: object) -> str:
    name = str(key).strip().lower()
    if name == MEAN or (re.fullmatch(r"p\d{1,3}(\.\d{1,4})?", name) and 0 < float(name[1:]) <= 100):
        return name
    raise ValueError(f"{key!r:.40} is no statistic: write mean, or a percentile such as p50, p95 or p99.9")


def _check_limit(value: object) -> object:
    """A union's own message would list a mistake for each of its members."""
    limits = [value]
    if isinstance(value, dict):
        value = dict(sorted((_statistic(key), limit) for key, limit in value.items() if limit is not None))
        limits = list(value.values())
    if value is not None and not all(map(_is_seconds, limits)):
        raise ValueError(
            f"give seconds above 0, such as 2, or seconds by percentile, such as {{p99: 3}} (got {value!r:.60})"
        )
    return value or None


Limit = Annotated[Positive | dict[str, Positive] | None, BeforeValidator(_check_limit)]


class Goal(NamedTuple):
    """One condition on a load. A request that failed or was rejected is within no limit."""

    limits_s: dict[str, float]
    """By metric. A request must be within all of them."""
    share_pct: float | None
    """Of the requests. None where the limit is on the mean."""
    is_percentile: bool = False

    def allowed_misses(self, requests: int) -> int:
        share = (self.share_pct or 0) / 100
        if self.is_percentile:  # it is interpolated between two requests, so both must be within the limit
            return requests - 1 - math.ceil(share * (requests - 1) - 1e-9)
        return requests - math.ceil(share * requests - 1e-9)


class Objectives(Settings):
    """Latency objectives (SLOs). Each is a number of seconds, which `attainment_pct` of the requests must meet
    together, or seconds by statistic, such as `{p99: 3}` or `{mean: 0.5, p95: 1}`. Null is not checked."""

    ttft_s: Limit = 2.0
    tpot_s: Limit = 0.1
    e2e_s: Limit = None
    attainment_pct: Annotated[Positive, Field(le=100)] = 90.0
    """The share of requests that must be answered, and be within every limit that is a plain number."""

    def goals(self) -> list[Goal]:
        """All must hold. The first is that of `attainment_pct`."""
        stated = {metric: limit for metric in METRICS if (limit := getattr(self, metric))}
        plain = {metric: limit for metric, limit in stated.items() if not isinstance(limit, dict)}
        goals = [Goal(plain, self.attainment_pct)]
        for metric in stated:
            for name, limit in () if metric in plain else stated[metric].items():
                goals.append(Goal({metric: limit}, None if name == MEAN else float(name[1:]), name != MEAN))
        return goals

    def request_limits_s(self) -> dict[str, float]:
        """What attainment and goodput hold each request to: a plain limit, or that of the highest percentile."""
        limits: dict[str, float] = {}
        for goal in sorted(self.goals(), key=lambda goal: goal.share_pct or 0):
            limits |= goal.limits_s if goal.share_pct else {}
        return limits
