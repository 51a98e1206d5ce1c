"""The plan's jobs, tables and gate."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from inferlab.architecture.gpus import recognised_gpu
from inferlab.compiled import warn_once_if_uncompiled
from inferlab.errors import InputError
from inferlab.tasks.paths import model_table, tables_in
from inferlab.tasks.task import Check, Checked, Gate, Reporting, Study, Task, Wildcards, entry_of
from inferlab.tasks.timings import (
    catalog_release,
    check_draft,
    drafter_tables,
    entry_check,
    scenario_tables,
    sizing_table,
    trace_file,
    why_not_priced,
)
from inferlab.timings.learned.entry import LearnedSource

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.records.job import Job


def read_catalog(config: "Config", wildcards: Wildcards) -> Task:
    name = wildcards["timings"]
    source = entry_of(config.timings, name, "timings")
    return Task(
        {"source": source} | catalog_release(),
        {table: model_table(str(source.model), table) for table in ("shape", "sizing")},
        checks=[entry_check(name)],
    )


def _can_extrapolate(config: "Config", timings: str) -> bool:
    return bool(recognised_gpu(config.sources(LearnedSource)[timings].gpu or ""))


def search_plan(config: "Config", wildcards: Wildcards) -> Task:
    plan = entry_of(config.plans(), name := wildcards["plan"], "plan")
    if plan.timings:
        spec = {"log_loads": config.log_loads(plan), "model": config.model_of_timings(plan.timings)}
        tables = scenario_tables(config, plan.timings, plan) | sizing_table(config, plan.timings)
        priced = Task(spec | (catalog_release() if _can_extrapolate(config, plan.timings) else {}), tables)
    else:
        model = {"model": model_table(str(plan.model), "config")}
        priced = Task(catalog_release(), drafter_tables(plan.speculation) | model)
    check = Check(f"plan.{name}", _check_plan, (name,))
    return (
        trace_file(plan.trace, f"plan.{name}")
        | priced
        | Task({"plan": plan.without_prices()}, checks=[check])
    )


def rank_plan(config: "Config", wildcards: Wildcards) -> Task:
    return Task({"prices": entry_of(config.plans(), wildcards["plan"], "plan").prices()})


def write_manifests(config: "Config", wildcards: Wildcards) -> Task:
    return Task({"kubernetes": entry_of(config.plans(), wildcards["plan"], "plan").kubernetes})


def _check_plan(config: "Config", name: str) -> None:
    from inferlab.architecture.described import describe_model
    from inferlab.planning.extrapolation import NEEDS_MODEL_AND_GPU
    from inferlab.planning.fleets import demand_of
    from inferlab.timings.catalog.files import require_catalog

    warn_once_if_uncompiled()
    plan = config.plans()[name]
    if plan.trace is None or Path(plan.trace).exists():  # or else this run makes it
        demand_of(plan, log_loads=config.log_loads(plan))
    check_draft(plan.speculation, plan.model or config.model_of_timings(str(plan.timings)))
    if plan.timings and _can_extrapolate(config, plan.timings):
        return
    if plan.timings:
        if len(plan.gpus) > 1:
            raise InputError(NEEDS_MODEL_AND_GPU)
        for deployment in plan.deployments():
            if reason := why_not_priced(config, plan.timings, deployment):
                raise InputError(reason)
        return
    if any(offer.gpu_named(gpu).has_timings for gpu, offer in plan.offers().items()):
        require_catalog()
    describe_model(str(plan.model))


def _reported_tables(config: "Config") -> list[str]:
    searched = ("winners", "dropped", "trials", "sizes", "rate_sizes", "alternatives", "over_time")
    tables = (*searched, "options", "frontier", "rates", "architectures", "manifests/folders")
    return [path for name in sorted(config.plans()) for path in tables_in(f"plan/{name}", *tables).values()]


def _gated(config: "Config") -> Task:
    return Task(
        tables={f"plan:{name}": f"results/plan/{name}/options.parquet" for name in sorted(config.plans())}
    )


def _validation(job: "Job") -> Iterator[Checked]:
    for name, options in job.read_each("plan").items():
        why = f"results/plan/{name}/dropped.parquet has the reason for each GPU"
        check = f"plan {name}: fleets that meet the SLOs"
        yield Checked(check, not options.empty, len(options), 1, is_minimum=True, why=why)


def _reporting() -> Reporting:
    from inferlab.studies.plan import section

    return section


PLAN = Study("plan", _reported_tables, _reporting, Gate(_gated, _validation), is_default=False)
