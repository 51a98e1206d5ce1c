from inferlab.architecture.shape import ModelShape
from inferlab.predictors.step_cost import COST_MODEL, StepCostModel
from inferlab.records.job import job_of

with job_of(globals()) as job:
    shape = ModelShape.of(job.read("shape")) if job.input.get("shape") else None
    attention, dense, windowed = (job.read(table) for table in ("attention", "dense", "windowed"))
    models = [StepCostModel.fit(attention, dense, shape, tp, windowed) for tp in sorted(set(attention["tp"]))]
    job.write("cost_model", COST_MODEL, [row for model in models for row in model.rows()])
