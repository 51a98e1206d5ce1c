from pathlib import Path

from inferlab.manifests.files import write_manifests
from inferlab.manifests.settings import Kubernetes
from inferlab.planning.tables import MANIFESTS
from inferlab.records.job import job_of
from inferlab.records.tables import records

with job_of(globals()) as job:
    options, root = records(job.read("winners")), Path(job.output["folders"]).parent
    folders = write_manifests(root, options, job.setting("kubernetes", Kubernetes))
    rows = [
        {"gpu": option["gpu"], "folder": str(folder)} for option, folder in zip(options, folders, strict=True)
    ]
    job.write("folders", MANIFESTS, rows)
