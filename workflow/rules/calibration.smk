from inferlab.studies.calibration import study as calibration


rule probe_server:
    """The server's speed in short bursts, and in a few loads that test what is learned from them."""
    input:
        unpack(RULES.inputs(calibration.probe_server)),
    output:
        probes=update("results/timings/{timings}/probes.parquet"),
        probing=update("results/timings/{timings}/probing.parquet"),
    log:
        "results/logs/probe_server/{timings}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(calibration.probe_server),
    params:
        task=RULES.task(calibration.probe_server),
    script:
        "../../scripts/probe_server.py"


rule import_log:
    """A log's requests, with those marked that failed or cannot be right."""
    input:
        unpack(RULES.inputs(calibration.import_log)),
    output:
        log="results/timings/{timings}/log.parquet",
    log:
        "results/logs/import_log/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(calibration.import_log),
    script:
        "../../scripts/import_log.py"


rule fit_requests:
    """Step costs under which the simulator replays the measured requests, and their gate."""
    input:
        unpack(RULES.inputs(calibration.fit_requests)),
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
        task=RULES.task(calibration.fit_requests),
    script:
        "../../scripts/fit_requests.py"


rule confirm_peak:
    """A few real loads around the peak that a search predicts for a probed server."""
    input:
        unpack(RULES.inputs(calibration.confirm_peak)),
    output:
        loads=update("results/replay/capacity/{search}/sent_loads.parquet"),
    log:
        "results/logs/confirm_peak/{search}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(calibration.confirm_peak),
    params:
        task=RULES.task(calibration.confirm_peak),
    script:
        "../../scripts/confirm_peak.py"


rule judge_peak:
    """The predicted peak, corrected by the real loads."""
    input:
        unpack(RULES.inputs(calibration.judge_peak)),
        sent="results/replay/capacity/{search}/sent_loads.parquet",
    output:
        loads="results/replay/capacity/{search}/peak_loads.parquet",
        peak="results/replay/capacity/{search}/peak.parquet",
    log:
        "results/logs/judge_peak/{search}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(calibration.judge_peak),
    script:
        "../../scripts/judge_peak.py"
