"""An autoscaler, as a user states it."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inferlab.scenario.pools import Replicas
from inferlab.serving.hpa import Behavior, RateLimit
from inferlab.serving.scaling import DAY_HOURS, Scaling
from inferlab.settings import Count, Natural, Positive, Real, Settings, spelled_as

SCALED_ON = {"running": "running requests", "waiting": "waiting requests", "kv_cache": "KV cache use"}
_SPELLINGS = {
    "running": "running_requests num_requests_running vllm:num_requests_running num_running_reqs",
    "waiting": "waiting_requests queue num_requests_waiting vllm:num_requests_waiting num_queue_reqs",
    "kv_cache": "kv kv_usage kv_cache_use kv_cache_usage kv_cache_usage_perc vllm:kv_cache_usage_perc token_usage",
}
NEEDED = ("metric", "target", "max_replicas")
Metric = Annotated[Literal["running", "waiting", "kv_cache"], spelled_as(_SPELLINGS)]
# The upper bounds are those of Kubernetes' API.
Window = Annotated[Natural, Field(le=3600)]
Interval = Annotated[Count, Field(le=1800)]


def _whole_hour(stated: object) -> object:
    hour = stated.strip().removesuffix(":00") if isinstance(stated, str) else stated
    if ":" in str(hour):
        raise ValueError("a schedule has whole hours, such as 7 or '07:00'")
    return hour


Hour = Annotated[Natural, Field(lt=DAY_HOURS), BeforeValidator(_whole_hour)]


class Pace(Settings):
    """How fast an autoscaler may grow or shrink a fleet: by the larger of `pods` and `pct` in each period. Give one
    or both."""

    pods: Annotated[Natural, Field(le=1024)] = 0
    """The replicas that may be added or removed in a period."""
    pct: Annotated[Natural, Field(le=10_000)] = 0
    """The same, as a percentage of the replicas at the start of the period."""
    period_s: Interval = 15
    """The length of a period."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.pods or self.pct):
            raise ValueError("give pods, pct or both")
        return self


class Autoscale(Settings):
    """Kubernetes' Horizontal Pod Autoscaler as KEDA drives it, which docs/autoscaling.md describes. A plan searches
    `metric`, `target`, the bounds and the stabilisation windows, unless they are stated. Elsewhere `metric`, `target`
    and `max_replicas` are required. With `prefill`, it scales the decode pool."""

    cold_start_s: Annotated[Real, Field(ge=0, le=86_400)] = 180.0
    """The time from requesting a replica until it serves. It is paid for from the start."""
    metric: Metric | None = None
    """What to scale on: running requests, waiting requests, or the share of the KV cache in use."""
    target: Positive | None = None
    """The metric's target for each replica, which is KEDA's `threshold`. For `kv_cache` it is a share, such as
    0.6."""
    min_replicas: Replicas | None = None
    """The smallest fleet. Outside a plan, by default 1."""
    max_replicas: Replicas | None = None
    """The largest fleet."""
    start_replicas: Replicas | None = None
    """The replicas that serve when the traffic begins. By default `replicas`, or the minimum if that is larger."""
    scale_up_window_s: Window | None = None
    """The stabilisation window for scaling up: the fleet grows only to the lowest recommendation in this time.
    Outside a plan, by default 0."""
    scale_down_window_s: Window | None = None
    """The stabilisation window for scaling down: the fleet shrinks only to the highest recommendation in this time.
    Outside a plan, by default 300."""
    scale_up_limit: Pace = Field(default_factory=lambda: Pace(pods=4, pct=100))
    """How fast the fleet may grow. By default 4 pods or 100% in 15 s."""
    scale_down_limit: Pace = Field(default_factory=lambda: Pace(pct=100))
    """How fast the fleet may shrink. By default 100% in 15 s."""
    tolerance: Annotated[Real, Field(ge=0, lt=1)] = 0.1
    """Nothing changes while the metric is within this share of its target."""
    scrape_s: Interval = 15
    """The interval at which Prometheus scrapes the metric."""
    sync_s: Interval = 15
    """The interval at which the autoscaler decides: the controller manager's
    `--horizontal-pod-autoscaler-sync-period`."""
    schedule: dict[Hour, Replicas] = {}
    """The minimum replicas from each of these hours until the next one, such as `{7: 4, 20: 1}`."""
    start_hour: Annotated[Real, Field(ge=0, lt=DAY_HOURS)] | None = None
    """The time of day at which the replayed traffic begins, in the schedule's time zone. A `schedule` needs it."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.target and not self.metric:
            raise ValueError("a target needs its metric: running, waiting or kv_cache")
        if self.metric == "kv_cache" and (self.target or 0) >= 1:
            raise ValueError("a target for kv_cache is a share of the cache below 1, such as 0.6")
        least = {"min_replicas": self.min_replicas, "start_replicas": self.start_replicas}
        least |= {f"the schedule's minimum at {hour}:00": count for hour, count in self.schedule.items()}
        for name, count in least.items():
            if count and self.max_replicas and count > self.max_replicas:
                raise ValueError(f"{name} is {count}, which is above max_replicas, {self.max_replicas}")
        if self.schedule and self.start_hour is None:
            raise ValueError(
                "a schedule needs start_hour: the time of day at which the traffic, or its window_s, begins in the "
                "schedule's time zone, such as 0 for midnight or 12.5 for 12:30"
            )
        return self

    def missing(self) -> list[str]:
        """The keys without which it cannot be replayed."""
        return [name for name in NEEDED if getattr(self, name) is None]

    def hourly_minimums(self) -> tuple[int, ...]:
        """From midnight, when the day's last entry still holds. Empty without a schedule."""
        if not self.schedule:
            return ()
        began = (
            max((each for each in self.schedule if each <= hour), default=max(self.schedule))
            for hour in range(DAY_HOURS)
        )
        return tuple(self.schedule[hour] for hour in began)

    def behavior(self) -> Behavior:
        assert self.max_replicas
        windows = {"up_window_s": self.scale_up_window_s, "down_window_s": self.scale_down_window_s}
        return Behavior(
            min_replicas=self.min_replicas or 1,
            max_replicas=self.max_replicas,
            tolerance=self.tolerance,
            up_limit=RateLimit(**self.scale_up_limit.model_dump()),
            down_limit=RateLimit(**self.scale_down_limit.model_dump()),
            **{name: seconds for name, seconds in windows.items() if seconds is not None},
        )

    def in_words(self) -> str:
        assert self.metric and self.target
        own = self.behavior()
        target = f"{100 * self.target:g}%" if self.metric == "kv_cache" else f"{self.target:g}"
        scheduled = ", ".join(f"{count} from {hour}:00" for hour, count in sorted(self.schedule.items()))
        return (
            f"{own.min_replicas} to {own.max_replicas} replicas, with a target of {target} {SCALED_ON[self.metric]} "
            f"for each, stabilisation windows of {own.up_window_s} s up and {own.down_window_s} s down, and a cold "
            f"start of {self.cold_start_s:g} s" + (f"; at least {scheduled}" if scheduled else "")
        )

    def scaling(self, replicas_a_pod: int) -> Scaling:
        assert self.metric and self.target
        behavior = self.behavior()
        scaling = Scaling(
            metric=self.metric,
            target=self.target,
            behavior=behavior,
            start_replicas=max(self.start_replicas or 1, behavior.min_replicas),
            hourly_minimums=self.hourly_minimums(),
            replicas_a_pod=replicas_a_pod,
            **self.model_dump(include={"cold_start_s", "scrape_s", "sync_s"}),
            start_hour=self.start_hour or 0,
        )
        return scaling._replace(start_replicas=max(scaling.start_replicas, scaling.scheduled_minimum(0)))
