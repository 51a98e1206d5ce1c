# The rules of concurrency.smk again, for each further entry of `concurrency.servers`.
use rule measure_readout as measure_readout_named with:
    output:
        readout="results/concurrency/servers/{server}/readout.parquet",
        readout_windows="results/concurrency/servers/{server}/readout_windows.parquet",
    log:
        "results/logs/measure_readout_named/{server}.log",


use rule summarize_readout as summarize_readout_named with:
    input:
        readout="results/concurrency/servers/{server}/readout.parquet",
        readout_windows="results/concurrency/servers/{server}/readout_windows.parquet",
    output:
        decisions="results/concurrency/servers/{server}/decisions.parquet",
        levels="results/concurrency/servers/{server}/levels.parquet",
        control="results/concurrency/servers/{server}/control.parquet",
        readout_failures="results/concurrency/servers/{server}/readout_failures.parquet",
    log:
        "results/logs/summarize_readout_named/{server}.log",


use rule measure_generation as measure_generation_named with:
    output:
        requests="results/concurrency/servers/{server}/requests.parquet",
        generation_windows="results/concurrency/servers/{server}/generation_windows.parquet",
    log:
        "results/logs/measure_generation_named/{server}.log",


use rule summarize_generation as summarize_generation_named with:
    input:
        requests="results/concurrency/servers/{server}/requests.parquet",
        generation_windows="results/concurrency/servers/{server}/generation_windows.parquet",
    output:
        loads="results/concurrency/servers/{server}/loads.parquet",
        latencies="results/concurrency/servers/{server}/latencies.parquet",
        generation_failures="results/concurrency/servers/{server}/generation_failures.parquet",
    log:
        "results/logs/summarize_generation_named/{server}.log",


rule compare_servers:
    """Each server against the first, request by request."""
    input:
        **load_tables("requests", "loads", "decisions"),
    output:
        differences="results/concurrency/differences.parquet",
    log:
        "results/logs/compare_servers.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(servers=SERVERS, objectives=CONFIG.concurrency.objectives),
        code=code("compare_servers"),
    script:
        "../../scripts/compare_servers.py"
