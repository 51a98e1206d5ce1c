"""From a number in the report down to the measurements and files that it came from."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import groupby
from typing import NamedTuple

import pandas as pd
import pyarrow.parquet as pq

from inferlab.audit.folder import NUMBERS, RESULTS, ResultsFolder, flattened
from inferlab.errors import InputError
from inferlab.records.stamp import Stamp, is_intact
from inferlab.records.tables import Row, read_table, records
from inferlab.report.ledger import number_id

MOST_RANGES = 6


def _pairs(values: Row) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())


def _origin(device: Row) -> str:
    is_estimate = device.get("device") in ("catalog", "described")
    return f"{'estimate for' if is_estimate else 'raw measurement on'} {_pairs(device)}"


def _ranges(rows: list[int]) -> str:
    runs = [[row for _, row in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])]
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:MOST_RANGES]]
    return ", ".join([*shown, "..."] if len(runs) > MOST_RANGES else shown)


def _rows(results: ResultsFolder, table: str, key: Row) -> str:
    """Rows that share the number's key. A rule may read others too, such as a baseline."""
    file = pq.ParquetFile(results.path(table))
    total = file.metadata.num_rows
    cells = file.read([name for name in key if name in file.schema_arrow.names])
    # A value that never occurs stands for a total, such as the language `all`, or is of another kind.
    shared = {name: key[name] for name in cells.column_names if key[name] in cells[name].to_pylist()}
    if not shared:
        return f"{total} rows"
    matches = (cells.select(list(shared)).to_pandas() == pd.Series(shared)).all(axis=1)
    rows = matches.index[matches].tolist()
    places = f": {_ranges(rows)}" if rows else ""
    return f"{total} rows, {len(rows)} with {_pairs(shared)}{places}"


def _making(stamp: Stamp) -> Iterator[str]:
    yield f"rule {stamp['rule']} {_pairs(stamp['wildcards'])}".strip() + f", run at {stamp['created']}"
    if measurement := stamp.get("measurement"):
        yield f"stored measurement, method version {measurement['method']}"
    if stamp["spec"]:
        yield f"settings: {_pairs(flattened(stamp['spec']))}"


def _is_for_another(stamp: Stamp | None, key: Row) -> bool:
    """Such as another cell's table, which a summary read too."""
    return stamp is not None and any(
        key.get(name, value) != value for name, value in stamp["wildcards"].items()
    )


def _descend(
    results: ResultsFolder, entry: Row, key: Row, seen: set[str], changed: set[str]
) -> Iterator[str]:
    name, now, state = entry["path"], results.sha256(entry["path"]), ""
    if now != entry["sha256"]:
        state = " [NOT HERE]" if now is None else " [CHANGED SINCE]"
        if now or results.should_hold(name):
            changed.add(name)
    if not (stamp := results.stamps.get(name)):
        yield f"{name}{state}: {'' if name.startswith(RESULTS) else 'input file, '}sha256 {entry['sha256']}"
        return
    if name in seen:
        yield f"{name}{state}: see above"
        return
    seen.add(name)
    yield f"{name}{state}: {_rows(results, name, key)}"
    lines = list(_making(stamp))
    upstream = [
        each
        for entry in stamp["inputs"]
        for each in (results.stamps.get(entry["path"]) or {}).get("measured_on", [])
    ]
    lines += [_origin(each) for each in stamp["measured_on"] if each not in upstream]
    if stamp["rule"] == "fetch_model":
        lines += [f"model {model} at revision {revision}" for model, revision in stamp["models"].items()]
    inputs = sorted(stamp["inputs"], key=lambda each: _is_for_another(results.stamps.get(each["path"]), key))
    lines += [line for each in inputs for line in _descend(results, each, key, seen, changed)]
    yield from (f"  {line}" for line in lines)


def _uncited(results: ResultsFolder, stamp: Stamp, identifier: str) -> Row | None:
    """Any cell of a table that the report read has an id, so one from an earlier report still resolves."""
    column = identifier.rpartition(".")[2]
    for table, names in stamp.get("keys", {}).items():
        path = f"{RESULTS}{table}.parquet"
        if identifier.startswith(table.replace("/", ".") + ".") and results.stamps.get(path):
            for index, row in enumerate(records(read_table(results.path(path)))):
                key = {name: row[name] for name in names}
                if column in row and number_id(table, key, column) == identifier:
                    place = {
                        "table": f"{table}.parquet",
                        "row": index,
                        "column": column,
                        "key": json.dumps(key),
                    }
                    return place | {"value": None, "shown": str(row[column])}
    return None


def _number(results: ResultsFolder, stamp: Stamp, identifier: str) -> Row:
    numbers = read_table(results.path(NUMBERS)).set_index("id")
    if identifier in numbers.index:
        return records(numbers.loc[[identifier]])[0]
    if number := _uncited(results, stamp, identifier):
        return number
    alike = [each for each in numbers.index if identifier in each][:10]
    alike = alike or get_close_matches(identifier, numbers.index)
    suggestion = f" Similar ids: {', '.join(alike)}" if alike else ""
    raise InputError(f"The report has no number {identifier}.{suggestion}")


class Trace(NamedTuple):
    lines: list[str]
    changed: set[str]
    """What the number rests on and is no longer as it was."""


def trace(results: ResultsFolder, identifier: str) -> Trace:
    if not (stamp := results.stamps.get(NUMBERS)):
        raise InputError(f"{results.path(NUMBERS)} is missing or damaged. Build the report first.")
    number = _number(results, stamp, identifier)
    table, key = RESULTS + number["table"], json.loads(number["key"])
    exact = f" ({number['value']!r})" if pd.notna(number["value"]) else ""
    changed = set() if is_intact(results.path(NUMBERS), stamp) else {NUMBERS}
    lines = [
        f"{identifier} = {number['shown']}{exact}{' [NUMBERS.PARQUET WAS EDITED]' if changed else ''}",
        f"in column {number['column']}, row {number['row']} (from 0) of",
    ]
    entry = next(each for each in stamp["inputs"] if each["path"] == table)
    return Trace([*lines, *_descend(results, entry, key, set(), changed)], changed)
