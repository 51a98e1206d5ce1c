from pathlib import Path

from inferlab.errors import InputError
from inferlab.records.job import job_of
from inferlab.records.tables import read_table, records
from inferlab.report.text import one_line

with job_of(globals()) as job:
    if not len(job.input):
        raise InputError(
            "There is no gate to check: studies has none of plan, predictor, replay and dissect."
        )
    gates, cells, cases = (
        [row for path in job.input[name] for row in records(read_table(path))]
        for name in ("gate", "cells", "cases")
    )
    failures = [
        f"timings {row['timings']} at TP {row['tp']}: {row['reason']}" for row in gates if not row["passed"]
    ]
    failures += [
        f"cell {row['cell']} was skipped: {row['skipped']}"
        for row in cells
        if isinstance(row["skipped"], str)
    ]
    for search, path in zip(job.spec["searches"], job.input.probes, strict=True):
        # A sweep may well hold configurations that do not fit. It is skipped when none was replayed.
        if (reasons := read_table(path)["skipped"]).notna().all():
            failures.append(f"search {search} was skipped: {reasons.iloc[-1]}")
    failures += [
        f"plan {Path(path).parent.name} has no option" for path in job.input.plans if read_table(path).empty
    ]
    failures += [f"case {row['case']}: {issue}" for row in cases for issue in row["issues"]]
    if failures:
        raise InputError("The check fails:\n" + "\n".join(f"  {one_line(each)}" for each in failures))
    print("Every gate passes.")
