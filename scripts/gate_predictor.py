from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.studies.predictor.gate import gate_tables
from inferlab.studies.predictor.tables import GATE, GATE_PARTS

OWN_TABLES = ("attention", "windowed", "dense", "cost_model", "shape", "step_errors", "quality")

with job_of(globals()) as job:
    shared = {table: job.read(table) for table in ("ablation", "audit", "kinds")}
    gates, parts = [], []
    for name in shared["audit"]["timings"].unique():
        own = {table: job.read(f"{table}:{name}") for table in OWN_TABLES if job.input.get(f"{table}:{name}")}
        doubts = (read_stamp(job.input[f"dense:{name}"]) or {}).get("doubts", [])
        own_gates, own_parts = gate_tables(name, shared | own, job.spec["gate_mape_pct"], doubts)
        gates += own_gates
        parts += own_parts
    job.write("gate", GATE, gates)
    job.write("gate_parts", GATE_PARTS, parts)
