"""An entry of `timings` with `prometheus`, whose latency model is fitted to a fleet's metrics."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, StringConstraints, field_validator, model_validator

from inferlab.settings import Settings, Text
from inferlab.timings.learned.entry import LearnedSource
from inferlab.timings.learned.selector import matchers_of

UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
USUAL_RANGE_S = UNIT_S["w"]
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
Typed = Annotated[str, BeforeValidator(str)]


class MetricsSelection(Settings):
    model: Text | None = None
    """Selects the label `model_name`, where the metrics cover several models. With `gpu`, its config.json is read
    too, and the fit starts from the catalog."""
    served_model: Text | None = None
    """The value of the label `model_name`. By default `model`."""
    selector: Text | dict[str, Typed] | None = None
    """Labels that select the fleet's series: `{namespace: prod}`, or PromQL's `'pod=~"chat-.*"'`. By default all
    series."""
    range: Annotated[str, StringConstraints(pattern=r"^([1-9]\d{0,5}[smhdw])+$")] | None = None
    """How much history to read, such as `36h` or `14d`. Without `start`, by default one week, or all of an export."""
    start: Time | None = None
    """The start of the time range, such as `2026-03-02T09:00:00Z`, or Unix seconds. It is UTC unless it has an
    offset. By default `range` before `end`."""
    end: Time | None = None
    """The end of the time range. By default `range` after `start` if both are stated, and otherwise now or the end of
    an export."""

    @field_validator("selector")
    @classmethod
    def _check_selector(cls, selector: str | dict[str, str] | None) -> str | dict[str, str] | None:
        matchers_of(selector)
        return selector

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.start and self.end and self.range:
            raise ValueError("give at most two of start, end and range")
        if self.start and self.end and self.start >= self.end:
            raise ValueError("start must be before end")
        return self

    def span_s(self, latest_s: float, usual_s: float) -> tuple[float, float]:
        """In Unix seconds. `latest_s` is now, or the end of an export."""
        range_s = sum(int(count) * UNIT_S[unit] for count, unit in re.findall(r"(\d+)(.)", self.range or ""))
        end_s = min(self.end.timestamp(), latest_s) if self.end else latest_s
        if not self.start:
            return end_s - (range_s or usual_s), end_s
        start_s = self.start.timestamp()
        return start_s, min(end_s, start_s + range_s) if range_s else end_s


class PrometheusSource(MetricsSelection, LearnedSource):
    """A latency model that is fitted to vLLM's or SGLang's metrics in Prometheus. No load is sent."""

    key = "prometheus"
    origin = "Prometheus"
    measured_tables = ("scraped", "intervals", "histograms")

    prometheus: Text
    """The URL before `/api/v1`, in which `${NAME}` is that environment variable. Or a saved export: a file of
    the API's replies, or a folder of such files."""
    api_key_env: Typed | None = None
    """The environment variable that holds a bearer token. By default none is sent."""
    headers: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")], Typed] = {}
    """More HTTP headers, such as `X-Scope-OrgID`. `${NAME}` in a value is that environment variable. Values are never
    saved or logged."""

    @field_validator("headers", mode="before")
    @classmethod
    def _check_headers(cls, headers: object) -> object:
        if not isinstance(headers, dict):  # pydantic's message would quote them
            raise ValueError("expected a mapping such as {X-Scope-OrgID: team}")
        return headers

    @model_validator(mode="after")
    def _check_secrets(self) -> Self:
        # No value is echoed, since it may be the secret.
        if self.is_url() and re.search(r"^[^/]*(//[^/]*)?@|[?#]", self.prometheus):
            raise ValueError(
                "prometheus must look like http://prometheus:9090, with no login and no query. Put a token in the "
                "environment and set api_key_env, or write ${NAME} in one of the headers"
            )
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env, re.ASCII):
            raise ValueError("api_key_env is the name of an environment variable, and not the token")
        return self

    def is_url(self) -> bool:
        return bool(re.search(r"://|^\$\{|^[^/]+:\d+(/|$)", self.prometheus))

    def selection(self) -> MetricsSelection:
        return MetricsSelection(**self.model_dump(include=set(MetricsSelection.model_fields)))

    def described_model(self) -> str | None:
        return self.model if self.memory_gib() else None

    def files(self) -> list[str]:
        if self.is_url():
            return []
        path = Path(self.prometheus).expanduser()
        found = sorted(each for each in path.glob("[!.]*.json*") if each.is_file())
        return list(map(str, found or [path]))

    @classmethod
    def tables(cls, name: str) -> dict[str, str]:
        return dict.fromkeys(("costs", "fit"), f"timings/{name}")

    def traffic(self, name: str) -> str:
        return f"results/timings/{name}/traffic.parquet"

    def daily_traffic(self, name: str) -> str:
        return f"results/timings/{name}/day.parquet"

    def reported(self, name: str) -> list[str]:
        tables = (*self.measured_tables, "costs", "fit", "fleet", "timeline", "windows", "window_errors")
        return [f"results/timings/{name}/{table}.parquet" for table in tables]
