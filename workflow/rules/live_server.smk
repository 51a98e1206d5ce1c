from inferlab.studies.calibration import server_tasks


rule probe_server:
    """Probe a server with short bursts, and with a few held-out loads for validation."""
    input:
        unpack(RULES.inputs(server_tasks.probe_server)),
    output:
        probes=update("results/timings/{timings}/probes.parquet"),
        probing=update("results/timings/{timings}/probing.parquet"),
    log:
        "results/logs/probe_server/{timings}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(server_tasks.probe_server),
    params:
        task=RULES.task(server_tasks.probe_server),
    script:
        "../../scripts/probe_server.py"


rule confirm_peak:
    """Load-test a probed server around its predicted peak rate."""
    input:
        unpack(RULES.inputs(server_tasks.confirm_peak)),
    output:
        loads=update("results/replay/capacity/{search}/sent_loads.parquet"),
    log:
        "results/logs/confirm_peak/{search}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(server_tasks.confirm_peak),
    params:
        task=RULES.task(server_tasks.confirm_peak),
    script:
        "../../scripts/confirm_peak.py"


rule judge_peak:
    """Find the peak rate that the load test confirms, or say why it confirms none."""
    input:
        unpack(RULES.inputs(server_tasks.judge_peak)),
        sent="results/replay/capacity/{search}/sent_loads.parquet",
    output:
        loads="results/replay/capacity/{search}/peak_loads.parquet",
        peak="results/replay/capacity/{search}/peak.parquet",
    log:
        "results/logs/judge_peak/{search}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(server_tasks.judge_peak),
    script:
        "../../scripts/judge_peak.py"
