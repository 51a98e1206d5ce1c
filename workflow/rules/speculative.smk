rule measure_speculation:
    """Each way to speculate against plain decoding, for one request at a time."""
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
    """How often the drafts agree with the target's own tokens, and what single steps cost."""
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
    """Acceptance, costs and speed-up for one request at a time."""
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


rule measure_under_load:
    """Step costs by themselves, and then every setting beside plain decoding at each concurrency."""
    input:
        unpack(speculative_inputs),
    output:
        requests="results/speculative/load_requests.parquet",
        steps="results/speculative/load_steps.parquet",
        costs="results/speculative/load_costs.parquet",
        work="results/speculative/load_work.parquet",
    log:
        "results/logs/measure_under_load.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=spec(
            runtime=CONFIG.runtime(),
            decoding=CONFIG.speculative.decoding(),
            loads=CONFIG.speculative.loads(),
        ),
        code=code("measure_under_load"),
    script:
        "../../scripts/measure_under_load.py"


rule count_acceptance:
    """Each prompt's acceptance by position, from the plain generation."""
    input:
        agreement="results/speculative/agreement.parquet",
    output:
        by_request="results/speculative/by_request.parquet",
    log:
        "results/logs/count_acceptance.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(decoding=CONFIG.speculative.decoding()),
        code=code("count_acceptance"),
    script:
        "../../scripts/count_acceptance.py"


rule predict_under_load:
    """The loads on a simulated clock. It reads nothing that they measured."""
    input:
        work="results/speculative/load_work.parquet",
        costs="results/speculative/load_costs.parquet",
        agreement="results/speculative/agreement.parquet",
        by_request="results/speculative/by_request.parquet",
    output:
        predicted="results/speculative/load_predictions.parquet",
    log:
        "results/logs/predict_under_load.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("predict_under_load"),
    script:
        "../../scripts/predict_under_load.py"


rule summarize_under_load:
    """Measured and predicted speed-up at each concurrency, and the setting to use."""
    input:
        requests="results/speculative/load_requests.parquet",
        steps="results/speculative/load_steps.parquet",
        costs="results/speculative/load_costs.parquet",
        predicted="results/speculative/load_predictions.parquet",
    output:
        under_load="results/speculative/under_load.parquet",
    log:
        "results/logs/summarize_under_load.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(temperature=CONFIG.speculative.temperature),
        code=code("summarize_under_load"),
    script:
        "../../scripts/summarize_under_load.py"


rule read_acceptance:
    """A vLLM server's counters of drafted and accepted tokens, since it was started."""
    output:
        acceptance="results/speculative/servers/{server}/acceptance.parquet",
    log:
        "results/logs/read_acceptance/{server}.log",
    conda:
        ENVIRONMENT
    params:
        spec=counters_spec,
        code=code("read_acceptance"),
    script:
        "../../scripts/read_acceptance.py"
