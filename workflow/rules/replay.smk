CELLS, SEARCHES = sorted(REPLAY.cells), sorted(REPLAY.capacity)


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
        spec=lambda wildcards: canonical_json({"workload": replay_cell(wildcards).workload()}),
        code=code("prepare_trace"),
    script:
        "../../scripts/prepare_trace.py"


rule measure_trace:
    """The same requests on the embedded engine."""
    input:
        trace="results/replay/{cell}/trace.parquet",
        model=model_table(CONFIG.profile.model, "config"),
    output:
        measured="results/replay/{cell}/measured.parquet",
    log:
        "results/logs/measure_trace/{cell}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(),
    params:
        spec=lambda wildcards: canonical_json(
            {"runtime": CONFIG.runtime(), "engine": replay_cell(wildcards).engine()}
        ),
        code=code("measure_trace"),
    script:
        "../../scripts/measure_trace.py"


rule replay_trace:
    """One cell on the simulated clock, if the gate allows it."""
    input:
        unpack(lambda wildcards: evidence_inputs(replay_cell(wildcards))),
        trace="results/replay/{cell}/trace.parquet",
        attention=lambda wildcards: timings_table(replay_cell(wildcards).timings, "attention"),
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


rule search_capacity:
    """Each configuration at rising rates."""
    input:
        unpack(lambda wildcards: evidence_inputs(capacity_search(wildcards))),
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
        runs=expand("results/replay/{cell}/run.parquet", cell=CELLS),
        requests=expand("results/replay/{cell}/requests.parquet", cell=CELLS),
        measured=[
            f"results/replay/{cell}/{'measured' if REPLAY.cells[cell].measure else 'trace'}.parquet"
            for cell in CELLS
        ],
        profiled=["results/profile/dense_samples.parquet"]
        * any(cell.measure for cell in REPLAY.cells.values()),
        probes=expand("results/replay/capacity/{search}/probes.parquet", search=SEARCHES),
    output:
        cells="results/replay/cells.parquet",
        latencies="results/replay/latencies.parquet",
        capacity="results/replay/capacity.parquet",
    log:
        "results/logs/summarize_replay.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(prices={name: search.price_per_gpu_hour for name, search in REPLAY.capacity.items()}),
        code=code("summarize_replay"),
    script:
        "../../scripts/summarize_replay.py"


REPORTED["replay"] = [
    *rules.summarize_replay.input,
    *expand("results/replay/{cell}/timeline.parquet", cell=CELLS),
    *rules.summarize_replay.output,
]
