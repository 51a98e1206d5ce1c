from inferlab.records.job import job_of
from inferlab.studies.predictor.gate import gate
from inferlab.studies.predictor.tables import GATE

with job_of(globals()) as job:
    job.write("gate", GATE, gate(job.read("ablation"), job.read("audit"), job.spec["gate_mape_pct"]))
