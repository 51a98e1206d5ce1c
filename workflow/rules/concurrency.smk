CONCURRENCY = CONFIG.concurrency
TRACES = [CONCURRENCY.generation.trace] if CONCURRENCY.generation.trace else []


rule measure_readout:
    """Every item in one greedy token, at each concurrency."""
    input:
        **server_inputs(CONCURRENCY.server),
        item_file=lambda wildcards: user_file(CONCURRENCY.items, "concurrency.items"),
    output:
        readout="results/concurrency/readout.parquet",
        readout_windows="results/concurrency/readout_windows.parquet",
    log:
        "results/logs/measure_readout.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(CONCURRENCY.server),
    params:
        spec=spec(**server_settings(CONCURRENCY.server), **CONCURRENCY.readout()),
        code=code("measure_readout"),
    script:
        "../../scripts/measure_readout.py"


rule summarize_readout:
    """Choices, accuracy and speed at each level, and the items that changed."""
    input:
        readout="results/concurrency/readout.parquet",
        readout_windows="results/concurrency/readout_windows.parquet",
    output:
        decisions="results/concurrency/decisions.parquet",
        levels="results/concurrency/levels.parquet",
        control="results/concurrency/control.parquet",
        readout_failures="results/concurrency/readout_failures.parquet",
    log:
        "results/logs/summarize_readout.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(scoring=CONCURRENCY.scoring()),
        code=code("summarize_readout"),
    script:
        "../../scripts/summarize_readout.py"


rule measure_generation:
    """Streamed requests at each concurrency, rate and trace."""
    input:
        **server_inputs(CONCURRENCY.server),
        trace=lambda wildcards: [user_file(path, "concurrency.generation.trace") for path in TRACES],
    output:
        requests="results/concurrency/requests.parquet",
        generation_windows="results/concurrency/generation_windows.parquet",
    log:
        "results/logs/measure_generation.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(CONCURRENCY.server),
    params:
        spec=spec(**server_settings(CONCURRENCY.server), loads=CONCURRENCY.loads()),
        code=code("measure_generation"),
    script:
        "../../scripts/measure_generation.py"


rule summarize_generation:
    """Latency, throughput and goodput of each load."""
    input:
        requests="results/concurrency/requests.parquet",
        generation_windows="results/concurrency/generation_windows.parquet",
    output:
        loads="results/concurrency/loads.parquet",
        latencies="results/concurrency/latencies.parquet",
        generation_failures="results/concurrency/generation_failures.parquet",
    log:
        "results/logs/summarize_generation.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(objectives=CONCURRENCY.objectives),
        code=code("summarize_generation"),
    script:
        "../../scripts/summarize_generation.py"


REPORTED["concurrency"] = [
    *rules.measure_readout.output,
    *rules.summarize_readout.output,
    *rules.measure_generation.output,
    *rules.summarize_generation.output,
]
