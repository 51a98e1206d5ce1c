PROFILE = CONFIG.profile
TIMED = {"runtime": CONFIG.runtime(), "timing": PROFILE.timing}
ATTENTION_SCRIPT = "measure_attention_adaptively" if PROFILE.budget_s else "measure_attention"
BUDGET = (
    {"budget_s": PROFILE.budget_s, "gate_mape_pct": CONFIG.predictor.gate_mape_pct}
    if PROFILE.budget_s
    else {}
)


rule measure_attention:
    """One layer's attention on one rank, for prefill, decode and mixed steps."""
    input:
        shape=shape_table(PROFILE.model),
    output:
        samples="results/profile/attention_samples.parquet",
    log:
        "results/logs/measure_attention.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=spec(**TIMED, **BUDGET, grid=PROFILE.attention, tensor_parallel=PROFILE.tensor_parallel),
        code=code(ATTENTION_SCRIPT),
    script:
        f"../../scripts/{ATTENTION_SCRIPT}.py"


rule measure_dense:
    """The rest of a layer by token count, the embedding and the output head."""
    input:
        model=model_table(PROFILE.model, "config"),
    output:
        samples="results/profile/dense_samples.parquet",
    log:
        "results/logs/measure_dense.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=spec(**TIMED, grid=PROFILE.dense, tensor_parallel=PROFILE.tensor_parallel),
        code=code("measure_dense"),
    script:
        "../../scripts/measure_dense.py"


rule measure_steps:
    """Steps of the whole model, where it fits."""
    input:
        model=model_table(PROFILE.model, "config"),
    output:
        samples="results/profile/steps_samples.parquet",
    log:
        "results/logs/measure_steps.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=spec(**TIMED, grid=PROFILE.steps),
        code=code("measure_steps"),
    script:
        "../../scripts/measure_steps.py"


rule measure_ceilings:
    """The device's bandwidth and matrix throughput."""
    output:
        samples="results/profile/ceilings_samples.parquet",
    log:
        "results/logs/measure_ceilings.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=spec(**TIMED),
        code=code("measure_ceilings"),
    script:
        "../../scripts/measure_ceilings.py"


rule summarize_timings:
    """A median for each point."""
    input:
        samples="results/profile/{timed}_samples.parquet",
    output:
        table="results/profile/{timed}.parquet",
    log:
        "results/logs/summarize_timings/{timed}.log",
    wildcard_constraints:
        timed="attention|dense|steps|ceilings",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("summarize_timings"),
    script:
        "../../scripts/summarize_timings.py"


rule assess_profile:
    """How noisy the timings were."""
    input:
        attention="results/profile/attention_samples.parquet",
        dense="results/profile/dense_samples.parquet",
        steps="results/profile/steps_samples.parquet",
    output:
        quality="results/profile/quality.parquet",
    log:
        "results/logs/assess_profile.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("assess_profile"),
    script:
        "../../scripts/assess_profile.py"


rule export_vidur:
    """The attention profile as a CSV that Vidur reads."""
    input:
        attention="results/profile/attention.parquet",
        shape=shape_table(PROFILE.model),
    output:
        csv="results/profile/attention_vidur.csv",
    log:
        "results/logs/export_vidur.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("export_vidur"),
    script:
        "../../scripts/export_vidur.py"


REPORTED["profile"] = [
    *expand(
        "results/profile/{timed}{raw}.parquet",
        timed=["attention", "dense", "steps", "ceilings"],
        raw=["_samples", ""],
    ),
    *rules.assess_profile.output,
]
