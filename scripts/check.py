from inferlab.errors import InputError
from inferlab.records.job import job_of
from inferlab.records.tables import read_table, records
from inferlab.report.text import one_line

with job_of(globals()) as job:
    gates, cases = (
        [row for path in job.input[name] for row in records(read_table(path))] for name in ("gate", "cases")
    )
    failures = [
        f"timings {row['timings']} at TP {row['tp']}: {row['reason']}" for row in gates if not row["passed"]
    ]
    failures += [f"case {row['case']}: {issue}" for row in cases for issue in row["issues"]]
    if not gates and not cases:
        raise InputError("There is no gate to check: studies has neither predictor nor dissect.")
    if failures:
        raise InputError("The check fails:\n" + "\n".join(f"  {one_line(each)}" for each in failures))
    print("Every gate passes.")
