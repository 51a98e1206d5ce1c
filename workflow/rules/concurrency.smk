from inferlab.studies.concurrency import study as concurrency


rule measure_readout:
    """Run the multiple-choice test at each concurrency."""
    input:
        unpack(RULES.inputs(concurrency.measure_readout)),
    output:
        readout=update("results/{server_folder}/readout.parquet"),
        readout_windows=update("results/{server_folder}/readout_windows.parquet"),
    log:
        "results/logs/measure_readout/{server_folder}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(concurrency.measure_readout),
    params:
        task=RULES.task(concurrency.measure_readout),
    script:
        "../../scripts/measure_readout.py"


rule summarize_readout:
    """Summarize the multiple-choice test: accuracy, speed and changed answers at each concurrency."""
    input:
        unpack(RULES.inputs(concurrency.summarize_readout)),
        readout="results/{server_folder}/readout.parquet",
        readout_windows="results/{server_folder}/readout_windows.parquet",
    output:
        decisions="results/{server_folder}/decisions.parquet",
        levels="results/{server_folder}/levels.parquet",
        control="results/{server_folder}/control.parquet",
        readout_failures="results/{server_folder}/readout_failures.parquet",
    log:
        "results/logs/summarize_readout/{server_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(concurrency.summarize_readout),
    script:
        "../../scripts/summarize_readout.py"


rule measure_generation:
    """Send streamed requests at each concurrency, rate and trace."""
    input:
        unpack(RULES.inputs(concurrency.measure_generation)),
    output:
        requests=update("results/{server_folder}/requests.parquet"),
        generation_windows=update("results/{server_folder}/generation_windows.parquet"),
    log:
        "results/logs/measure_generation/{server_folder}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(concurrency.measure_generation),
    params:
        task=RULES.task(concurrency.measure_generation),
    script:
        "../../scripts/measure_generation.py"


rule summarize_generation:
    """Compute the latency, throughput and goodput of each load."""
    input:
        unpack(RULES.inputs(concurrency.summarize_generation)),
        requests="results/{server_folder}/requests.parquet",
        generation_windows="results/{server_folder}/generation_windows.parquet",
    output:
        loads="results/{server_folder}/loads.parquet",
        latencies="results/{server_folder}/latencies.parquet",
        generation_failures="results/{server_folder}/generation_failures.parquet",
    log:
        "results/logs/summarize_generation/{server_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(concurrency.summarize_generation),
    script:
        "../../scripts/summarize_generation.py"


rule compare_servers:
    """Compare each server with the first, request by request."""
    input:
        unpack(RULES.inputs(concurrency.compare_servers)),
    output:
        differences="results/concurrency/differences.parquet",
    log:
        "results/logs/compare_servers.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(concurrency.compare_servers),
    script:
        "../../scripts/compare_servers.py"
