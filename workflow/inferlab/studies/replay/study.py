"""The replay's jobs, tables and gate."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from inferlab.compiled import warn_once_if_uncompiled
from inferlab.errors import InputError
from inferlab.records.files import paths_of
from inferlab.records.key import Measuring
from inferlab.studies.replay.settings import Cell, Search, WhatIf
from inferlab.tasks.devices import on_device, profiled_model_check
from inferlab.tasks.paths import model_table, tables_in, timings_tables
from inferlab.tasks.task import Check, Checked, Gate, Reporting, Study, Task, Wildcards, entry_of
from inferlab.tasks.timings import check_draft, scenario_tables, trace_file, why_not_priced
from inferlab.timings.learned.entry import LogSource
from inferlab.timings.learned.prometheus import PrometheusSource

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.records.job import Job
    from inferlab.scenario.demand import Demand


OFFERED_COLUMNS = ("arrival_s", "prompt_tokens", "output_tokens")


def _cell(config: "Config", wildcards: Wildcards) -> Cell:
    return entry_of(config.replayed.cells, wildcards["cell"], "replay.cells")


def _traffic(config: "Config", entry: Cell | Search | WhatIf, where: str) -> Task:
    _require_traffic(config)
    return trace_file(entry.trace, where) | Task(
        {"workload": entry.workload(), "log_loads": config.log_loads(entry)},
        checks=[Check(where, _check_replay, (where,))],
    )


def _deployed(config: "Config", cell: Cell) -> Task:
    spec: dict[str, object] = {
        "timings": cell.timings,
        "measure": cell.measure,
        "deployment": cell.deployment(),
        "workload": cell.workload(),
    }
    if config.is_learned(cell.timings):  # which are validated on them
        spec["objectives"] = cell.objectives
    return Task(spec | cell.closed_loop(), scenario_tables(config, cell.timings, cell))


def _profiled(config: "Config", cell: Cell) -> str:
    return timings_tables(config, cell.timings, "dense_samples")["dense_samples"]


def prepare_trace(config: "Config", wildcards: Wildcards) -> Task:
    cell = _cell(config, wildcards)
    return _traffic(config, cell, config.setting_of("cells", wildcards["cell"])) | Task(cell.closed_loop())


def measure_trace(config: "Config", wildcards: Wildcards) -> Task:
    """A trace on the built-in engine, to validate its simulation."""
    cell = _cell(config, wildcards)
    profile = entry_of(config.all_profiles(), cell.timings, "profiles")
    return on_device(config, cell.timings) | Task(
        {"engine": cell.embedded_engine()} | cell.closed_loop(),
        tables_in(f"replay/{wildcards['cell']}", "trace")
        | {"model": model_table(profile.model, "config"), "profiled": _profiled(config, cell)},
        checks=[profiled_model_check(cell.timings)],
        measuring=Measuring(method=1, columns={"trace": OFFERED_COLUMNS}),
    )


def replay_trace(config: "Config", wildcards: Wildcards) -> Task:
    cell, where = _cell(config, wildcards), config.setting_of("cells", wildcards["cell"])
    task = _deployed(config, cell) | Task(checks=[Check(where, _check_replay, (where,))])
    if config.is_catalog(cell.timings) or config.is_learned(cell.timings):
        return task
    return task | Task(tables=timings_tables(config, cell.timings, "attention"))


def replay_with_drift(config: "Config", wildcards: Wildcards) -> Task:
    cell = _cell(config, wildcards)
    return _deployed(config, cell) | Task(tables={"profiled": _profiled(config, cell)})


def find_break_even(config: "Config", wildcards: Wildcards) -> Task:
    speculating = {name: cell for name, cell in config.replayed.cells.items() if cell.speculation}
    return _deployed(config, entry_of(speculating, wildcards["cell"], "replay.cells with speculation"))


def search_capacity(config: "Config", wildcards: Wildcards) -> Task:
    search = entry_of(config.replayed.capacity, name := wildcards["search"], "replay.capacity")
    return _traffic(config, search, config.setting_of("capacity", name)) | Task(
        {"timings": search.timings, "configurations": search.configurations()},
        scenario_tables(config, search.timings, search),
    )


def explore_fleet(config: "Config", wildcards: Wildcards) -> Task:
    entry = entry_of(config.what_ifs(), name := wildcards["search"], "replay.what_if")
    spec = {"timings": entry.timings, "deployment": entry.stated(), "objectives": entry.objectives}
    asked = entry.model_dump(include={"traffic_multiples", "fleet_sizes", "price_per_gpu_hour"})
    asked |= {
        "is_launch_stated": "traffic_multiples" in entry.model_fields_set,
        "cells": list(entry.cells(name)),
    }
    tables = scenario_tables(config, entry.timings, entry)
    if name in config.confirmed_searches():
        tables |= tables_in(f"replay/capacity/{name}", "peak")
    if entry.timings in config.sources(PrometheusSource):
        tables |= tables_in(f"timings/{entry.timings}", "scraped", "histograms", "timeline")
    # Its search has the same traffic and deployment, and so the same checks.
    return _traffic(config, entry, config.setting_of("capacity", name)) | Task(spec | asked, tables)


def _require_traffic(config: "Config") -> None:
    for name, entry in config.what_ifs().items():
        if entry.states_requests():
            continue
        raise InputError(
            f"The latency model {entry.timings} has no record of your traffic, and a what-if needs it. Under "
            f"replay.what_if.{name}, give `timings: {entry.timings}` and a trace, or prompt_tokens, output_tokens and "
            "rate_per_s. For the fit alone, set `studies: [calibration]`."
        )


def summarize_replay(config: "Config", wildcards: Wildcards) -> Task:
    cells, searches = (
        dict(sorted(config.replayed.cells.items())),
        dict(sorted(config.replayed.capacity.items())),
    )
    tables: dict[str, str | list[str]] = {}
    for name, cell in cells.items():
        if cell.measure:
            tables[f"profiled:{cell.timings}"] = _profiled(config, cell)
            tables[f"drifted:{name}"] = f"results/replay/{name}/drifted.parquet"
    tables["runs"] = [f"results/replay/{name}/run.parquet" for name in cells]
    tables["requests"] = [f"results/replay/{name}/requests.parquet" for name in cells]
    tables["measured"] = [
        f"results/replay/{name}/{'measured' if cell.measure else 'trace'}.parquet"
        for name, cell in cells.items()
    ]
    tables["probes"] = [f"results/replay/capacity/{name}/probes.parquet" for name in searches]
    prices = {name: search.price_per_gpu_hour for name, search in searches.items()}
    return Task(
        {"prices": prices, "objectives": {name: cell.objectives for name, cell in cells.items()}}, tables
    )


def _demand(config: "Config", entry: Cell | Search) -> "Demand | None":
    """None where this run makes the trace, and nothing of it can be checked before."""
    from inferlab.scenario.demand import Demand
    from inferlab.scenario.trace import prepare_trace

    log, loads = config.sources(LogSource).get(entry.timings), config.log_loads(entry)
    if log and entry.trace == log.traffic(entry.timings):
        if not (entry.window_s or entry.is_lasting()):  # the check of the log itself covers the rest
            return None
        as_logged = entry.model_copy(update={"layout": log.layout})
        return Demand.of(prepare_trace(log.log, as_logged, loads, log_model=log.model), entry, log.log)
    if entry.trace and not Path(entry.trace).exists():
        return None
    return Demand.of(prepare_trace(entry.trace, entry, loads), entry, entry.trace)


def _check_replay(config: "Config", where: str) -> None:
    warn_once_if_uncompiled()
    entry = config.replays()[where]
    if demand := _demand(config, entry):
        demand.stated()
        sessions = demand.load.sessions
        if isinstance(entry, Cell) and entry.measure and sessions and sessions.waits(bool(entry.concurrency)):
            raise InputError(
                "measure cannot wait for an answer before a session's next turn, as this trace asks."
            )
        if isinstance(entry, Search):
            demand.own_rate_per_s()
    check_draft(entry.speculation, config.model_of_timings(entry.timings))
    for deployment in [entry] if isinstance(entry, Cell) else entry.deployments():
        if reason := why_not_priced(config, entry.timings, deployment):
            raise InputError(reason)


def _reported_tables(config: "Config") -> list[str]:
    reported = paths_of(summarize_replay(config, {}).tables)
    for name in config.what_ifs():
        reported += tables_in(f"replay/what_if/{name}", "headroom", "scenarios", "doubled", "curve").values()
    for name, cell in sorted(config.replayed.cells.items()):
        reported.append(f"results/replay/{name}/timeline.parquet")
        if cell.speculation:
            reported.append(f"results/replay/{name}/break_even.parquet")
    return [*reported, *tables_in("replay", "cells", "latencies", "capacity").values()]


def _gated(config: "Config") -> Task:
    """A what-if's search stands for its cells too."""
    what_ifs = config.what_ifs()
    generated = {cell for name, entry in what_ifs.items() for cell in entry.cells(name)}
    cells = {
        f"cell:{name}": f"results/replay/{name}/run.parquet"
        for name in sorted(config.replayed.cells.keys() - generated)
    }
    searches = {
        f"{'what_if' if name in what_ifs else 'search'}:{name}": f"results/replay/capacity/{name}/probes.parquet"
        for name in sorted(config.replayed.capacity)
    }
    return Task(tables=cells | searches)


def _validation(job: "Job") -> Iterator[Checked]:
    # A sweep may well hold configurations that do not fit. It fails only when none was simulated.
    for kind, words in (("cell", "simulation"), ("search", "search"), ("what_if", "what-if")):
        for name, replays in job.read_each(kind).items():
            count = int(replays["skipped"].isna().sum())
            why = f"it was skipped: {replays['skipped'].iloc[-1]}"
            yield Checked(f"{words} {name}: runs completed", count > 0, count, 1, is_minimum=True, why=why)


def _reporting() -> Reporting:
    from inferlab.studies.replay import section

    return section


REPLAY = Study("replay", _reported_tables, _reporting, Gate(_gated, _validation))
