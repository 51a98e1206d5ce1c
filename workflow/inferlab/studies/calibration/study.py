"""The jobs, tables and gate of timings that are learned from a server or its log."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from inferlab.studies.calibration.server_tasks import peak_tables
from inferlab.tasks.paths import timings_tables
from inferlab.tasks.task import Check, Checked, Gate, Reporting, Study, Task, Wildcards, entry_of, users_file
from inferlab.tasks.timings import entry_check, shape_table, sizing_table
from inferlab.timings.learned.entry import LearnedSource, LogSource

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.records.job import Job


def _measured_requests(config: "Config", timings: str) -> dict[str, str]:
    return timings_tables(config, timings, *config.sources(LearnedSource)[timings].measured_tables)


def import_log(config: "Config", wildcards: Wildcards) -> Task:
    source = entry_of(config.sources(LogSource), name := wildcards["timings"], "`timings` with a log")
    return users_file("file", source.log, f"timings.{name}.log") | Task(
        {"loads": source.loads, "layout": source.layout, "model": source.model},
        checks=[Check(f"timings.{name}", _check_log, (name,))],
    )


def fit_requests(config: "Config", wildcards: Wildcards) -> Task:
    source = entry_of(
        config.sources(LearnedSource), name := wildcards["timings"], "`timings` with a server or a log"
    )
    model = shape_table(config, name) | (sizing_table(config, name) if source.memory_gib() else {})
    return Task(
        {"fitting": source.fitting(), "hosting": source.hosting()},
        _measured_requests(config, name) | model,
        checks=[entry_check(name)],
    )


def _check_log(config: "Config", name: str) -> None:
    config.sources(LogSource)[name].read()


def _reported_tables(config: "Config") -> list[str]:
    sources = sorted(config.sources(LearnedSource).items())
    return [table for name, source in sources for table in source.reported(name)] + peak_tables(config)


def _gated(config: "Config") -> Task:
    return Task(
        tables={f"fit:{name}": f"results/timings/{name}/fit.parquet" for name in config.learned_names()}
    )


def _validation(job: "Job") -> Iterator[Checked]:
    for name, fit in job.read_each("fit").items():
        (row,) = fit.to_dict("records")
        check = f"latency model {name}: held-out error"
        yield Checked(
            check, row["passed"], row["typical_error_pct"], row["limit_pct"], "%", why=row["reason"]
        )


def _reporting() -> Reporting:
    from inferlab.studies.calibration import section

    return section


CALIBRATION = Study("calibration", _reported_tables, _reporting, Gate(_gated, _validation), is_default=False)
