from inferlab.studies.dissect import study as dissect


localrules:
    tokenize_case,  # it downloads what the run needs


# Apart from the next rule, so that an edit of that one measures nothing again.
rule tokenize_case:
    """Tokenize a case's prompt."""
    input:
        unpack(RULES.inputs(dissect.tokenize_case)),
    output:
        tokens="results/dissect/{case}/tokens.parquet",
        parts="results/dissect/{case}/parts.parquet",
    log:
        "results/logs/tokenize_case/{case}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(dissect.tokenize_case),
    script:
        "../../scripts/tokenize_case.py"


rule inspect_case:
    """Read a case's model architecture and sizes, without running the model."""
    input:
        unpack(RULES.inputs(dissect.inspect_case)),
        tokens="results/dissect/{case}/tokens.parquet",
    output:
        facts="results/dissect/{case}/facts.parquet",
        sizing="results/dissect/{case}/sizing.parquet",
        tensors="results/dissect/{case}/tensors.parquet",
    log:
        "results/logs/inspect_case/{case}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(dissect.inspect_case),
    script:
        "../../scripts/inspect_case.py"


rule measure_case:
    """Measure a case's first token, sampled answers and latency on the real weights."""
    input:
        unpack(RULES.inputs(dissect.measure_case)),
    output:
        stages=update("results/dissect/{case}/stages.parquet"),
        distribution=update("results/dissect/{case}/distribution.parquet"),
        embeddings=update("results/dissect/{case}/embeddings.parquet"),
        answers=update("results/dissect/{case}/answers.parquet"),
        times=update("results/dissect/{case}/times.parquet"),
    log:
        "results/logs/measure_case/{case}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(dissect.measure_case),
    params:
        task=RULES.task(dissect.measure_case),
    script:
        "../../scripts/measure_case.py"


rule judge_case:
    """Check a case's memory, latency and output contract against its policy."""
    input:
        unpack(RULES.inputs(dissect.judge_case)),
    output:
        summary="results/dissect/{case}.parquet",
        latency="results/dissect/{case}/latency.parquet",
        verdicts="results/dissect/{case}/rules.parquet",
    log:
        "results/logs/judge_case/{case}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(dissect.judge_case),
    script:
        "../../scripts/judge_case.py"
