from inferlab.records.job import job_of
from inferlab.records.tables import read_table
from inferlab.studies.replay.analyze import capacities, compare, machine_slowdown_pct, summarize_cell
from inferlab.studies.replay.tables import CAPACITY, CELLS, LATENCIES

with job_of(globals()) as job:
    cells, latencies, capacity = [], [], []
    profiled = job.read("profiled") if job.input.profiled else None
    for paths in zip(job.input.runs, job.input.requests, job.input.measured, strict=True):
        run, requests, measured = map(read_table, paths)
        cells.append(summarize_cell(run, requests, measured))
        if profiled is not None and "probe_ms" in measured:
            cells[-1]["machine_slowdown_pct"] = machine_slowdown_pct(measured, profiled)
        latencies += compare(cells[-1]["cell"], requests, measured)
    for (search, price), path in zip(sorted(job.spec["prices"].items()), job.input.probes, strict=True):
        capacity += capacities(search, read_table(path), price)
    job.write("cells", CELLS, cells)
    job.write("latencies", LATENCIES, latencies)
    job.write("capacity", CAPACITY, capacity)
