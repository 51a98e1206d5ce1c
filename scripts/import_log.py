from pathlib import Path

from inferlab.formats.request_logs import LOG, read_log
from inferlab.formats.settings import FileLayout
from inferlab.records.job import job_of

with job_of(globals()) as job:
    job.measures_on({"device": "log", "name": f"the server behind {Path(job.input.file).name}"})
    layout = job.setting("layout", FileLayout | None)
    job.write("log", LOG, read_log(job.input.file, job.spec["loads"], layout, job.spec["model"]))
