import hashlib
import os
import re
import shutil
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from inferlab.architecture.model_files import folder_files
from inferlab.client.settings import EMBEDDED
from inferlab.errors import InputError
from inferlab.formats.timing_files import timing_files
from inferlab.pipeline.config import load_config
from inferlab.pipeline.freshness import Freshness
from inferlab.records.fingerprint import PACKAGE
from inferlab.records.stamp import canonical_json, read_stamp
from inferlab.settings import NAME_PATTERN, WORKFLOW_ROOT
from inferlab.studies.dissect.settings import Drawing, Prompt
from inferlab.studies.predictor.settings import LOCAL


@contextmanager
def one_message():
    """Snakemake would wrap the message in a traceback."""
    try:
        yield
    except InputError as error:
        print(f"\ninferlab: {error}", file=sys.stderr, flush=True)
        os._exit(1)


if os.path.exists("config/config.yaml"):

    configfile: "config/config.yaml"


with one_message():
    CONFIG = load_config(config)

ENVIRONMENT = str(WORKFLOW_ROOT / "envs/environment.yaml")
FRESHNESS = Freshness(Path(".snakemake/inferlab-memo.json"))
REPORT_FILES = ["results/report.md", "results/report/numbers.parquet"]
MODELS = {}
REPLAY = CONFIG.replay.or_default()
CASES = dict(sorted(CONFIG.dissect.files().items()))
REPORTED = {}  # each study's rule file lists its tables here, the raw ones included


def spec(**settings):
    """Only a string param triggers a rerun reliably. A function keeps its braces from being expanded."""
    text = canonical_json(settings)
    return lambda wildcards: text


def code(script):
    return FRESHNESS.code(WORKFLOW_ROOT / "scripts" / f"{script}.py")


def template_hash():
    text = (PACKAGE / "report/templates/report.md.j2").read_text(encoding="utf-8")
    return hashlib.sha256(re.sub(r"{#.*?#}\n?", "", text, flags=re.DOTALL).encode()).hexdigest()


def user_file(path, setting):
    """A touch must not rerun anything, so the file's age is ignored and its stamped hash decides."""
    with one_message():
        if not os.path.isfile(path):
            raise InputError(f"{setting}: {path} does not exist, or is not a file.")
    return ancient(path)


def named_entry(entries, name, setting):
    with one_message():
        if name not in entries:
            raise InputError(f"{setting} has no entry {name}. It has: {', '.join(entries) or 'none'}.")
    return entries[name]


def model_table(model, part):
    """The table that pins a model's config, tokenizer or weights to a revision."""
    readable = re.sub(r"[^A-Za-z0-9.-]+", "_", Path(model).name)[:40].lstrip("._-")
    slug = f"{readable or 'model'}-{hashlib.sha256(model.encode()).hexdigest()[:6]}"
    MODELS[slug] = model
    return f"results/models/{slug}/{part}.parquet"


def shape_table(model):
    return model_table(model, "shape")


def timings_source(wildcards):
    return named_entry(CONFIG.timings, wildcards.timings, "timings")


def imported_files(wildcards):
    source = timings_source(wildcards)
    with one_message():
        files = [ancient(file) for file in timing_files(source.path)]
    return {"files": files} | ({"shape": shape_table(source.model)} if source.model else {})


def timings_table(name, table):
    return f"results/profile/{table}.parquet" if name == LOCAL else f"results/timings/{name}/{table}.parquet"


def cost_model_inputs(wildcards):
    with one_message():
        model = CONFIG.model_of_timings(wildcards.timings)
    tables = {table: timings_table(wildcards.timings, table) for table in ("attention", "dense")}
    return tables | ({"shape": shape_table(model)} if model else {})


def replay_cell(wildcards):
    return named_entry(REPLAY.cells, wildcards.cell, "replay.cells")


def capacity_search(wildcards):
    return named_entry(REPLAY.capacity, wildcards.search, "replay.capacity")


def trace_file(entry, setting):
    if entry.trace == "results/concurrency/requests.parquet":  # made by this workflow
        return {"file": entry.trace}
    return {"file": user_file(entry.trace, f"{setting}.trace")} if entry.trace else {}


def priced_inputs(timings):
    return {
        "cost_model": f"results/predictor/{timings}/cost_model.parquet",
        "gate": "results/predictor/gate.parquet",
        "shape": shape_table(CONFIG.model_of_timings(timings)),
    }


def evidence_inputs(entry):
    sizing = {"sizing": model_table(CONFIG.model_of_timings(entry.timings), "sizing")}
    return priced_inputs(entry.timings) | (sizing if entry.device_memory_gib else {})


def cell_spec(wildcards):
    cell = replay_cell(wildcards)
    return canonical_json({"timings": cell.timings, "measure": cell.measure, "deployment": cell.deployment()})


def search_spec(wildcards):
    search = capacity_search(wildcards)
    return canonical_json(
        {"timings": search.timings, "workload": search.workload(), "configurations": search.configurations()}
    )


def speculative_inputs(wildcards):
    models = {role: model_table(name, "weights") for role, name in CONFIG.speculative.models().items()}
    return models | {"prompts": user_file(CONFIG.speculative.prompts, "speculative.prompts")}


def server_settings(name):
    if name == EMBEDDED:
        return {"runtime": CONFIG.runtime(), "engine": CONFIG.embedded}
    return {"server": CONFIG.servers[name]}


def server_inputs(name):
    return {"model": model_table(CONFIG.embedded.model, "weights")} if name == EMBEDDED else {}


def answers_spec(wildcards):
    sampler = named_entry(CONFIG.sampling.settings, wildcards.setting, "sampling.settings")
    settings = {"sampler": sampler, "generating": CONFIG.sampling.generating()}
    if CONFIG.sampling.server != EMBEDDED:
        settings["concurrency"] = CONFIG.sampling.concurrency
    return canonical_json(settings | server_settings(CONFIG.sampling.server))


@cache
def case_of(name):
    named_entry(CASES, name, "dissect.cases")
    with one_message():
        return CONFIG.case(name)


def case_tables(name, tables):
    return {table: f"results/dissect/{name}/{table}.parquet" for table in tables}


def case_model(wildcards, part):
    """A case runs without a tokenizer or weights, so only its config is pinned."""
    model = case_of(wildcards.case).model
    return {
        "model": model_table(model, "config"),
        "files": [ancient(file) for file in folder_files(model, part)],
    }


def measure_case_spec(wildcards):
    case = case_of(wildcards.case)
    sizes = {
        "output_tokens": case.output_tokens(),
        "batch": case.deployment.batch,
        "chunk": case.deployment.max_num_batched_tokens,
    }
    return canonical_json({"runtime": CONFIG.runtime(), "drawing": case.part(Drawing), "sizes": sizes})


def judge_case_inputs(wildcards):
    case = case_of(wildcards.case)
    measured = ["stages", "answers", "times"] * (case.run is not False)
    inputs = case_tables(wildcards.case, ["facts", "sizing", "parts", *measured])
    if case.deployment.timings:
        inputs |= priced_inputs(case.deployment.timings)
    if case.speculation and "speculative" in CONFIG.studies and CONFIG.speculative.target == case.model:
        inputs["speculation"] = "results/speculative/summary.parquet"
    return inputs | {"case": ancient(CASES[wildcards.case])}


def stale_tables(jobs):
    for job in jobs:
        for table in job.output:
            if table.endswith(".parquet") and os.path.exists(table):
                inputs = [str(path) for path in job.input]
                if reason := FRESHNESS.why_stale(str(table), job.params.spec, job.params.code, inputs):
                    yield table, reason
    FRESHNESS.save()


def rerun_stale_tables(dag_class):
    """Snakemake sees edits only through .snakemake/, and skips a missing table whose products exist.

    A table's stamp has neither gap. There is no public way to force a job once the graph is built,
    so this wraps the method that first decides what to run.
    """
    decide = dag_class.update_needrun

    async def decide_with_stamps(dag, *args, **kwargs):
        dag_class.update_needrun = decide
        with one_message():
            for table, reason in stale_tables(dag.jobs):
                logger.info(f"{table} is stale: {reason}.")
                dag.forcefiles.add(table)
        await decide(dag, *args, **kwargs)

    dag_class.update_needrun = decide_with_stamps


def prepare_run():
    from filelock import FileLock, Timeout

    from inferlab.pipeline.preflight import check_pending

    pending = [(job.rule.name, dict(job.wildcards.items())) for job in workflow.dag.needrun_jobs()]
    with one_message():
        # Unlike Snakemake's own lock, this one dies with its process: a killed run needs no --unlock.
        workflow.inferlab_lock = FileLock(".snakemake/inferlab.lock")
        try:
            workflow.inferlab_lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError("Another run is at work in this folder.") from error
        check_pending(CONFIG, pending, measures_here=workflow.local_exec)
    # Should this run fail, no report of the old tables may be left looking current.
    changing = {str(path) for job in workflow.dag.needrun_jobs() for path in job.output}
    if changing & {*REPORT_FILES, *reported_tables(), *tables_of_last_report()}:
        for path in REPORT_FILES:
            Path(path).unlink(missing_ok=True)
        shutil.rmtree("results/report/figures", ignore_errors=True)


def reported_tables():
    return [table for study in CONFIG.reported_studies() for table in REPORTED[study]]


def tables_of_last_report():
    return [entry["path"] for entry in (read_stamp(REPORT_FILES[1]) or {"inputs": []})["inputs"]]


if workflow.is_main_process:
    from snakemake.dag import DAG

    rerun_stale_tables(DAG)


wildcard_constraints:
    case=NAME_PATTERN,
    cell=NAME_PATTERN,
    search=NAME_PATTERN,
    model=NAME_PATTERN,
    part="config|tokenizer|weights",
    setting=NAME_PATTERN,
    timings=NAME_PATTERN,


onstart:
    prepare_run()


onsuccess:
    list(stale_tables(workflow.dag.jobs))  # reads the new stamps now, so the next run need not
