"""The jobs of timings that are fitted to a fleet's metrics."""

import re
from typing import TYPE_CHECKING

from inferlab.prometheus.server import server_of
from inferlab.records.key import Measuring
from inferlab.tasks.paths import timings_tables
from inferlab.tasks.task import Task, Wildcards, entry_of, users_file, users_files
from inferlab.tasks.timings import catalog_release, entry_check, shape_table, sizing_table
from inferlab.timings.learned.prometheus import PrometheusSource
from inferlab.timings.learned.settings import Gating

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config


def names_pattern(config: "Config") -> str:
    """For a wildcard. Other entries' fits have the same paths, and another rule."""
    return "|".join(map(re.escape, config.sources(PrometheusSource))) or "(?!)"


def _source(config: "Config", name: str) -> PrometheusSource:
    return entry_of(config.sources(PrometheusSource), name, "`timings` with prometheus")


def fetch_metrics(config: "Config", wildcards: Wildcards) -> Task:
    """A fleet's history, which Prometheus keeps only for a time. No load is sent."""
    source = _source(config, name := wildcards["timings"])
    own = Task({"selection": source.selection()}, measuring=Measuring(method=1))
    if source.is_url():
        stamped = server_of(source).stamped()
        return own | Task({"prometheus": {key: stamped[key] for key in ("url", "headers")}})
    users_file("files", source.files()[0], f"timings.{name}.prometheus")
    return own | users_files("files", source.files())


def fit_metrics(config: "Config", wildcards: Wildcards) -> Task:
    source = _source(config, name := wildcards["timings"])
    fitting = Gating(**source.model_dump(include=set(Gating.model_fields)))
    return Task(
        {"fitting": fitting, "hosting": source.hosting()} | (catalog_release() if source.gpu else {}),
        timings_tables(config, name, *source.measured_tables)
        | shape_table(config, name)
        | sizing_table(config, name),
        checks=[entry_check(name)],
    )


def rebuild_day(config: "Config", wildcards: Wildcards) -> Task:
    source = _source(config, name := wildcards["timings"])
    return Task(tables=timings_tables(config, name, *source.measured_tables, "fleet"))
