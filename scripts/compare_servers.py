from inferlab.records.job import job_of
from inferlab.scenario.objectives import Objectives
from inferlab.studies.concurrency.analyze_differences import Measured, differences
from inferlab.studies.concurrency.tables import DIFFERENCES

with job_of(globals()) as job:
    first, *others = (
        Measured(name, *(job.read(f"{table}:{name}") for table in ("requests", "loads", "decisions")))
        for name in job.spec["servers"]
    )
    objectives = job.setting("objectives", Objectives)
    job.write(
        "differences", DIFFERENCES, [row for other in others for row in differences(first, other, objectives)]
    )
