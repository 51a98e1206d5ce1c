"""The concurrency study's jobs, tables and gate, for each of its servers."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from inferlab.records.key import Measuring
from inferlab.studies.concurrency.settings import Limits, server_folder
from inferlab.tasks.devices import on_server
from inferlab.tasks.paths import name_in, tables_in
from inferlab.tasks.task import (
    Check,
    Checked,
    Gate,
    Reporting,
    Study,
    Task,
    Wildcards,
    entry_of,
    twins_before,
    users_file,
)
from inferlab.tasks.timings import trace_file

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.records.job import Job
    from inferlab.studies.concurrency.check import Finding


def _loaded_server(config: "Config", wildcards: Wildcards) -> Task:
    names = config.concurrency.server_names()
    name = name_in(wildcards["server_folder"], default=names[0])
    entry_of(dict.fromkeys(names), name, "concurrency.servers")
    twin = twins_before({each: config.servers.get(each) for each in sorted(names)}, name)
    return Task({"twin": twin}, checks=[Check("concurrency", _check_files)]) | on_server(config, name)


def _of_all_servers(config: "Config", *tables: str) -> dict[str, str]:
    """Each is named `TABLE:SERVER`."""
    names = config.concurrency.server_names()
    return {
        f"{table}:{name}": path
        for name in names
        for table, path in tables_in(server_folder(names, name), *tables).items()
    }


def measure_readout(config: "Config", wildcards: Wildcards) -> Task:
    """The answer to each multiple-choice item, at each concurrency."""
    items = users_file("item_file", config.concurrency.items, "concurrency.items")
    own = Task(config.concurrency.readout(), measuring=Measuring(method=1))
    return _loaded_server(config, wildcards) | items | own


def measure_generation(config: "Config", wildcards: Wildcards) -> Task:
    """Streamed requests at each concurrency, rate and trace."""
    trace = trace_file(config.concurrency.generation.trace, "concurrency.generation")
    own = Task({"loads": config.concurrency.loads(config.check)}, measuring=Measuring(method=1))
    return _loaded_server(config, wildcards) | trace | own


def summarize_readout(config: "Config", wildcards: Wildcards) -> Task:
    return Task()


def summarize_generation(config: "Config", wildcards: Wildcards) -> Task:
    return Task({"objectives": config.concurrency.objectives})


def compare_servers(config: "Config", wildcards: Wildcards) -> Task:
    spec = {"servers": config.concurrency.server_names(), "objectives": config.concurrency.objectives}
    return Task(spec, _of_all_servers(config, "requests", "loads", "decisions"))


def _check_files(config: "Config") -> None:
    from inferlab.formats.items import read_items
    from inferlab.formats.traces import read_trace

    settings, generation = config.concurrency, config.concurrency.generation
    read_items(settings.items, stated=settings.layout)
    if generation.trace and Path(generation.trace).exists():  # or else this run makes it
        read_trace(generation.trace, stated=generation.layout)


def _check_reference(config: "Config") -> None:
    from inferlab.studies.concurrency.check import read_reference

    read_reference(str(config.check.reference))


def _reported_tables(config: "Config") -> list[str]:
    readout = "readout readout_windows decisions levels control readout_failures"
    generation = "requests generation_windows loads latencies generation_failures"
    reported = list(_of_all_servers(config, *readout.split(), *generation.split()).values())
    if len(config.concurrency.server_names()) > 1:
        reported.append("results/concurrency/differences.parquet")
    return reported


def _gated(config: "Config") -> Task:
    limits = config.check
    task = Task({"servers": config.concurrency.server_names(), "limits": limits})
    if limits.needs_generation():
        task |= Task(tables=_of_all_servers(config, "loads", "latencies"))
    if limits.needs_readout():
        task |= Task(tables=_of_all_servers(config, "levels", "decisions"))
    if limits.reference:
        task |= users_file("reference", limits.reference, "check.reference")
        task |= Task(checks=[Check("check.reference", _check_reference)])
    return task


def _measured_afresh(config: "Config") -> list[str]:
    """A server can change while its settings and its identity do not."""
    needed = {
        "measure_generation": config.check.needs_generation(),
        "measure_readout": config.check.needs_readout(),
    }
    return [rule for rule, is_needed in needed.items() if is_needed]


def _validation(job: "Job") -> Iterator[Checked]:
    from inferlab.studies.concurrency.check import generation_findings, read_reference, readout_findings

    limits = job.setting("limits", Limits)
    reference = read_reference(job.input.reference) if limits.reference else None
    for server in job.spec["servers"]:
        findings: list[Finding] = []
        if limits.needs_generation():
            findings += generation_findings(
                job.read(f"loads:{server}"), job.read(f"latencies:{server}"), limits
            )
        if limits.needs_readout():
            findings += readout_findings(
                job.read(f"levels:{server}"), job.read(f"decisions:{server}"), reference, limits
            )
        yield from (finding.checked(server) for finding in findings)


def _reporting() -> Reporting:
    from inferlab.studies.concurrency import section

    return section


CONCURRENCY = Study(
    "concurrency",
    _reported_tables,
    _reporting,
    Gate(_gated, _validation, _measured_afresh, needs_study=False),
)
