rule prepare_trace:
    """A cell's requests: read or drawn, then cut, capped and scaled."""
    input:
        unpack(lambda wildcards: trace_file(replay_cell(wildcards), f"replay.cells.{wildcards.cell}")),
    output:
        trace="results/replay/{cell}/trace.parquet",
    log:
        "results/logs/prepare_trace/{cell}.log",
    conda:
        ENVIRONMENT
    params:
        spec=trace_spec,
        code=code("prepare_trace"),
    script:
        "../../scripts/prepare_trace.py"


rule measure_trace:
    """A replayed trace on the built-in engine, to test the replay."""
    input:
        trace=ancient("results/replay/{cell}/trace.parquet"),
        model=lambda wildcards: pinned(profile_of_cell(wildcards).model, "config"),
    output:
        measured="results/replay/{cell}/measured.parquet",
    log:
        "results/logs/measure_trace/{cell}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(runtime_of=profile_of_cell),
    params:
        spec=measure_trace_spec,
        code=code("measure_trace"),
    script:
        "../../scripts/measure_trace.py"


rule replay_trace:
    """One cell on the simulated clock, if the gate allows it."""
    input:
        unpack(replay_inputs),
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
        spec=cell_spec,
        code=code("replay_trace"),
    script:
        "../../scripts/replay_trace.py"


rule replay_with_drift:
    """A measured cell again, at the speed that a fixed probe found the machine to have in that run."""
    input:
        unpack(lambda wildcards: basis_inputs(replay_cell(wildcards))),
        trace="results/replay/{cell}/trace.parquet",
        measured="results/replay/{cell}/measured.parquet",
        profiled=lambda wildcards: timings_table(CONFIG, replay_cell(wildcards).timings, "dense_samples"),
    output:
        drifted="results/replay/{cell}/drifted.parquet",
    log:
        "results/logs/replay_with_drift/{cell}.log",
    conda:
        ENVIRONMENT
    params:
        spec=cell_spec,
        code=code("replay_with_drift"),
    script:
        "../../scripts/replay_with_drift.py"


rule find_break_even:
    """A speculating cell's traffic from more and more users, against plain decoding."""
    input:
        unpack(lambda wildcards: basis_inputs(speculating_cell(wildcards))),
        trace="results/replay/{cell}/trace.parquet",
    output:
        break_even="results/replay/{cell}/break_even.parquet",
    log:
        "results/logs/find_break_even/{cell}.log",
    conda:
        ENVIRONMENT
    params:
        spec=cell_spec,
        code=code("find_break_even"),
    script:
        "../../scripts/find_break_even.py"


rule search_capacity:
    """Each configuration's highest rate, found on a sample and confirmed on the whole trace."""
    input:
        unpack(lambda wildcards: basis_inputs(capacity_search(wildcards))),
        unpack(
            lambda wildcards: trace_file(capacity_search(wildcards), f"replay.capacity.{wildcards.search}")
        ),
    output:
        probes="results/replay/capacity/{search}/probes.parquet",
    log:
        "results/logs/search_capacity/{search}.log",
    conda:
        ENVIRONMENT
    params:
        spec=search_spec,
        code=code("search_capacity"),
    script:
        "../../scripts/search_capacity.py"


rule summarize_replay:
    """Latencies beside their measurements, and capacities."""
    input:
        **drift_of_measured_cells(),
        runs=expand("results/replay/{cell}/run.parquet", cell=sorted(REPLAY.cells)),
        requests=expand("results/replay/{cell}/requests.parquet", cell=sorted(REPLAY.cells)),
        measured=[
            f"results/replay/{cell}/{'measured' if REPLAY.cells[cell].measure else 'trace'}.parquet"
            for cell in sorted(REPLAY.cells)
        ],
        probes=expand("results/replay/capacity/{search}/probes.parquet", search=sorted(REPLAY.capacity)),
    output:
        cells="results/replay/cells.parquet",
        latencies="results/replay/latencies.parquet",
        capacity="results/replay/capacity.parquet",
    log:
        "results/logs/summarize_replay.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(
            prices={name: search.price_per_gpu_hour for name, search in REPLAY.capacity.items()},
            objectives={name: cell.objectives for name, cell in REPLAY.cells.items()},
        ),
        code=code("summarize_replay"),
    script:
        "../../scripts/summarize_replay.py"
