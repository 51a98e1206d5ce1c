from inferlab.records.job import job_of
from inferlab.records.tables import as_frame
from inferlab.studies.predictor.tables import STEP_CHECK, STEP_CHECK_SUMMARY
from inferlab.studies.predictor.whole_steps import check_steps, summarize_steps

with job_of(globals()) as job:
    checked = as_frame(check_steps(job.read("cost_model"), job.read("steps")), STEP_CHECK)
    job.write("steps", STEP_CHECK, checked)
    job.write("step_errors", STEP_CHECK_SUMMARY, summarize_steps(checked))
