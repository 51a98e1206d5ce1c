"""Re-hashing the chain from the report down to the input files."""

from typing import NamedTuple

from inferlab.audit.folder import NUMBERS, RESULTS, ResultsFolder
from inferlab.records.stamp import Stamp, is_intact
from inferlab.records.store import Store

NOTE = "note"
PAGES = ("results/report.md", "results/report.html")


class Finding(NamedTuple):
    state: str
    """edited, missing or stale; or a note, which is no fault."""
    path: str
    detail: str


def _edited_tables(results: ResultsFolder, used: set[str]) -> list[Finding]:
    findings = []
    for name, stamp in results.stamps.items():
        if stamp is None or not is_intact(results.path(name), stamp):
            detail = "its rows are not what its rule wrote" if stamp else "its provenance metadata is missing"
            if name in used:
                findings.append(Finding("edited", name, detail))
            else:  # no rerun would make it again
                findings.append(Finding(NOTE, name, f"{detail}, and the report does not use it"))
    return findings


def _damaged_measurements(results: ResultsFolder) -> list[Finding]:
    """They are no fault of the report, which rests on the tables at the documented paths."""
    store = Store(results.folder)
    return [
        Finding(
            NOTE,
            RESULTS + file.relative_to(results.folder).as_posix(),
            "it is damaged or missing, and is not used",
        )
        for folder in store.folders()
        for file in store.damaged_files(folder)
    ]


def _against_stamp(results: ResultsFolder, table: str, stamp: Stamp) -> list[Finding]:
    findings = []
    for entry in [*stamp["inputs"], *stamp.get("outputs", [])]:
        name, now = entry["path"], results.sha256(entry["path"])
        if now is None and results.should_hold(name):
            findings.append(Finding("missing", name, f"{table} refers to it"))
        elif now is None:
            findings.append(Finding(NOTE, name, "this input is not here, so it was not checked"))
        elif now != entry["sha256"]:
            if name not in results.stamps:  # a table's own stamp tells an edit from a rerun
                findings.append(Finding("edited", name, f"its hash differs from the one in {table}"))
            if entry in stamp["inputs"]:
                findings.append(Finding("stale", table, f"{name} has changed since it was made"))
    return findings


def _downstream(stamps: dict[str, Stamp], faults: list[Finding]) -> list[Finding]:
    findings, faulty = [], {fault.path for fault in faults if fault.state != NOTE}
    pending = sorted(faulty)
    while pending:
        name = pending.pop()
        for table, stamp in stamps.items():
            if table not in faulty and any(entry["path"] == name for entry in stamp["inputs"]):
                findings.append(Finding("stale", table, f"it depends on {name}"))
                faulty.add(table)
                pending.append(table)
    return findings


def verify(results: ResultsFolder) -> list[Finding]:
    """Causes come before their effects. A table that the report no longer uses may be stale or edited without fault."""
    stamps = {name: stamp for name, stamp in results.stamps.items() if stamp}
    used = results.chain(NUMBERS) if NUMBERS in stamps else set(results.stamps)
    findings = _edited_tables(results, used)
    findings += _damaged_measurements(results)
    if NUMBERS not in results.stamps:
        has_page = any(results.path(page).exists() for page in PAGES)
        findings.append(
            Finding("missing", NUMBERS, "the report cannot be checked without it")
            if has_page or not stamps
            else Finding(NOTE, RESULTS, "there is no report, so only the tables were checked")
        )
    for table, stamp in stamps.items():
        own = _against_stamp(results, table, stamp)
        if table in used:
            findings += own
        elif any(each.state != NOTE for each in own):
            findings.append(Finding(NOTE, table, "it is out of date, and the report does not use it"))
    findings += _downstream({name: stamp for name, stamp in stamps.items() if name in used}, findings)
    firsts = {(each.state, each.path): each for each in reversed(findings)}
    order = ("edited", "missing", "stale", NOTE)
    return sorted(firsts.values(), key=lambda each: (order.index(each.state), each.path))
