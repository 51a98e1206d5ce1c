import sys

from inferlab.errors import InputError
from inferlab.pipeline.checking import check_table, closing_line
from inferlab.pipeline.config import STUDIES
from inferlab.records.events import announce, is_followed
from inferlab.records.files import paths_of
from inferlab.records.job import job_of, log
from inferlab.report.text import print_lines

with job_of(globals()) as job:
    if not paths_of(job.input):
        validated = [name for name, study in STUDIES.items() if study.gate and study.gate.needs_study]
        raise InputError(
            f"There is nothing to check. Add one of {', '.join(validated)} to studies, or state a limit under check."
        )
    gates = filter(None, (STUDIES[name].gate for name in job.spec["gates"]))
    results = [result for gate in gates for result in gate.results(job)]
    lines = [*check_table(results), "", closing_line(results)]
    log.info("\n".join(lines))
    if is_followed():
        announce("checked", [each._replace(passed=bool(each.passed)) for each in results])
    else:
        print_lines(lines)
    if not all(result.passed for result in results):
        sys.exit(1)
