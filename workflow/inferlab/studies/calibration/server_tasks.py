"""The jobs that send load to a live server: its probes, and the loads that confirm its peak."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from inferlab.records.key import Measuring
from inferlab.records.stamp import intact_stamp, is_empty
from inferlab.tasks.devices import on_server
from inferlab.tasks.paths import tables_in
from inferlab.tasks.task import Check, Task, Wildcards, entry_of
from inferlab.tasks.timings import scenario_tables, trace_file
from inferlab.timings.learned.entry import ServerSource

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config

PROBED_COLUMNS = ("arrival_s", "ttft_s", "e2e_s")


def _probed(config: "Config", name: str) -> ServerSource:
    return entry_of(config.sources(ServerSource), name, "`timings` with a server")


def probe_server(config: "Config", wildcards: Wildcards) -> Task:
    """The server's speed, in short bursts and a few loads."""
    source = _probed(config, wildcards["timings"])
    # The fit only says whether to probe again.
    spec, measuring = (
        source.probing() | {"fitting": source.fitting()},
        Measuring(method=1, ignored=["fitting"]),
    )
    return on_server(config, source.server) | Task(spec, measuring=measuring)


def _predicted_peak(config: "Config", name: str) -> Task:
    search = entry_of(config.replayed.capacity, name, "replay.capacity")
    spec = {
        "timings": search.timings,
        "configurations": search.configurations(),
        "workload": search.workload(),
    }
    return trace_file(search.trace, config.setting_of("capacity", name)) | Task(
        spec | {"confirm_s": search.confirm_s},
        scenario_tables(config, search.timings, search) | tables_in(f"replay/capacity/{name}", "probes"),
    )


def confirm_peak(config: "Config", wildcards: Wildcards) -> Task:
    """A few long real loads around the predicted peak."""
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


def peak_tables(config: "Config") -> list[str]:
    """Those that the report reads."""
    searches = config.confirmed_searches() if "replay" in config.studies else []
    tables = ("sent_loads", "peak_loads", "peak")
    return [path for name in searches for path in tables_in(f"replay/capacity/{name}", *tables).values()]
