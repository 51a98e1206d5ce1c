"""The jobs, tables and gate of dissect, for each case."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from inferlab.architecture.model_files import Part, folder_files
from inferlab.architecture.parallelism import Parallelism
from inferlab.records.key import Measuring
from inferlab.studies.dissect.settings import Case, Drawing, Prompt
from inferlab.tasks.devices import on_device
from inferlab.tasks.paths import model_table, tables_in
from inferlab.tasks.task import Check, Checked, Gate, Reporting, Study, Task, Wildcards, entry_of, users_files
from inferlab.tasks.timings import priced_tables

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.records.job import Job


MEASURED = ("stages", "distribution", "embeddings", "answers", "times")


def _case(config: "Config", wildcards: Wildcards) -> Case:
    entry_of(config.dissect.files(), wildcards["case"], "dissect.cases")
    return config.case(wildcards["case"])


def _with_model(case: Case, part: Part) -> Task:
    """A case runs without a tokenizer or weights, so only its config is pinned."""
    return Task(tables={"model": model_table(case.model, "config")}) | users_files(
        "files", folder_files(case.model, part)
    )


def _checked(wildcards: Wildcards) -> Task:
    return Task(checks=[Check(f"dissect.cases.{wildcards['case']}", _check_case, (wildcards["case"],))])


def tokenize_case(config: "Config", wildcards: Wildcards) -> Task:
    case = _case(config, wildcards)
    return (
        _with_model(case, "tokenizer")
        | _checked(wildcards)
        | Task({"prompt": case.part(Prompt), "run": case.run})
    )


def inspect_case(config: "Config", wildcards: Wildcards) -> Task:
    return _checked(wildcards) | Task(tables={"model": model_table(_case(config, wildcards).model, "config")})


def measure_case(config: "Config", wildcards: Wildcards) -> Task:
    """A case's first token, sampled answers and times."""
    case = _case(config, wildcards)
    sizes = {
        "output_tokens": case.output_tokens(),
        "batch": case.deployment.batch,
        "chunk": case.deployment.measured_chunk(),
    }
    own = Task(
        {"drawing": case.part(Drawing), "sizes": sizes},
        tables_in(f"dissect/{wildcards['case']}", "tokens"),
        measuring=Measuring(method=1, columns={"tokens": ["token_id"]}),
    )
    return on_device(config) | _with_model(case, "weights") | own


def judge_case(config: "Config", wildcards: Wildcards) -> Task:
    case, folder = _case(config, wildcards), f"dissect/{wildcards['case']}"
    tables = tables_in(folder, "facts", "sizing", "parts")
    if case.run is not False:
        tables |= tables_in(folder, "stages", "answers", "times")
    if case.deployment.timings:
        tables |= priced_tables(config, case.deployment.timings)
    is_studied = "speculative" in config.studies and not config.speculative.server
    if case.speculation and is_studied and config.speculative.target == case.model:
        tables["speculation"] = "results/speculative/summary.parquet"
    return Task({"case": case}, tables, files={"case": config.dissect.files()[wildcards["case"]]})


def _check_case(config: "Config", name: str) -> None:
    from inferlab.architecture.described import sizing_at
    from inferlab.architecture.hub import model_folder

    case = config.case(name)
    sizing = sizing_at(model_folder(case.model, "config"))
    sizing.require_split(Parallelism(case.deployment.tensor_parallel))


def _reported_tables(config: "Config") -> list[str]:
    reported = []
    for name in sorted(config.dissect.files()):
        own = ["facts", "sizing", "tensors", "tokens", "parts", "latency", "rules"]
        if config.case(name).run is not False:
            own += MEASURED
        reported += [f"results/dissect/{name}.parquet", *tables_in(f"dissect/{name}", *own).values()]
    return reported


def _gated(config: "Config") -> Task:
    return Task(
        tables={
            f"case:{name}": f"results/dissect/{name}/rules.parquet" for name in sorted(config.dissect.files())
        }
    )


def _validation(job: "Job") -> Iterator[Checked]:
    from inferlab.report.text import unit_of

    for name, rules in job.read_each("case").items():
        if rules.empty:
            yield Checked(f"case {name}: it has no policy", True)
        for rule, passed, value, limit, issue in rules[
            ["rule", "passed", "value", "limit", "issue"]
        ].to_numpy():
            yield Checked(
                f"case {name}: {rule}", passed, value, limit, unit_of(rule), rule.startswith("min_"), issue
            )


def _reporting() -> Reporting:
    from inferlab.studies.dissect import section

    return section


DISSECT = Study("dissect", _reported_tables, _reporting, Gate(_gated, _validation))
