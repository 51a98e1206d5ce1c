"""Listing the store of measurements, and removing from it."""

import json
from collections.abc import Iterator, Sequence

from inferlab.audit.folder import ResultsFolder, flattened
from inferlab.errors import InputError
from inferlab.records.stamp import read_stamp
from inferlab.records.store import Measurement, Store
from inferlab.report.terminal import table, unbroken

MOST_DIFFERENCES = 6


def _shown_at(results: ResultsFolder, measurement: Measurement) -> list[str]:
    return [name for name, stamp in results.stamps.items() if measurement.is_shown_by(stamp)]


def _circumstances(measurement: Measurement) -> dict[str, object]:
    stamp = read_stamp(measurement.folder / min(measurement.tables)) or {}
    files = [each for each in stamp["inputs"] if not each["path"].startswith("results/")]
    known = {
        "method": measurement.method,
        "identity": (measurement.device or {}).get("identity", {}),
        "models": [f"{name}@{revision[:8]}" for name, revision in stamp["models"].items()],
        "files": [f"{each['path']}@{each['sha256'][:8]}" for each in files],
    }
    return flattened(stamp["spec"] | known)


def _differences(own: dict[str, object], others: Sequence[dict[str, object]]) -> str:
    differing = [name for name in own if any(other.get(name) != own[name] for other in others)]
    shown = [f"{name}={json.dumps(own[name], ensure_ascii=False)}" for name in differing[:MOST_DIFFERENCES]]
    return ", ".join([*shown, "..."] if len(differing) > MOST_DIFFERENCES else shown)


def listing(results: ResultsFolder) -> Iterator[str]:
    store = Store(results.folder)
    damaged = {folder: files for folder in store.folders() if (files := store.damaged_files(folder))}
    whole = [each for each in store.recorded() if each.folder not in damaged]
    if not whole and not damaged:
        yield "No measurement is stored. To import those of an earlier release, run `inferlab run -n`."
    rows = []
    for rule in sorted({each.rule for each in whole}):
        measurements = [each for each in whole if each.rule == rule]
        circumstances = list(map(_circumstances, measurements))
        for each, own in zip(measurements, circumstances, strict=True):
            device, shown = each.device and each.device["name"], ", ".join(_shown_at(results, each))
            details = {"on": device, "with": _differences(own, circumstances), "in use at": shown}
            stated = "; ".join(f"{lead} {detail}" for lead, detail in details.items() if detail)
            rows.append([each.folder.name, rule, unbroken(each.taken[:19].replace("T", " ")), stated])
    if rows:
        yield from table(["Id", "Rule", "Taken (UTC)", "Details"], rows)
    for folder, files in damaged.items():
        yield f"{folder.name} is not used, since {', '.join(map(str, files))} is damaged or missing."


def remove(results: ResultsFolder, identifiers: Sequence[str]) -> list[str]:
    """Nothing is removed unless every id is known."""
    store = Store(results.folder)
    folders = {folder.name: folder for folder in store.folders()}
    if unknown := [each for each in identifiers if each not in folders]:
        raise InputError(
            f"No stored measurement has the id {unknown[0]}. `inferlab measurements` lists them."
        )
    recorded = {each.folder.name: each for each in store.recorded() if not store.damaged_files(each.folder)}
    lines = []
    for identifier in dict.fromkeys(identifiers):
        store.remove(folders[identifier])
        lines.append(f"Removed {identifier}, a measurement of {folders[identifier].parent.name}.")
        if identifier in recorded and (shown := _shown_at(results, recorded[identifier])):
            lines.append(
                f"  The next run replaces {', '.join(shown)}, with an earlier measurement or a new one."
            )
    return lines
