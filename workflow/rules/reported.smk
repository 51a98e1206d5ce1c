# Each study's tables in the report, the raw ones included.
def plan_tables():
    tables = ["winners", "dropped", "trials", "options"]
    return expand("results/plan/{plan}/{table}.parquet", plan=sorted(CONFIG.plans()), table=tables)


def profile_tables():
    timed = ["attention", "dense", "steps", "ceilings"]
    tables = [*(f"{name}_samples" for name in timed), *timed, "windowed", "products", "quality"]
    compared = ["catalog_shapes", "catalog_parts", "card"]
    return [
        timings_table(CONFIG, name, table)
        for name in CONFIG.all_profiles()
        for table in (tables + compared if may_name_a_gpu(name) else tables)
    ]


def predictor_tables():
    names = CONFIG.timings_names()
    return [
        *(
            timings_table(CONFIG, name, table)
            for name in names
            for table in ("attention", "windowed", "dense")
        ),
        *expand(
            "results/predictor/{timings}/{table}.parquet",
            timings=names,
            table=["fits", "predictions", "cost_model"],
        ),
        *rules.audit_timings.output,
        *rules.score_predictors.output,
        *rules.gate_predictor.output,
        *(
            step_check_table(name, table)
            for name in filter(has_whole_steps, names)
            for table in ("steps", "step_errors")
        ),
    ]


def replay_tables():
    return [
        *rules.summarize_replay.input,
        *expand("results/replay/{cell}/timeline.parquet", cell=sorted(REPLAY.cells)),
        *expand(rules.find_break_even.output, cell=sorted(speculating_cells())),
        *rules.summarize_replay.output,
    ]


def speculative_tables():
    return [
        *rules.measure_speculation.output,
        *rules.measure_agreement.output,
        *rules.summarize_speculation.output,
        *rules.forecast_speculation.output,
        *under_load_tables(),
    ]


def under_load_tables():
    """A user who keeps older measurements is not made to take this one unasked."""
    measured = rules.measure_under_load.output
    if CONFIG.keep_measurements and not CONFIG.speculative.concurrency and not os.path.exists(measured[0]):
        return []
    return [
        *measured,
        *rules.count_acceptance.output,
        *rules.predict_under_load.output,
        *rules.summarize_under_load.output,
    ]


def sampling_tables():
    own = (rules.scan_log, rules.continue_sweep, rules.score_answers, rules.compare_samplers)
    return [*first_answers(), *(table for rule in own for table in rule.output)]


def concurrency_tables():
    own = (
        rules.measure_readout,
        rules.summarize_readout,
        rules.measure_generation,
        rules.summarize_generation,
    )
    tables = list(load_tables(*(table for rule in own for table in rule.output.keys())).values())
    return [*tables, *rules.compare_servers.output] if len(SERVERS) > 1 else tables


def calibration_tables():
    tables = []
    for name in CONFIG.learned_names():
        tables += [*measured_requests(name).values(), *expand(rules.fit_requests.output, timings=name)]
    return tables + expand(
        rules.confirm_peak.output, search=if_studied("replay", CONFIG.confirmed_searches())
    )


def dissect_tables():
    tables = []
    for name in sorted(CONFIG.dissect.files()):
        own = ["facts", "sizing", "tensors", "tokens", "parts", "latency", "rules"]
        if case_of(name).run is not False:
            own += rules.measure_case.output.keys()
        tables += [f"results/dissect/{name}.parquet", *case_tables(name, own).values()]
    return tables


def reported_tables():
    tables_of = {
        "plan": plan_tables,
        "profile": profile_tables,
        "predictor": predictor_tables,
        "calibration": calibration_tables,
        "replay": replay_tables,
        "speculative": speculative_tables,
        "sampling": sampling_tables,
        "concurrency": concurrency_tables,
        "dissect": dissect_tables,
    }
    return [table for study in CONFIG.reported_studies() for table in tables_of[study]()]


def if_studied(study, values):
    return sorted(values) if study in CONFIG.reported_studies() else []
