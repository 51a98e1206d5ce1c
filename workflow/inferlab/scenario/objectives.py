"""Latency objectives (SLOs), as a user states them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple, TypeVar

from pydantic import BeforeValidator, Field

from inferlab.errors import InputError
from inferlab.settings import Positive, Settings

METRICS = ("ttft_s", "tpot_s", "e2e_s")
MEAN = "mean"
T = TypeVar("T")


def _is_seconds(value: object) -> bool:
    try:
        return 0 < float(str(value)) < math.inf
    except ValueError:
        return False


def _statistic(key: object) -> str:
    name = str(key).strip().lower()
    if name == MEAN:
        return name
    if re.fullmatch(r"p\d{1,3}(\.\d{1,4})?", name) and 0 < float(name[1:]) <= 100:
        return f"p{float(name[1:]):g}"
    raise ValueError(f"{key!r:.40} is not a statistic: write mean, or a percentile such as p50, p95 or p99.9")


def _by_statistic(stated: Iterable[tuple[object, T]]) -> dict[str, T]:
    limits: dict[str, T] = {}
    for key, limit in stated:
        if (name := _statistic(key)) in limits:
            raise ValueError(f"{name} has two limits")
        limits[name] = limit
    return dict(sorted(limits.items()))


def _check_limit(value: object) -> object:
    """A union's own message would list a mistake for each of its members."""
    limits = [value]
    if isinstance(value, dict):
        value = _by_statistic((key, limit) for key, limit in value.items() if limit is not None)
        limits = list(value.values())
    if value is not None and not all(map(_is_seconds, limits)):
        raise ValueError(
            f"give seconds above 0, such as 2, or seconds by percentile, such as {{p99: 3}} (got {value!r:.60})"
        )
    return value or None


Limit = Annotated[Positive | dict[str, Positive] | None, BeforeValidator(_check_limit)]


def limit_of(texts: Sequence[str], flag: str) -> float | dict[str, float]:
    """From each use of a command-line flag such as `--ttft`: `1`, `p99=3`, `p99:3` or `p50=0.5,p99=3`."""
    parts = [re.split("[=:]", part) for text in texts for part in text.split(",")]
    given = f"{flag} {','.join(texts)!r:.60}"
    if len(parts) == 1 and len(parts[0]) == 1 and _is_seconds(parts[0][0]):
        return float(parts[0][0])
    if not parts or not all(len(part) == 2 and _is_seconds(part[1]) for part in parts):
        raise InputError(
            f"{given}: give one number of seconds above 0, such as 0.5, or seconds by percentile, such as "
            "p99=3 or p50=0.5,p99=3."
        )
    try:
        return _by_statistic((name, float(seconds)) for name, seconds in parts)
    except ValueError as error:
        raise InputError(f"{given}: {error}.") from error


class Goal(NamedTuple):
    """One condition on a load. A request that failed or was rejected is within no limit."""

    limits_s: dict[str, float]
    """By metric. A request must be within all of them."""
    share_pct: float | None
    """Of the requests. None where the limit is on the mean."""
    is_percentile: bool = False

    def statistic(self) -> str | None:
        """None for the goal of `attainment_pct`."""
        if self.share_pct is None:
            return MEAN
        return f"p{self.share_pct:g}" if self.is_percentile else None

    def setting(self) -> str:
        """Under `objectives`, such as `ttft_s.p99`."""
        return f"{next(iter(self.limits_s))}.{self.statistic()}" if self.statistic() else "attainment_pct"

    def allowed_misses(self, requests: int) -> int:
        share = (self.share_pct or 0) / 100
        if self.is_percentile:  # it is interpolated between two requests, so both must be within the limit
            return requests - 1 - math.ceil(share * (requests - 1) - 1e-9)
        return requests - math.ceil(share * requests - 1e-9)


class Objectives(Settings):
    """Latency objectives (SLOs). Each is either a number of seconds, which `attainment_pct` of the requests must
    meet, or seconds by statistic, such as `{p99: 3}` or `{mean: 0.5, p95: 1}`. Null switches one off."""

    ttft_s: Limit = 2.0
    """The limit on the time to first token (TTFT)."""
    tpot_s: Limit = 0.1
    """The limit on the time per output token (TPOT), after the first."""
    e2e_s: Limit = None
    """The limit on the end-to-end latency. By default there is none."""
    attainment_pct: Annotated[Positive, Field(le=100)] = 90.0
    """The percentage of requests that must succeed and meet all limits that are plain numbers."""

    def __hash__(self) -> int:
        return hash(self.model_dump_json())  # pydantic's own cannot hash a mapping

    def scaled(self, metric: str, factor: float) -> "Objectives":
        limit = getattr(self, metric)
        if isinstance(limit, dict):
            return self.model_copy(update={metric: {name: factor * each for name, each in limit.items()}})
        return self.model_copy(update={metric: limit and factor * limit})

    def goals(self) -> list[Goal]:
        """All must hold. The first is that of `attainment_pct`."""
        stated = {metric: limit for metric in METRICS if (limit := getattr(self, metric))}
        plain = {metric: limit for metric, limit in stated.items() if not isinstance(limit, dict)}
        goals = [Goal(plain, self.attainment_pct)]
        for metric in stated:
            for name, limit in () if metric in plain else stated[metric].items():
                goals.append(Goal({metric: limit}, None if name == MEAN else float(name[1:]), name != MEAN))
        return goals

    def statistic_of(self, metric: str) -> str:
        """What a table or a figure shows of a metric: its objective's own statistic, the highest if it has several."""
        if not isinstance(limit := getattr(self, metric), dict):
            return f"p{self.attainment_pct:g}"
        return str(max(limit, key=lambda name: 0 if name == MEAN else float(name[1:])))

    def shown_statistics(self) -> dict[str, str]:
        """By each metric that has a limit, such as `{"ttft_s": "p99"}`. If none has, the two that usually do."""
        limited = [metric for metric in METRICS if getattr(self, metric)]
        return {metric: self.statistic_of(metric) for metric in limited or ("ttft_s", "tpot_s")}

    def shown_limit_s(self, metric: str) -> float | None:
        """The limit on `statistic_of` that metric."""
        limit: float | dict[str, float] | None = getattr(self, metric)
        return limit[self.statistic_of(metric)] if isinstance(limit, dict) else limit

    def request_limits_s(self) -> dict[str, float]:
        """What attainment and goodput hold each request to: a plain limit, or that of the highest percentile."""
        limits: dict[str, float] = {}
        for goal in sorted(self.goals(), key=lambda goal: goal.share_pct or 0):
            limits |= goal.limits_s if goal.share_pct else {}
        return limits
