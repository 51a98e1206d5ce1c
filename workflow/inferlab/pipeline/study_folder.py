"""A folder in which the packaged workflow runs on the user's own config and data."""

import shutil
from enum import StrEnum
from pathlib import Path

from inferlab.errors import InputError
from inferlab.workflow_root import WORKFLOW_ROOT

SNAKEFILE = """from inferlab.settings import WORKFLOW_ROOT


include: WORKFLOW_ROOT / "Snakefile"


rule study:
    default_target: True
    input:
        rules.all.input,
"""


class Question(StrEnum):
    """Each has a short config in config/jobs."""

    FLEET = "fleet"
    ARCHITECTURE = "architecture"
    AUTOSCALING = "autoscaling"
    HEADROOM = "headroom"
    SERVER = "server"
    LOOPS = "loops"
    SPECULATION = "speculation"
    COMPARE = "compare"


def create_study_folder(folder: Path, job: Question | None = None) -> None:
    """Nothing that is already there is overwritten."""
    copies = {
        folder / file.relative_to(WORKFLOW_ROOT): file
        for name in ("config", "data", "profiles")
        for file in sorted((WORKFLOW_ROOT / name).rglob("*"))
        if file.is_file()
    }
    if job:
        copies[folder / "config/config.yaml"] = WORKFLOW_ROOT / f"config/jobs/{job}.yaml"
    if taken := [path for path in (folder / "Snakefile", *copies) if path.exists()]:
        raise InputError(f"{taken[0]} already exists. Choose a new folder.")
    for target, source in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    (folder / "Snakefile").write_text(SNAKEFILE)
