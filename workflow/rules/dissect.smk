INSPECTED = ["facts", "sizing", "tensors", "tokens", "parts"]
for name in CASES if "dissect" in CONFIG.studies else []:
    model_table(case_of(name).model, "config")
RUN = ["stages", "distribution", "embeddings", "answers", "times"]


localrules:
    inspect_case,  # it downloads what the run needs


rule inspect_case:
    """Tokens, architecture and sizes, without running the model."""
    input:
        unpack(lambda wildcards: case_model(wildcards, "tokenizer")),
    output:
        **case_tables("{case}", INSPECTED),
    log:
        "results/logs/inspect_case/{case}.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: canonical_json(
            {"prompt": case_of(wildcards.case).part(Prompt), "run": case_of(wildcards.case).run}
        ),
        code=code("inspect_case"),
    script:
        "../../scripts/inspect_case.py"


rule measure_case:
    """The first token, sampled answers and times, on the real weights."""
    input:
        unpack(lambda wildcards: case_model(wildcards, "weights")),
        tokens="results/dissect/{case}/tokens.parquet",
    output:
        **case_tables("{case}", RUN),
    log:
        "results/logs/measure_case/{case}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=measure_case_spec,
        code=code("measure_case"),
    script:
        "../../scripts/measure_case.py"


rule judge_case:
    """Memory, latency, the contract and the policy's verdict."""
    input:
        unpack(judge_case_inputs),
    output:
        summary="results/dissect/{case}.parquet",
        latency="results/dissect/{case}/latency.parquet",
        verdicts="results/dissect/{case}/rules.parquet",
    log:
        "results/logs/judge_case/{case}.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: canonical_json({"case": case_of(wildcards.case)}),
        code=code("judge_case"),
    script:
        "../../scripts/judge_case.py"


REPORTED["dissect"] = [
    table
    for name in (CASES if "dissect" in CONFIG.studies else [])
    for table in (
        f"results/dissect/{name}.parquet",
        *case_tables(
            name, [*INSPECTED, *RUN * (case_of(name).run is not False), "latency", "rules"]
        ).values(),
    )
]
