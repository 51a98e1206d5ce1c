from pathlib import Path

from inferlab.formats.request_logs import LOGGED, read_log
from inferlab.formats.settings import FileLayout
from inferlab.records.job import job_of

with job_of(globals()) as job:
    job.measures_on({"device": "log", "name": f"the server behind {Path(job.input.file).name}"})
    job.write(
        "log", LOGGED, read_log(job.input.file, job.spec["loads"], job.setting("layout", FileLayout | None))
    )
