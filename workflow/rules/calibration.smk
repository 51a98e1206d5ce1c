rule probe_server:
    """The server's speed in short bursts, and in a few loads that test what is learned from them."""
    input:
        unpack(lambda wildcards: server_inputs(probed_server(wildcards))),
    output:
        probes="results/timings/{timings}/probes.parquet",
        probing="results/timings/{timings}/probing.parquet",
    log:
        "results/logs/probe_server/{timings}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(probed_server),
    params:
        spec=probes_spec,
        code=code("probe_server"),
    script:
        "../../scripts/probe_server.py"


rule import_log:
    """A log's requests, with those marked that failed or cannot be right."""
    input:
        file=lambda wildcards: user_file(
            learned_source(wildcards.timings, "log").log, f"timings.{wildcards.timings}.log"
        ),
    output:
        log="results/timings/{timings}/log.parquet",
    log:
        "results/logs/import_log/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        spec=log_spec,
        code=code("import_log"),
    script:
        "../../scripts/import_log.py"


rule fit_requests:
    """Step costs under which the simulator replays the measured requests, and their gate."""
    input:
        unpack(fit_inputs),
    output:
        costs="results/timings/{timings}/costs.parquet",
        fit="results/timings/{timings}/fit.parquet",
        held_out="results/timings/{timings}/held_out.parquet",
        errors="results/timings/{timings}/errors.parquet",
    log:
        "results/logs/fit_requests/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: canonical_json({"fitting": timings_source(wildcards).fitting()}),
        code=code("fit_requests"),
    script:
        "../../scripts/fit_requests.py"


rule confirm_peak:
    """A few real loads around the peak that a search predicts for a probed server."""
    input:
        unpack(peak_inputs),
    output:
        loads="results/replay/capacity/{search}/peak_loads.parquet",
        peak="results/replay/capacity/{search}/peak.parquet",
    log:
        "results/logs/confirm_peak/{search}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(probed_server),
    params:
        spec=peak_spec,
        code=code("confirm_peak"),
    script:
        "../../scripts/confirm_peak.py"
