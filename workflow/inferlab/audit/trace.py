"""From a number in the report down to the measurements and files that it came from."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import groupby

import pandas as pd
import pyarrow.parquet as pq

from inferlab.audit.folder import NUMBERS, RESULTS, ResultsFolder, flattened
from inferlab.errors import InputError
from inferlab.records.stamp import Stamp, is_intact
from inferlab.records.tables import Row, read_table, records

MOST_RANGES = 6


def _pairs(values: Row) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())


def _origin(device: Row) -> str:
    is_estimate = device.get("device") in ("catalog", "described")
    return f"{'estimate for' if is_estimate else 'raw measurement on'} {_pairs(device)}"


def _ranges(rows: list[int]) -> str:
    runs = [[row for _, row in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])]
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:MOST_RANGES]]
    return ", ".join(shown + ["..."] * (len(runs) > MOST_RANGES))


def _rows(results: ResultsFolder, table: str, key: Row) -> str:
    """Rows that share the number's key. A rule may read others too, such as a baseline."""
    file = pq.ParquetFile(results.path(table))
    total, cells = (
        file.metadata.num_rows,
        file.read([name for name in key if name in file.schema_arrow.names]),
    )
    # A value that never occurs stands for a total, such as the language `all`, or is of another kind.
    shared = {name: key[name] for name in cells.column_names if key[name] in cells[name].to_pylist()}
    if not shared:
        return f"{total} rows"
    matches = (cells.select(list(shared)).to_pandas() == pd.Series(shared)).all(axis=1)
    rows = matches.index[matches].tolist()
    return f"{total} rows, {len(rows)} with {_pairs(shared)}" + f": {_ranges(rows)}" * bool(rows)


def _making(stamp: Stamp) -> Iterator[str]:
    yield f"rule {stamp['rule']} {_pairs(stamp['wildcards'])}".strip() + f", run at {stamp['created']}"
    if stamp["spec"]:
        yield f"settings: {_pairs(flattened(stamp['spec']))}"


def _is_for_another(stamp: Stamp | None, key: Row) -> bool:
    """Such as another cell's table, which a summary read too."""
    return stamp is not None and any(
        key.get(name, value) != value for name, value in stamp["wildcards"].items()
    )


def _descend(results: ResultsFolder, entry: Row, key: Row, seen: set[str]) -> Iterator[str]:
    name, now = entry["path"], results.sha256(entry["path"])
    state = " [NOT HERE]" if now is None else " [CHANGED SINCE]" * (now != entry["sha256"])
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
    lines += [line for each in inputs for line in _descend(results, each, key, seen)]
    yield from (f"  {line}" for line in lines)


def trace(results: ResultsFolder, identifier: str) -> Iterator[str]:
    if not (stamp := results.stamps.get(NUMBERS)):
        raise InputError(f"{results.path(NUMBERS)} is missing or damaged. Build the report first.")
    numbers = read_table(results.path(NUMBERS)).set_index("id")
    if identifier not in numbers.index:
        alike = [each for each in numbers.index if identifier in each][:10]
        alike = alike or get_close_matches(identifier, numbers.index)
        raise InputError(
            f"The report has no number {identifier}." + f" Like it: {', '.join(alike)}" * bool(alike)
        )
    (number,) = records(numbers.loc[[identifier]])
    table, key = RESULTS + number["table"], json.loads(number["key"])
    exact = f" ({number['value']!r})" if pd.notna(number["value"]) else ""
    state = " [NUMBERS.PARQUET WAS EDITED]" * (not is_intact(results.path(NUMBERS), stamp))
    yield f"{identifier} = {number['shown']}{exact}{state}"
    yield f"in column {number['column']}, row {number['row']} (from 0) of"
    yield from _descend(results, next(each for each in stamp["inputs"] if each["path"] == table), key, set())
