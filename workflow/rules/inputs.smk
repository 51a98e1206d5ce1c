# The inputs and specs that depend on a job's wildcards.
from functools import cache

from inferlab.architecture.model_files import folder_files
from inferlab.client.settings import EMBEDDED
from inferlab.formats.timing_files import timing_files
from inferlab.studies.dissect.settings import Drawing, Prompt
from inferlab.studies.predictor.settings import LOCAL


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
