"""Two results folders: what differs in how they were made, and which metrics moved beyond their noise."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from inferlab.audit.folder import NUMBERS, RESULTS, ResultsFolder, flattened
from inferlab.errors import InputError
from inferlab.intervals import Estimate
from inferlab.pipeline.config import STUDIES
from inferlab.records.stamp import Stamp, is_intact
from inferlab.records.tables import read_table, records
from inferlab.report import terminal
from inferlab.report.metric import Metric
from inferlab.report.text import format_number, shown_unit

METRICS = [metric for study in STUDIES.values() for metric in study.reporting().METRICS]


class Reading(NamedTuple):
    metric: Metric
    estimate: Estimate
    lacks_interval: bool
    """Its table has a place for one, and there were too few samples."""

    def __str__(self) -> str:
        unit = shown_unit(self.metric.stem + self.metric.unit)
        value, *ends = (format_number(each, unit) for each in self.estimate if not math.isnan(each))
        return f"{value} ({' to '.join(ends)})" if ends else value


class Change(NamedTuple):
    name: str
    first: Reading | None
    second: Reading | None
    verdict: str
    """better, worse, steady or unjudged; lost if only A has it, and new if only B."""


@cache
def _stamps_in_use(results: ResultsFolder) -> dict[str, Stamp]:
    """A table that an earlier config left behind is no part of the run."""
    used = results.chain(NUMBERS) if results.stamps.get(NUMBERS) else results.stamps
    stamps = {}
    for name in sorted(name for name in used if name.startswith(RESULTS)):
        if not (stamp := results.stamps.get(name)) or not is_intact(results.path(name), stamp):
            raise InputError(f"{results.path(name)} is missing or edited. Run `inferlab verify` for details.")
        stamps[name] = stamp
    return stamps


def _circumstances(results: ResultsFolder) -> dict[str, dict[str, object]]:
    """By job, everything but its tables that went into it."""
    jobs: dict[str, dict[str, object]] = {}
    for stamp in _stamps_in_use(results).values():
        files = [entry for entry in stamp["inputs"] if not entry["path"].startswith(RESULTS)]
        known = {name: stamp[name] for name in ("machine", "packages")} | {"setting": stamp["spec"]}
        known |= {
            "models": sorted(f"{name}@{revision[:12]}" for name, revision in stamp["models"].items()),
            "device": stamp["measured_on"][0] if len(stamp["measured_on"]) == 1 else stamp["measured_on"],
            "input files": [entry["sha256"][:12] for entry in files],
            "code": stamp["code"][:12],
        }
        jobs.setdefault(" ".join([stamp["rule"], *stamp["wildcards"].values()]), flattened(known))
    return jobs


def differences(first: ResultsFolder, second: ResultsFolder) -> Iterator[str]:
    """Each once, with the jobs that it touches."""
    ours, theirs, jobs_of = _circumstances(first), _circumstances(second), defaultdict(list)
    for job in sorted(ours.keys() | theirs.keys()):
        if job not in ours or job not in theirs:
            jobs_of[f"jobs only in {'A' if job in ours else 'B'}"].append(job)
            continue
        for name in sorted(ours[job].keys() | theirs[job].keys()):
            before, after = (json.dumps(side[job].get(name), ensure_ascii=False) for side in (ours, theirs))
            if before != after:
                jobs_of["code differs" if name == "code" else f"{name}: {before} -> {after}"].append(job)
    for difference, jobs in sorted(jobs_of.items()):
        more = f" and {len(jobs) - 3} more" if len(jobs) > 3 else ""
        yield f"{difference}  [{', '.join(jobs[:3])}{more}]"


def _readings(results: ResultsFolder) -> dict[str, Reading]:
    readings = {}
    for path in _stamps_in_use(results):
        table = path.removeprefix(RESULTS).removesuffix(".parquet")
        metrics = [each for each in METRICS if PurePosixPath("/", table).match(f"/{each.table}")]
        for row in records(read_table(results.path(path))) if metrics else []:
            for metric in metrics:
                names = [f"{metric.stem}{end}{metric.unit}" for end in ("", "_low", "_high")]
                estimate = Estimate(
                    *(math.nan if row.get(name) is None else float(row[name]) for name in names)
                )
                counts = metric.only is None or row[metric.only[0]] == metric.only[1]
                if counts and not math.isnan(estimate.value):
                    key = [f"{name}={row[name]}" for name in metric.key if row.get(name, "") != ""]
                    label = " ".join([table, *key, names[0]])
                    readings[label] = Reading(metric, estimate, names[1] in row and math.isnan(estimate.low))
    return readings


def _verdict(first: Reading | None, second: Reading | None, tolerance_pct: float) -> str:
    """An interval knows only the noise within its run, so a move must also pass the tolerance."""
    if first is None:
        return "new"
    if second is None:
        return "unjudged" if first.metric.may_be_absent else "lost"
    metric, before, after = first.metric, first.estimate, second.estimate
    allowed = 0 if metric.exact else max(metric.least_change, tolerance_pct / 100 * abs(before.value))
    if abs(after.value - before.value) <= allowed or (after.low <= before.high and before.low <= after.high):
        return "steady"
    if first.lacks_interval or second.lacks_interval:
        return "unjudged"
    if metric.better == "nearer zero":
        return "better" if abs(after.value) < abs(before.value) else "worse"
    return "better" if metric.better == ("higher" if after.value > before.value else "lower") else "worse"


def changes(first: ResultsFolder, second: ResultsFolder, tolerance_pct: float) -> list[Change]:
    ours, theirs = _readings(first), _readings(second)
    pairs = {name: (ours.get(name), theirs.get(name)) for name in ours | theirs}
    return [Change(name, *pair, _verdict(*pair, tolerance_pct)) for name, pair in pairs.items()]


def describe(found: list[Change], only_worse: bool) -> Iterator[str]:
    rows = [
        [each.name, str(each.first), str(each.second), verdict]
        for verdict in (("worse",) if only_worse else ("worse", "better"))
        for each in found
        if each.verdict == verdict
    ]
    lost = Counter(each.name.split()[0] for each in found if each.verdict == "lost")
    rows += [[f"{name}: {count} of its metrics", "-", "-", "missing from B"] for name, count in lost.items()]
    if rows:
        yield from ("", *terminal.table(["Metric", "A", "B", "Change"], rows), "")
    counts = Counter(each.verdict for each in found)
    yield (
        f"Metrics: {counts['worse']} worse, {counts['better']} better, {counts['steady']} within their noise, "
        f"{counts['unjudged']} with too few samples to tell, {counts['lost']} only in A, {counts['new']} only in B."
    )
