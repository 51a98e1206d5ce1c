from collections.abc import Iterator
from pathlib import Path

from inferlab.errors import InputError
from inferlab.records.job import Job, job_of
from inferlab.records.tables import read_table, records
from inferlab.report.text import one_line
from inferlab.studies.concurrency.check import Finding, generation_findings, read_reference, readout_findings
from inferlab.studies.concurrency.settings import Limits


def findings(job: Job, server: str) -> Iterator[Finding]:
    limits = job.setting("limits", Limits)
    if limits.needs_generation():
        yield from generation_findings(job.read(f"loads:{server}"), job.read(f"latencies:{server}"), limits)
    if limits.needs_readout():
        reference = read_reference(job.input.reference) if limits.reference else None
        yield from readout_findings(
            job.read(f"levels:{server}"), job.read(f"decisions:{server}"), reference, limits
        )


with job_of(globals()) as job:
    if not len(job.input):
        raise InputError(
            "There is no gate to check: studies has none of plan, predictor, calibration, replay and dissect, "
            "and check states no limit."
        )
    gates, fits, cells, cases = (
        [row for path in job.input[name] for row in records(read_table(path))]
        for name in ("gate", "fits", "cells", "cases")
    )
    failures = [
        f"timings {row['timings']} at TP {row['tp']}: {row['reason']}" for row in gates if not row["passed"]
    ]
    failures += [f"timings {row['timings']}: {row['reason']}" for row in fits if not row["passed"]]
    for server in job.spec["servers"]:
        for finding in findings(job, server):
            if finding.holds():
                print(one_line(f"Holds: server {server}, {finding}"))
            else:
                failures.append(f"server {server}, {finding}")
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
