from inferlab.records.job import job_of
from inferlab.records.tables import read_table
from inferlab.scenario.objectives import Objectives
from inferlab.studies.replay.analyze import capacities, compare, summarize_cell
from inferlab.studies.replay.drift import machine_slowdown_pct
from inferlab.studies.replay.tables import CAPACITY, CELLS, LATENCIES

with job_of(globals()) as job:
    cells, latencies, capacity = [], [], []
    objectives = job.setting("objectives", dict[str, Objectives])
    for paths in zip(job.input.runs, job.input.requests, job.input.measured, strict=True):
        run, requests, measured = map(read_table, paths)
        name, timings = run["cell"].iloc[0], run["timings"].iloc[0]
        cell = summarize_cell(run, requests, measured, objectives[name])
        drifted = None
        if job.input.get(f"drifted:{name}"):
            drifted = job.read(f"drifted:{name}")
            cell["machine_slowdown_pct"] = machine_slowdown_pct(measured, job.read(f"profiled:{timings}"))
        cells.append(cell)
        latencies += compare(name, requests, measured, drifted, objectives[name])
    for (search, price), path in zip(sorted(job.spec["prices"].items()), job.input.probes, strict=True):
        capacity += capacities(search, read_table(path), price)
    job.write("cells", CELLS, cells)
    job.write("latencies", LATENCIES, latencies)
    job.write("capacity", CAPACITY, capacity)
