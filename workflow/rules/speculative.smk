rule measure_speculation:
    """Every method and k beside plain decoding."""
    input:
        unpack(speculative_inputs),
    output:
        runs="results/speculative/runs.parquet",
        rounds="results/speculative/rounds.parquet",
    log:
        "results/logs/measure_speculation.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=spec(
            runtime=CONFIG.runtime(),
            decoding=CONFIG.speculative.decoding(),
            repeats=CONFIG.speculative.repeats,
        ),
        code=code("measure_speculation"),
    script:
        "../../scripts/measure_speculation.py"


rule measure_agreement:
    """One plain generation, the proposers' view of it, and the step costs."""
    input:
        unpack(speculative_inputs),
    output:
        agreement="results/speculative/agreement.parquet",
        cost_samples="results/speculative/cost_samples.parquet",
    log:
        "results/logs/measure_agreement.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=spec(runtime=CONFIG.runtime(), decoding=CONFIG.speculative.decoding()),
        code=code("measure_agreement"),
    script:
        "../../scripts/measure_agreement.py"


rule summarize_speculation:
    """Acceptance, costs, and predicted and measured speed-up."""
    input:
        runs="results/speculative/runs.parquet",
        rounds="results/speculative/rounds.parquet",
        forecast="results/speculative/forecast.parquet",
    output:
        summary="results/speculative/summary.parquet",
        acceptance="results/speculative/acceptance.parquet",
        divergences="results/speculative/divergences.parquet",
    log:
        "results/logs/summarize_speculation.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(temperature=CONFIG.speculative.temperature),
        code=code("summarize_speculation"),
    script:
        "../../scripts/summarize_speculation.py"


rule forecast_speculation:
    """The best k without the sweep, and the share of the floor that a step reaches."""
    input:
        agreement="results/speculative/agreement.parquet",
        cost_samples="results/speculative/cost_samples.parquet",
    output:
        forecast="results/speculative/forecast.parquet",
        floor="results/speculative/floor.parquet",
    log:
        "results/logs/forecast_speculation.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(decoding=CONFIG.speculative.decoding()),
        code=code("forecast_speculation"),
    script:
        "../../scripts/forecast_speculation.py"
