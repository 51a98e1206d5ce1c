from inferlab.studies.calibration import study as calibration


rule import_log:
    """Import a request log, and mark the failed and impossible requests."""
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
    """Fit a latency model to the measured requests, and validate it."""
    input:
        unpack(RULES.inputs(calibration.fit_requests)),
    output:
        costs="results/timings/{timings}/costs.parquet",
        fit="results/timings/{timings}/fit.parquet",
        held_out="results/timings/{timings}/held_out.parquet",
        errors="results/timings/{timings}/errors.parquet",
        replicas="results/timings/{timings}/replicas.parquet",
    log:
        "results/logs/fit_requests/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(calibration.fit_requests),
    script:
        "../../scripts/fit_requests.py"
