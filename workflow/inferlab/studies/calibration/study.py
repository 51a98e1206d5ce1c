"""The jobs, tables and gate of timings that are learned from a server or its log."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from inferlab.records.key import Measuring
from inferlab.records.stamp import intact_stamp, is_empty
from inferlab.tasks.devices import on_server
from inferlab.tasks.paths import tables_in, timings_tables
from inferlab.tasks.task import Check, Gate, Reporting, Study, Task, Wildcards, entry_of, users_file
from inferlab.tasks.timings import entry_check, scenario_tables, shape_table, sizing_table, trace_file
from inferlab.timings.learned.entry import LearnedSource, LogSource, ServerSource

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.records.job import Job


PROBED_COLUMNS = ("arrival_s", "ttft_s", "e2e_s")


def _probed(config: "Config", name: str) -> ServerSource:
    return entry_of(config.sources(ServerSource), name, "timings with a server")


def _measured_requests(config: "Config", timings: str) -> dict[str, str]:
    return timings_tables(config, timings, *config.sources(LearnedSource)[timings].measured_tables)


def probe_server(config: "Config", wildcards: Wildcards) -> Task:
    """The server's speed, in short bursts and a few loads."""
    source = _probed(config, wildcards["timings"])
    return on_server(config, source.server) | Task(
        source.probing(), measuring=Measuring(method=1), usual_s=130
    )


def import_log(config: "Config", wildcards: Wildcards) -> Task:
    source = entry_of(config.sources(LogSource), name := wildcards["timings"], "timings with a log")
    return users_file("file", source.log, f"timings.{name}.log") | Task(
        {"loads": source.loads, "layout": source.layout},
        checks=[Check(f"timings.{name}", _check_log, (name,))],
    )


def fit_requests(config: "Config", wildcards: Wildcards) -> Task:
    source = entry_of(
        config.sources(LearnedSource), name := wildcards["timings"], "timings with a server or a log"
    )
    model = shape_table(config, name) | (sizing_table(config, name) if source.memory_gib() else {})
    return Task(
        {"fitting": source.fitting(), "hosting": source.hosting()},
        _measured_requests(config, name) | model,
        checks=[entry_check(name)],
    )


def _predicted_peak(config: "Config", name: str) -> Task:
    search = entry_of(config.replayed.capacity, name, "replay.capacity")
    spec = {
        "timings": search.timings,
        "configurations": search.configurations(),
        "workload": search.workload(),
    }
    return trace_file(search.trace, f"replay.capacity.{name}") | Task(
        spec | {"confirm_s": search.confirm_s},
        scenario_tables(config, search.timings, search) | tables_in(f"replay/capacity/{name}", "probes"),
    )


def confirm_peak(config: "Config", wildcards: Wildcards) -> Task:
    """A few real loads around the predicted peak."""
    predicted = _predicted_peak(config, wildcards["search"])
    search = config.replayed.capacity[wildcards["search"]]
    source = _probed(config, search.timings)
    own = Task(
        {
            "objectives": search.objectives,
            "max_concurrency": source.max_concurrency,
            "fitting": source.fitting(),
        },
        {"probed": f"results/timings/{search.timings}/probes.parquet"},
        # What the prediction was learned from counts, and not the prediction, which any upgrade may move.
        measuring=Measuring(
            method=1, columns={"probed": PROBED_COLUMNS}, ignored=["timings", "configurations"]
        ),
        usual_s=180,
    )
    task = predicted | on_server(config, source.server) | own
    # Only the job knows whether there is a peak to confirm. Where there was none, the server need not answer.
    earlier = Path(f"results/replay/capacity/{wildcards['search']}/peak_loads.parquet")
    checks = [each._replace(function=_if_loads_were_sent, arguments=(earlier, each)) for each in task.checks]
    return replace(task, checks=checks)


def judge_peak(config: "Config", wildcards: Wildcards) -> Task:
    return _predicted_peak(config, wildcards["search"])


def _if_loads_were_sent(config: "Config", loads: Path, check: Check) -> None:
    if intact_stamp(loads) and not is_empty(loads):
        check.function(config, *check.arguments)


def _check_log(config: "Config", name: str) -> None:
    config.sources(LogSource)[name].read()


def _reported_tables(config: "Config") -> list[str]:
    reported: list[str] = []
    for name in config.learned_names():
        reported += _measured_requests(config, name).values()
        reported += timings_tables(config, name, "costs", "fit", "held_out", "errors").values()
    if "replay" in config.studies:
        for name in config.confirmed_searches():
            reported += tables_in(f"replay/capacity/{name}", "sent_loads", "peak_loads", "peak").values()
    return reported


def _gated(config: "Config") -> Task:
    return Task(
        tables={f"fit:{name}": f"results/timings/{name}/fit.parquet" for name in config.learned_names()}
    )


def _failures(job: "Job") -> Iterator[str]:
    for name, fit in job.read_each("fit").items():
        if not fit["passed"].item():
            yield f"timings {name}: {fit['reason'].item()}"


def _reporting() -> Reporting:
    from inferlab.studies.calibration import section

    return section


CALIBRATION = Study("calibration", _reported_tables, _reporting, Gate(_gated, _failures), is_default=False)
