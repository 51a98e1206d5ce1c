rule measure_readout:
    """The answer to each multiple-choice item, at each concurrency."""
    input:
        unpack(lambda wildcards: server_inputs(loaded_server(wildcards))),
        item_file=lambda wildcards: user_file(CONFIG.concurrency.items, "concurrency.items"),
    output:
        readout="results/concurrency/readout.parquet",
        readout_windows="results/concurrency/readout_windows.parquet",
    log:
        "results/logs/measure_readout.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(loaded_server),
    params:
        spec=readout_spec,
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
        spec=spec(scoring=CONFIG.concurrency.scoring()),
        code=code("summarize_readout"),
    script:
        "../../scripts/summarize_readout.py"


rule measure_generation:
    """Streamed requests at each concurrency, rate and trace."""
    input:
        unpack(lambda wildcards: server_inputs(loaded_server(wildcards))),
        trace=generation_traces,
    output:
        requests="results/concurrency/requests.parquet",
        generation_windows="results/concurrency/generation_windows.parquet",
    log:
        "results/logs/measure_generation.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(loaded_server),
    params:
        spec=generation_spec,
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
        spec=spec(objectives=CONFIG.concurrency.objectives),
        code=code("summarize_generation"),
    script:
        "../../scripts/summarize_generation.py"
