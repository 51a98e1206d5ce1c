# The inputs and specs that depend on a job's wildcards.
from functools import cache

from inferlab.architecture.model_files import folder_files, installed_catalog
from inferlab.formats.timing_files import WHOLE_STEPS, ignored_copies, timing_files
from inferlab.studies.dissect.settings import Drawing, Prompt
from inferlab.studies.replay.settings import Cell


def model_of(wildcards):
    with one_message():
        return model_of_slug(CONFIG, wildcards.model)


def profile_of(wildcards):
    return named_entry(CONFIG.all_profiles(), wildcards.get("profile", LOCAL), "profiles")


def profile_table(wildcards, table):
    return timings_table(CONFIG, wildcards.get("profile", LOCAL), table)


def profile_inputs(*tables):
    def inputs(wildcards):
        shape = model_table(profile_of(wildcards).model, "shape")
        return {table: profile_table(wildcards, table) for table in tables} | {"shape": shape}

    return inputs


def profile_spec(wildcards, **settings):
    profile = profile_of(wildcards)
    return canonical_json({"runtime": profile.runtime(), "timing": profile.timing} | settings)


def attention_spec(wildcards):
    profile = profile_of(wildcards)
    settings = {"grid": profile.attention, "tensor_parallel": profile.tensor_parallel}
    if profile.budget_s:
        settings |= {"budget_s": profile.budget_s, "gate_mape_pct": CONFIG.predictor.gate_mape_pct}
    return profile_spec(wildcards, **settings)


def dense_spec(wildcards):
    profile = profile_of(wildcards)
    return profile_spec(wildcards, grid=profile.dense, tensor_parallel=profile.tensor_parallel)


def timings_source(wildcards):
    return named_entry(CONFIG.timings, wildcards.timings, "timings")


def shape_input(timings):
    with one_message():
        model = CONFIG.model_of_timings(timings)
    return {"shape": model_table(model, "shape")} if model else {}


def imported_files(wildcards):
    with one_message():
        files = [as_typed(file) for file in timing_files(timings_source(wildcards).path)]
    return {"files": files} | shape_input(wildcards.timings)


def import_spec(wildcards):
    source = timings_source(wildcards)
    with one_message():
        return canonical_json(
            {"select": source.selection(), "gpu": source.gpu, "ignored": ignored_copies(source.path)}
        )


def catalog_spec(**settings):
    catalog = installed_catalog()
    return canonical_json(settings | {"catalog": catalog and catalog.release})


def plan_of(wildcards):
    return named_entry(CONFIG.plans(), wildcards.plan, "plan")


def has_whole_steps(timings):
    return timings not in CONFIG.timings or Path(CONFIG.timings[timings].path, WHOLE_STEPS).is_file()


def operator_tables(timings):
    tables = {table: timings_table(CONFIG, timings, table) for table in ("attention", "windowed", "dense")}
    return tables | shape_input(timings)


def for_all_timings(inputs_of):
    """Each input is named `TABLE:TIMINGS`."""
    return {
        f"{table}:{name}": path for name in CONFIG.timings_names() for table, path in inputs_of(name).items()
    }


def audited_tables(timings):
    tables = operator_tables(timings)
    if timings not in CONFIG.timings:
        tables["ceilings"] = timings_table(CONFIG, timings, "ceilings")
    return tables


def gated_tables(timings):
    tables = {
        "attention": timings_table(CONFIG, timings, "attention"),
        "windowed": timings_table(CONFIG, timings, "windowed"),
        "dense": timings_table(CONFIG, timings, "dense"),
        "cost_model": f"results/predictor/{timings}/cost_model.parquet",
    }
    if has_whole_steps(timings):
        tables["step_errors"] = step_check_table(timings, "step_errors")
    if timings not in CONFIG.timings:
        tables["quality"] = timings_table(CONFIG, timings, "quality")
    return tables | shape_input(timings)


def replay_cell(wildcards):
    return named_entry(REPLAY.cells, wildcards.cell, "replay.cells")


def speculating_cells():
    return {name: cell for name, cell in REPLAY.cells.items() if cell.speculation}


def speculating_cell(wildcards):
    return named_entry(speculating_cells(), wildcards.cell, "replay.cells with speculation")


def capacity_search(wildcards):
    return named_entry(REPLAY.capacity, wildcards.search, "replay.capacity")


def trace_file(entry, setting):
    if entry.trace == "results/concurrency/requests.parquet":  # made by this workflow
        return {"file": ancient(entry.trace) if isinstance(entry, Cell) else entry.trace}
    return {"file": user_file(entry.trace, f"{setting}.trace")} if entry.trace else {}


def priced_inputs(timings):
    if CONFIG.is_learned(timings):
        return shape_input(timings) | {
            table: timings_table(CONFIG, timings, table) for table in ("costs", "fit")
        }
    if CONFIG.is_catalog(timings):
        return shape_input(timings) | {
            "catalog": f"results/timings/{timings}/catalog.parquet",
            "timed_sizing": model_table(CONFIG.model_of_timings(timings), "sizing"),
        }
    return shape_input(timings) | {
        "cost_model": f"results/predictor/{timings}/cost_model.parquet",
        "gate": "results/predictor/gate.parquet",
        "gate_parts": "results/predictor/gate_parts.parquet",
    }


@cache
def may_name_a_gpu(timings):
    """A profile's device is not known until it has run."""
    if timings not in CONFIG.timings:
        return CONFIG.all_profiles()[timings].device != "cpu"
    if CONFIG.is_learned(timings):
        return False
    from inferlab.architecture.gpus import recognised_gpu
    from inferlab.formats.timing_origin import read_origin

    source = CONFIG.timings[timings]
    with one_message():
        return bool(source.gpu or recognised_gpu(read_origin(timing_files(source.path)).device or ""))


def drafter_inputs(speculation):
    inputs = {}
    if speculation and speculation.draft:
        inputs |= {f"draft_{table}": model_table(speculation.draft, table) for table in ("shape", "sizing")}
    if speculation and speculation.server:
        inputs["acceptance"] = f"results/speculative/servers/{speculation.server}/acceptance.parquet"
    elif speculation and speculation.is_studied():
        inputs["acceptance"] = "results/speculative/by_request.parquet"
    return inputs


def basis_inputs(entry):
    inputs = priced_inputs(entry.timings) | drafter_inputs(entry.speculation)
    # The embedded engine has the blocks that a measured cell states, whatever the GPU's memory.
    is_sized = not entry.kv_blocks and not getattr(entry, "measure", False)
    if is_sized and (entry.device_memory_gib or may_name_a_gpu(entry.timings)):
        inputs["timed_sizing"] = model_table(CONFIG.model_of_timings(entry.timings), "sizing")
    return inputs


def replay_inputs(wildcards):
    cell = replay_cell(wildcards)
    if CONFIG.is_catalog(cell.timings) or CONFIG.is_learned(cell.timings):
        return basis_inputs(cell)
    return basis_inputs(cell) | {"attention": timings_table(CONFIG, cell.timings, "attention")}


def profile_of_cell(wildcards):
    return named_entry(CONFIG.all_profiles(), replay_cell(wildcards).timings, "profiles")


def workload_settings(entry):
    loads = CONFIG.log_loads(entry)
    return {"workload": entry.workload()} | ({} if loads is None else {"log_loads": loads})


def trace_spec(wildcards):
    cell = replay_cell(wildcards)
    return canonical_json(workload_settings(cell) | cell.closed_loop())


def measure_trace_spec(wildcards):
    cell = replay_cell(wildcards)
    settings = {"runtime": profile_of_cell(wildcards).runtime(), "engine": cell.engine()}
    return canonical_json(settings | cell.closed_loop())


def cell_spec(wildcards):
    cell = replay_cell(wildcards)
    settings = {"timings": cell.timings, "measure": cell.measure, "deployment": cell.deployment()}
    return canonical_json(settings | cell.closed_loop())


def drift_of_measured_cells():
    inputs = {}
    for name, cell in sorted(REPLAY.cells.items()):
        if cell.measure:
            inputs[f"profiled:{cell.timings}"] = timings_table(CONFIG, cell.timings, "dense_samples")
            inputs[f"drifted:{name}"] = f"results/replay/{name}/drifted.parquet"
    return inputs


def search_settings(search):
    return workload_settings(search) | {"timings": search.timings, "configurations": search.configurations()}


def search_spec(wildcards):
    return canonical_json(search_settings(capacity_search(wildcards)))


def speculative_inputs(wildcards):
    models = {role: pinned(name, "weights") for role, name in CONFIG.speculative.models().items()}
    return models | {"prompts": user_file(CONFIG.speculative.prompts, "speculative.prompts")}


@cache
def case_of(name):
    named_entry(CONFIG.dissect.files(), name, "dissect.cases")
    with one_message():
        return CONFIG.case(name)


def case_tables(name, tables):
    return {table: f"results/dissect/{name}/{table}.parquet" for table in tables}


def case_model(wildcards, part):
    """A case runs without a tokenizer or weights, so only its config is pinned."""
    model = case_of(wildcards.case).model
    return {
        "model": pinned(model, "config"),
        "files": [as_typed(file) for file in folder_files(model, part)],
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
    measured = [] if case.run is False else ["stages", "answers", "times"]
    inputs = case_tables(wildcards.case, ["facts", "sizing", "parts", *measured])
    if case.deployment.timings:
        inputs |= priced_inputs(case.deployment.timings)
    if case.speculation and "speculative" in CONFIG.studies and CONFIG.speculative.target == case.model:
        inputs["speculation"] = "results/speculative/summary.parquet"
    return inputs | {"case": as_typed(CONFIG.dissect.files()[wildcards.case])}
