from inferlab.studies.replay import study as replay


rule prepare_trace:
    """Read or generate a simulation run's requests, then window, cap and scale them."""
    input:
        unpack(RULES.inputs(replay.prepare_trace)),
    output:
        trace="results/replay/{cell}/trace.parquet",
    log:
        "results/logs/prepare_trace/{cell}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(replay.prepare_trace),
    script:
        "../../scripts/prepare_trace.py"


rule measure_trace:
    """Run a trace on the built-in engine, to validate its simulation."""
    input:
        unpack(RULES.inputs(replay.measure_trace)),
    output:
        measured=update("results/replay/{cell}/measured.parquet"),
    log:
        "results/logs/measure_trace/{cell}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(replay.measure_trace),
    params:
        task=RULES.task(replay.measure_trace),
    script:
        "../../scripts/measure_trace.py"


rule replay_trace:
    """Simulate one trace on one deployment."""
    input:
        unpack(RULES.inputs(replay.replay_trace)),
        trace="results/replay/{cell}/trace.parquet",
    output:
        requests="results/replay/{cell}/requests.parquet",
        timeline="results/replay/{cell}/timeline.parquet",
        run="results/replay/{cell}/run.parquet",
    log:
        "results/logs/replay_trace/{cell}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(replay.replay_trace),
    script:
        "../../scripts/replay_trace.py"


rule replay_with_drift:
    """Simulate a measured run again, corrected for the machine's speed during that run."""
    input:
        unpack(RULES.inputs(replay.replay_with_drift)),
        trace="results/replay/{cell}/trace.parquet",
        measured="results/replay/{cell}/measured.parquet",
    output:
        drifted="results/replay/{cell}/drifted.parquet",
    log:
        "results/logs/replay_with_drift/{cell}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(replay.replay_with_drift),
    script:
        "../../scripts/replay_with_drift.py"


rule find_break_even:
    """Find the concurrency at which speculative decoding stops paying off."""
    input:
        unpack(RULES.inputs(replay.find_break_even)),
        trace="results/replay/{cell}/trace.parquet",
    output:
        break_even="results/replay/{cell}/break_even.parquet",
    log:
        "results/logs/find_break_even/{cell}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(replay.find_break_even),
    script:
        "../../scripts/find_break_even.py"


rule search_capacity:
    """Find each configuration's highest sustainable rate, and confirm it on the whole trace."""
    input:
        unpack(RULES.inputs(replay.search_capacity)),
    output:
        probes="results/replay/capacity/{search}/probes.parquet",
    log:
        "results/logs/search_capacity/{search}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(replay.search_capacity),
    script:
        "../../scripts/search_capacity.py"


rule explore_fleet:
    """Find a fleet's headroom at its peak, and the effect of more traffic or fewer replicas."""
    input:
        unpack(RULES.inputs(replay.explore_fleet)),
    output:
        headroom="results/replay/what_if/{search}/headroom.parquet",
        scenarios="results/replay/what_if/{search}/scenarios.parquet",
        doubled="results/replay/what_if/{search}/doubled.parquet",
        curve="results/replay/what_if/{search}/curve.parquet",
    log:
        "results/logs/explore_fleet/{search}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(replay.explore_fleet),
    script:
        "../../scripts/explore_fleet.py"


rule summarize_replay:
    """Summarize the simulated latencies and capacities, next to any measurements."""
    input:
        unpack(RULES.inputs(replay.summarize_replay)),
    output:
        cells="results/replay/cells.parquet",
        latencies="results/replay/latencies.parquet",
        capacity="results/replay/capacity.parquet",
    log:
        "results/logs/summarize_replay.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(replay.summarize_replay),
    script:
        "../../scripts/summarize_replay.py"
