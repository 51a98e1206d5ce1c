"""The tasks of report.smk, which span the studies."""

import hashlib
import re

from inferlab.pipeline.config import STUDIES, Config
from inferlab.records.fingerprint import PACKAGE
from inferlab.tasks.task import Gate, Task, Wildcards


def _template_hash() -> str:
    digest = hashlib.sha256()
    for file in sorted(PACKAGE.glob("report/templates/[!.]*")):
        text = file.read_text(encoding="utf-8")
        if file.suffix == ".j2":  # a comment changes no report
            text = re.sub(r"{#.*?#}\n?", "", text, flags=re.DOTALL)
        digest.update(text.encode())
    return digest.hexdigest()


def write_report(config: Config, wildcards: Wildcards) -> Task:
    studies = config.reported_studies()
    spec = {
        "studies": [study.name for study in studies],
        "template": _template_hash(),
        "quote_user_text": config.quote_user_text,
    }
    return Task(spec, {"tables": [table for study in studies for table in study.tables(config)]})


def gates(config: Config) -> dict[str, Gate]:
    """Those that `check` checks, by study."""
    reported = config.reported_studies()
    return {
        name: study.gate
        for name, study in STUDIES.items()
        if study.gate and (study in reported or not study.gate.needs_study)
    }


def check(config: Config, wildcards: Wildcards) -> Task:
    task = Task({"gates": list(gates(config))})
    for gate in gates(config).values():
        task |= gate.task(config)
    return task
