localrules:
    tokenize_case,  # it downloads what the run needs


rule tokenize_case:
    """The prompt's tokens. It is apart from the next rule, so that an edit of that one times nothing again."""
    input:
        unpack(lambda wildcards: case_model(wildcards, "tokenizer")),
    output:
        **case_tables("{case}", ["tokens", "parts"]),
    log:
        "results/logs/tokenize_case/{case}.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: canonical_json(
            {"prompt": case_of(wildcards.case).part(Prompt), "run": case_of(wildcards.case).run}
        ),
        code=code("tokenize_case"),
    script:
        "../../scripts/tokenize_case.py"


rule inspect_case:
    """Architecture and sizes, without running the model."""
    input:
        model=lambda wildcards: model_table(case_of(wildcards.case).model, "config"),
        tokens="results/dissect/{case}/tokens.parquet",
    output:
        **case_tables("{case}", ["facts", "sizing", "tensors"]),
    log:
        "results/logs/inspect_case/{case}.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("inspect_case"),
    script:
        "../../scripts/inspect_case.py"


rule measure_case:
    """The first token, sampled answers and times, on the real weights."""
    input:
        unpack(lambda wildcards: case_model(wildcards, "weights")),
        tokens=ancient("results/dissect/{case}/tokens.parquet"),
    output:
        **case_tables("{case}", ["stages", "distribution", "embeddings", "answers", "times"]),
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
