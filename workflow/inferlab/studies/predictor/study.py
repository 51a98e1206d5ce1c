"""The predictor's jobs, tables and gate."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from inferlab.formats.timing_files import WHOLE_STEPS
from inferlab.settings import LOCAL
from inferlab.tasks.paths import name_in, tables_in, timings_tables
from inferlab.tasks.task import Checked, Gate, Reporting, Study, Task, Wildcards, entry_of, users_files
from inferlab.tasks.timings import entry_check, shape_table
from inferlab.timings.operators.entry import FileSource

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.records.job import Job


OPERATORS = ("attention", "windowed", "dense")


def _has_whole_steps(config: "Config", timings: str) -> bool:
    imported = config.sources(FileSource).get(timings)
    return imported is None or Path(imported.path, WHOLE_STEPS).is_file()


def _step_check_folder(timings: str) -> str:
    return "predictor" if timings == LOCAL else f"predictor/{timings}"


def _operator_tables(config: "Config", timings: str) -> dict[str, str]:
    return timings_tables(config, timings, *OPERATORS) | shape_table(config, timings)


def _of_all_timings(config: "Config", tables_of: Callable[["Config", str], dict[str, str]]) -> dict[str, str]:
    """Each is named `TABLE:TIMINGS`."""
    return {
        f"{table}:{name}": path
        for name in config.timings_names()
        for table, path in tables_of(config, name).items()
    }


def _audited_tables(config: "Config", timings: str) -> dict[str, str]:
    tables = _operator_tables(config, timings)
    if timings not in config.timings:
        tables |= timings_tables(config, timings, "ceilings")
    return tables


def _gated_tables(config: "Config", timings: str) -> dict[str, str]:
    tables = _operator_tables(config, timings) | tables_in(f"predictor/{timings}", "cost_model")
    if _has_whole_steps(config, timings):
        tables |= tables_in(_step_check_folder(timings), "step_errors")
    if timings not in config.timings:
        tables |= timings_tables(config, timings, "quality")
    return tables


def import_timings(config: "Config", wildcards: Wildcards) -> Task:
    source = entry_of(config.sources(FileSource), name := wildcards["timings"], "`timings` with a path")
    return users_files("files", source.files()) | Task(
        source.importing(), shape_table(config, name), checks=[entry_check(name)]
    )


def audit_timings(config: "Config", wildcards: Wildcards) -> Task:
    peaks = {name: source.peaks() for name, source in config.sources(FileSource).items()}
    return Task({"timings": config.timings_names(), "peaks": peaks}, _of_all_timings(config, _audited_tables))


def compare_predictors(config: "Config", wildcards: Wildcards) -> Task:
    return Task(
        {"ablation": config.predictor.ablation()}, timings_tables(config, wildcards["timings"], "attention")
    )


def score_predictors(config: "Config", wildcards: Wildcards) -> Task:
    names = config.timings_names()
    tables = {
        table: [f"results/predictor/{name}/{table}.parquet" for name in names]
        for table in ("fits", "predictions")
    }
    tables["attention"] = [timings_tables(config, name, "attention")["attention"] for name in names]
    return Task({"timings": names}, tables)


def gate_predictor(config: "Config", wildcards: Wildcards) -> Task:
    return Task({"gate_mape_pct": config.predictor.gate_mape_pct}, _of_all_timings(config, _gated_tables))


def fit_cost_model(config: "Config", wildcards: Wildcards) -> Task:
    return Task(tables=_operator_tables(config, wildcards["timings"]))


def check_cost_model(config: "Config", wildcards: Wildcards) -> Task:
    name = name_in(wildcards["predictor_folder"])
    return Task(tables=tables_in(f"predictor/{name}", "cost_model") | timings_tables(config, name, "steps"))


def _reported_tables(config: "Config") -> list[str]:
    reported = [*tables_in("predictor", "audit", "ablation", "curve", "kinds", "gate", "gate_parts").values()]
    for name in config.timings_names():
        reported += timings_tables(config, name, *OPERATORS).values()
        reported += tables_in(f"predictor/{name}", "fits", "predictions", "cost_model").values()
        if _has_whole_steps(config, name):
            reported += tables_in(_step_check_folder(name), "steps", "step_errors").values()
    return reported


def _gated(config: "Config") -> Task:
    return Task(tables=tables_in("predictor", "gate_parts"))


def _validation(job: "Job") -> Iterator[Checked]:
    for row in job.read("gate_parts").to_dict("records"):
        check = f"latency model {row['timings']} at TP {row['tp']}: {row['part']}"
        is_plain = row["error_pct"] > row["limit_pct"] and row["failed_by_drift"] is not True
        why = "" if is_plain else row["failure"]
        yield Checked(check, row["passed"], row["error_pct"], row["limit_pct"], "%", why=why)


def _reporting() -> Reporting:
    from inferlab.studies.predictor import section

    return section


PREDICTOR = Study("predictor", _reported_tables, _reporting, Gate(_gated, _validation))
