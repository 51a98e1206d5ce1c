"""The part of a task that prices steps: its timings, its drafter and its trace."""

import logging
from typing import TYPE_CHECKING

from inferlab.architecture.model_files import installed_catalog
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.speculation import Speculation
from inferlab.tasks.paths import model_table, tables_in, timings_tables
from inferlab.tasks.task import Check, Task, users_file
from inferlab.timings.learned.entry import LearnedSource
from inferlab.timings.operators.entry import FileSource, why_not_timed

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config


def catalog_release() -> dict[str, str | None]:
    catalog = installed_catalog()
    return {"catalog": catalog.release if catalog else None}


def shape_table(config: "Config", timings: str) -> dict[str, str]:
    model = config.model_of_timings(timings)
    return {"shape": model_table(model, "shape")} if model else {}


def sizing_table(config: "Config", timings: str) -> dict[str, str]:
    model = config.model_of_timings(timings)
    return {"timed_sizing": model_table(model, "sizing")} if model else {}


def priced_tables(config: "Config", timings: str) -> dict[str, str]:
    tables, source = shape_table(config, timings), config.timings.get(timings)
    for table, folder in (source or FileSource).tables(timings).items():
        tables |= tables_in(folder, table)
    if source is None:  # a profile differs from imported files only in where its rows lie
        return tables | timings_tables(config, timings, "attention")
    return tables | (sizing_table(config, timings) if source.needs_sizing else {})


def drafter_tables(speculation: Speculation | None) -> dict[str, str]:
    tables: dict[str, str] = {}
    if speculation and speculation.draft:
        tables |= {f"draft_{table}": model_table(speculation.draft, table) for table in ("shape", "sizing")}
    if speculation and speculation.server:
        tables |= tables_in(f"speculative/servers/{speculation.server}", "acceptance")
    elif speculation and speculation.is_studied():
        tables["acceptance"] = "results/speculative/by_request.parquet"
    return tables


def scenario_tables(config: "Config", timings: str, deployment: Deployment) -> dict[str, str]:
    tables = priced_tables(config, timings) | drafter_tables(deployment.speculation)
    is_sized = deployment.kv_blocks and deployment.model_fields_set.isdisjoint({"prefill", "kv_offload"})
    return tables | ({} if is_sized else sizing_table(config, timings))


def trace_file(trace: str | None, setting: str) -> Task:
    return users_file("file", trace, f"{setting}.trace") if trace else Task()


def check_draft(speculation: Speculation | None, target: str | None) -> None:
    if speculation and speculation.draft:
        from inferlab.architecture.described import describe_model
        from inferlab.scenario.drafter import require_same_vocabulary

        draft_shape, _ = describe_model(speculation.draft)
        if target:
            require_same_vocabulary(describe_model(target)[0], draft_shape, speculation.draft)


def _check_entry(config: "Config", name: str) -> None:
    config.timings[name].check()
    if taken := config.timings[name].taken_card():
        logging.getLogger("inferlab").warning("timings.%s: %s", name, taken)


def entry_check(name: str) -> Check:
    return Check(f"timings.{name}", _check_entry, (name,))


def why_not_priced(config: "Config", name: str, deployment: Deployment) -> str | None:
    """As far as that shows before any job has run."""
    source = config.timings.get(name)
    if deployment.prefill and (pool := deployment.prefill_pool()):
        if deployment.prefill.gpu and not config.is_catalog(name):
            from inferlab.scenario.scenario import NO_OTHER_GPU

            return NO_OTHER_GPU.format(name)
        if reason := why_not_priced(config, name, pool):
            return f"In the prefill pool: {reason}"
    if source:
        if deployment.speculation and isinstance(source, LearnedSource) and source.speculates:
            from inferlab.scenario.scenario import SPECULATES_ALREADY

            return SPECULATES_ALREADY.format(name)
        return source.why_not(name, deployment.parallelism(), deployment)
    return why_not_timed(name, deployment.tensor_parallel, config.all_profiles()[name].tensor_parallel)
