from inferlab.records.job import job_of
from inferlab.records.tables import read_table
from inferlab.studies.predictor.analyze import ablation, learning_curve
from inferlab.studies.predictor.tables import ABLATION, CURVE, KINDS
from inferlab.studies.predictor.validate import score_kinds

with job_of(globals()) as job:
    predictions = job.read("predictions")
    job.write("ablation", ABLATION, ablation(job.read("fits"), predictions))
    job.write("curve", CURVE, learning_curve(predictions))
    tables = zip(job.spec["timings"], job.input.attention, strict=True)
    job.write("kinds", KINDS, [row for name, path in tables for row in score_kinds(name, read_table(path))])
