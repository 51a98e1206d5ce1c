from inferlab.pipeline.config import load_config
from inferlab.studies.calibration.metrics import study as metrics_study


ruleorder: fit_metrics > fit_requests


rule fetch_metrics:
    """Read each replica's metrics from Prometheus or from an export of it."""
    input:
        unpack(RULES.inputs(metrics_study.fetch_metrics)),
    output:
        scraped=update("results/timings/{timings}/scraped.parquet"),
        intervals=update("results/timings/{timings}/intervals.parquet"),
        histograms=update("results/timings/{timings}/histograms.parquet"),
    log:
        "results/logs/fetch_metrics/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(metrics_study.fetch_metrics),
    script:
        "../../scripts/fetch_metrics.py"


rule fit_metrics:
    """Fit a latency model and the traffic to a fleet's metrics, and validate them."""
    input:
        unpack(RULES.inputs(metrics_study.fit_metrics)),
    output:
        costs="results/timings/{timings}/costs.parquet",
        fit="results/timings/{timings}/fit.parquet",
        traffic="results/timings/{timings}/traffic.parquet",
        fleet="results/timings/{timings}/fleet.parquet",
        timeline="results/timings/{timings}/timeline.parquet",
        windows="results/timings/{timings}/windows.parquet",
        window_errors="results/timings/{timings}/window_errors.parquet",
    log:
        "results/logs/fit_metrics/{timings}.log",
    wildcard_constraints:
        timings=metrics_study.names_pattern(load_config(config)),
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(metrics_study.fit_metrics),
    script:
        "../../scripts/fit_metrics.py"


rule rebuild_day:
    """Reconstruct at least the busiest day of a fleet's traffic, for an autoscaler."""
    input:
        unpack(RULES.inputs(metrics_study.rebuild_day)),
    output:
        day="results/timings/{timings}/day.parquet",
    log:
        "results/logs/rebuild_day/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(metrics_study.rebuild_day),
    script:
        "../../scripts/rebuild_day.py"
