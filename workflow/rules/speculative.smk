from inferlab.studies.speculative import study as speculative


rule measure_speculation:
    """Compare each speculative decoding setting with plain decoding, one request at a time."""
    input:
        unpack(RULES.inputs(speculative.measure_speculation)),
    output:
        runs=update("results/speculative/runs.parquet"),
        rounds=update("results/speculative/rounds.parquet"),
    log:
        "results/logs/measure_speculation.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(speculative.measure_speculation),
    params:
        task=RULES.task(speculative.measure_speculation),
    script:
        "../../scripts/measure_speculation.py"


rule measure_agreement:
    """Measure how often drafts match the target's answers, and the memory bandwidth."""
    input:
        unpack(RULES.inputs(speculative.measure_agreement)),
    output:
        agreement=update("results/speculative/agreement.parquet"),
        cost_samples=update("results/speculative/cost_samples.parquet"),
    log:
        "results/logs/measure_agreement.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(speculative.measure_agreement),
    params:
        task=RULES.task(speculative.measure_agreement),
    script:
        "../../scripts/measure_agreement.py"


rule measure_under_load:
    """Measure step times, then speculative and plain decoding at each concurrency above 1."""
    input:
        unpack(RULES.inputs(speculative.measure_under_load)),
    output:
        requests=update("results/speculative/load_requests.parquet"),
        steps=update("results/speculative/load_steps.parquet"),
        costs=update("results/speculative/load_costs.parquet"),
        work=update("results/speculative/load_work.parquet"),
    log:
        "results/logs/measure_under_load.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(speculative.measure_under_load),
    params:
        task=RULES.task(speculative.measure_under_load),
    script:
        "../../scripts/measure_under_load.py"


rule count_acceptance:
    """Count each prompt's draft acceptance rate by position."""
    input:
        unpack(RULES.inputs(speculative.count_acceptance)),
        agreement="results/speculative/agreement.parquet",
    output:
        by_request="results/speculative/by_request.parquet",
    log:
        "results/logs/count_acceptance.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(speculative.count_acceptance),
    script:
        "../../scripts/count_acceptance.py"


# It reads no time that the runs took.
rule predict_under_load:
    """Simulate speculative decoding at each concurrency."""
    input:
        unpack(RULES.inputs(speculative.predict_under_load)),
        runs="results/speculative/runs.parquet",
        work="results/speculative/load_work.parquet",
        costs="results/speculative/load_costs.parquet",
        agreement="results/speculative/agreement.parquet",
        by_request="results/speculative/by_request.parquet",
    output:
        predicted="results/speculative/load_predictions.parquet",
        forecast="results/speculative/forecast.parquet",
    log:
        "results/logs/predict_under_load.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(speculative.predict_under_load),
    script:
        "../../scripts/predict_under_load.py"


rule summarize_speculation:
    """Summarize the measured and predicted speed-up at each concurrency, and pick a setting."""
    input:
        unpack(RULES.inputs(speculative.summarize_speculation)),
        runs="results/speculative/runs.parquet",
        rounds="results/speculative/rounds.parquet",
        requests="results/speculative/load_requests.parquet",
        steps="results/speculative/load_steps.parquet",
        costs="results/speculative/load_costs.parquet",
        reads="results/speculative/cost_samples.parquet",
        predicted="results/speculative/load_predictions.parquet",
    output:
        under_load="results/speculative/under_load.parquet",
        floor="results/speculative/floor.parquet",
        summary="results/speculative/summary.parquet",
        acceptance="results/speculative/acceptance.parquet",
        divergences="results/speculative/divergences.parquet",
    log:
        "results/logs/summarize_speculation.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(speculative.summarize_speculation),
    script:
        "../../scripts/summarize_speculation.py"


rule read_acceptance:
    """Read a vLLM server's counters of drafted and accepted tokens."""
    input:
        unpack(RULES.inputs(speculative.read_acceptance)),
    output:
        acceptance=update("results/speculative/servers/{server}/acceptance.parquet"),
    log:
        "results/logs/read_acceptance/{server}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(speculative.read_acceptance),
    script:
        "../../scripts/read_acceptance.py"


rule measure_on_servers:
    """Load a server that speculates and one that does not, alternately at each concurrency."""
    input:
        unpack(RULES.inputs(speculative.measure_on_servers)),
    output:
        requests=update("results/speculative/server_requests.parquet"),
        loads=update("results/speculative/server_loads.parquet"),
    log:
        "results/logs/measure_on_servers.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(speculative.measure_on_servers),
    params:
        task=RULES.task(speculative.measure_on_servers),
    script:
        "../../scripts/measure_on_servers.py"


rule summarize_on_servers:
    """Summarize the speed-up, the acceptance rate and the changed answers at each concurrency."""
    input:
        unpack(RULES.inputs(speculative.summarize_on_servers)),
        requests="results/speculative/server_requests.parquet",
        loads="results/speculative/server_loads.parquet",
    output:
        speedups="results/speculative/server_speedups.parquet",
        doubts="results/speculative/server_doubts.parquet",
    log:
        "results/logs/summarize_on_servers.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(speculative.summarize_on_servers),
    script:
        "../../scripts/summarize_on_servers.py"
