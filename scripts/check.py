from inferlab.errors import InputError
from inferlab.pipeline.config import STUDIES
from inferlab.records.files import paths_of
from inferlab.records.job import job_of
from inferlab.report.text import one_line

with job_of(globals()) as job:
    if not paths_of(job.input):
        gated = [name for name, study in STUDIES.items() if study.gate and study.gate.needs_study]
        raise InputError(
            f"There is no gate to check: studies has none of {', '.join(gated)}, and check states no limit."
        )
    gates = filter(None, (STUDIES[name].gate for name in job.spec["gates"]))
    if failures := [failure for gate in gates for failure in gate.failures(job)]:
        raise InputError("The check fails:\n" + "\n".join(f"  {one_line(each)}" for each in failures))
    print("Every gate passes.")
