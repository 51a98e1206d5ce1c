from inferlab.records.job import job_of
from inferlab.studies.predictor.gate import gate_row, judge_parts, scores_of
from inferlab.studies.predictor.tables import GATE, GATE_PARTS

OWN_TABLES = ("dense", "cost_model", "shape", "step_errors", "quality")

with job_of(globals()) as job:
    limit_pct, gates, parts = job.spec["gate_mape_pct"], [], []
    shared = {table: job.read(table) for table in ("ablation", "audit", "kinds")}
    for name, tp in zip(shared["audit"]["timings"], shared["audit"]["tp"].tolist(), strict=True):
        own = {table: job.read(f"{table}:{name}") for table in OWN_TABLES if job.input.get(f"{table}:{name}")}
        scores, labels = scores_of(name, tp, shared | own), {"timings": name, "tp": tp}
        judged = judge_parts(scores, limit_pct)
        gates.append(labels | gate_row(scores, judged, limit_pct))
        parts += [labels | each._asdict() | {"passed": each.failure is None} for each in judged]
    job.write("gate", GATE, gates)
    job.write("gate_parts", GATE_PARTS, parts)
