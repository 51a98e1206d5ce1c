"""What `inferlab run` prints of a target, whether it was just made or was up to date."""

import csv
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from inferlab.planning.printing import command_lines
from inferlab.planning.wording import card_name
from inferlab.records.stamp import read_stamp
from inferlab.records.tables import Row
from inferlab.report.ledger import ABSENT
from inferlab.report.terminal import markdown_lines, paragraph, table, unbroken
from inferlab.report.text import (
    counted,
    format_column,
    format_number,
    listed,
    unit_of,
    unit_suffix,
)
from inferlab.report.user_text import is_user_text
from inferlab.studies.dissect.redaction import redacted_issue, unnamed_part

REPORT, HTML_REPORT = "results/report.md", "results/report.html"
NUMBERS = "results/report/numbers.parquet"
MOST_ROWS, MOST_COLUMNS, MOST_FILES, MOST_QUOTED_CHARACTERS = 20, 16, 20, 200
# A few rows of many columns are turned on their side, where more columns fit.
MOST_TRANSPOSED_ROWS, LEAST_TRANSPOSED_COLUMNS, MOST_TRANSPOSED_COLUMNS = 3, 7, 150
WITHHELD = "(withheld)"
REDACTIONS = {"issue": redacted_issue, "part": unnamed_part}
TO_PASTE = ("command", "config", "request_fields", "folder", "path")
TRIED_RATES = ("rate_per_s", "confirmed_per_s")  # the report does not round these to their intervals


def _interval_ends(columns: Sequence[str]) -> dict[str, tuple[str, str]]:
    """By the column of the estimate."""
    found = {}
    for column in columns:
        suffix = unit_suffix(column)
        low, high = (f"{column.removesuffix(suffix)}{end}{suffix}" for end in ("_low", "_high"))
        if low in columns and high in columns:
            found[column] = low, high
    return found


def _number(row: Row, column: str) -> str:
    """With the report's own units and rounding."""
    return ABSENT if math.isnan(row[column]) else format_column(row, column, TRIED_RATES)


def _text(column: str, text: str, quotes_user_text: bool) -> str:
    if is_user_text(column, text):
        if not quotes_user_text:
            return WITHHELD
        return text if len(text) <= MOST_QUOTED_CHARACTERS else f"{text[:MOST_QUOTED_CHARACTERS]}…"
    if column in REDACTIONS and not quotes_user_text:
        return REDACTIONS[column](text)
    return unbroken(text) if column.endswith(TO_PASTE) else text


def _cell(row: Row, column: str, ends: Sequence[str], quotes_user_text: bool) -> str:
    match value := row[column]:
        case None:
            return ABSENT
        case bool():
            return "yes" if value else "no"
        case list():  # token ids among them, which spell a user's text
            return f"[{len(value):,}]"
        case int() if column == "token_id" and not quotes_user_text:
            return WITHHELD
        case int() if not unit_of(column):  # a seed has more digits than a float
            return f"{value:,}"
        case int() | float():
            if ends and all(row[end] is not None for end in ends):
                return f"{_number(row, column)} ({' to '.join(_number(row, end) for end in ends)})"
            return _number(row, column)
    return _text(column, str(value), quotes_user_text)


def _chosen(columns: list[str], schema: pa.Schema, estimates: Sequence[str], most: int) -> list[str]:
    """The first few, which tell the rows apart, then the estimates, and then the others in their order."""
    labels = [name for name in columns[: most // 4] if not pa.types.is_list(schema.field(name).type)]
    kept = list(dict.fromkeys([*labels, *(name for name in columns if name in estimates), *columns]))[:most]
    return [name for name in columns if name in kept]


def parquet_lines(path: Path, quotes_user_text: bool) -> Iterator[str]:
    file = pq.ParquetFile(path)
    total, schema = file.metadata.num_rows, file.schema_arrow
    yield f"{path} has {counted(total, 'row')}."
    if not total:
        return
    rows: list[Row] = next(file.iter_batches(MOST_ROWS)).to_pylist()
    ends = _interval_ends(schema.names)
    ends = {name: pair for name, pair in ends.items() if any(row[name] is not None for row in rows)}
    named = [name for name in schema.names if not any(name in pair for pair in ends.values())]
    filled = [name for name in named if any(row[name] is not None for row in rows)]
    is_transposed = total <= MOST_TRANSPOSED_ROWS and len(filled) >= LEAST_TRANSPOSED_COLUMNS
    shown = _chosen(filled, schema, list(ends), MOST_TRANSPOSED_COLUMNS if is_transposed else MOST_COLUMNS)
    cells = [[_cell(row, name, ends.get(name, ()), quotes_user_text) for name in shown] for row in rows]
    yield ""
    if is_transposed:
        yield from table(
            ["column", *(f"row {place}" for place in range(total))], zip(shown, *cells, strict=True)
        )
    else:
        yield from table(["row", *shown], ([str(place), *row] for place, row in enumerate(cells)), keys=2)

    notes = []
    if total > len(rows):
        notes.append(f"These are the first {len(rows)} of {total:,} rows.")
    if left_out := [name for name in filled if name not in shown]:
        notes.append(f"Not shown: {listed(left_out)}.")
    if empty := len(named) - len(filled):
        notes.append(f"Left out as empty in these rows: {counted(empty, 'column')}.")
    if any(row[ends[name][0]] is not None for name in shown if name in ends for row in rows):
        notes.append("Round brackets hold the interval, from the columns with _low and _high in their names.")
    if any(pa.types.is_list(schema.field(name).type) for name in shown):
        notes.append("Square brackets hold the length of a list.")
    if any(WITHHELD in row for row in cells):
        notes.append(
            "Users' and models' text is withheld, as in the report. Set quote_user_text to true to see it."
        )
    if notes:
        yield from ("", *paragraph(*notes))


def _folder_lines(folder: Path) -> Iterator[str]:
    files = sorted(each for each in folder.rglob("[!.]*") if each.is_file())
    yield f"{folder} has {counted(len(files), 'file')}{':' if files else '.'}"
    yield from (f"  {file}" for file in files[:MOST_FILES])
    if len(files) > MOST_FILES:
        yield f"  and {len(files) - MOST_FILES:,} more"


def _csv_line(path: Path) -> str:
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file)
        columns = len(next(reader, []))
        return f"{path} has {counted(sum(1 for _ in reader), 'row')} of {counted(columns, 'column')}."


def _reported_plans() -> list[Path]:
    """Their folders."""
    tables = (Path(each["path"]) for each in (read_stamp(NUMBERS) or {}).get("inputs", ()))
    return [path.parent for path in tables if path.match("plan/*/options.parquet")]


def has_a_plan_without_a_fleet() -> bool:
    return any(not pq.read_metadata(plan / "options.parquet").num_rows for plan in _reported_plans())


def _next_steps(plan: Path) -> Iterator[str]:
    """The commands, paths and config keys that the first page leaves out."""
    options = pq.ParquetFile(plan / "options.parquet").read().to_pylist()
    if not options:
        for reason in dict.fromkeys(pq.ParquetFile(plan / "dropped.parquet").read()["reason"].to_pylist()):
            yield from (*paragraph(f"Plan {plan.name}: {reason}"), "")
    for option in [each for each in options if each["is_recommended"]] or options:
        if not option["command"]:
            continue
        yield from paragraph(f"Plan {plan.name}: start each {card_name(option['gpu'])} replica with")
        yield from command_lines(option)
        if option["autoscale"]:
            yield from paragraph(f"The autoscaler keeps {option['autoscale']}.")
        if (manifests := plan / "manifests" / option["gpu"]).is_dir():
            yield from paragraph(f"The Kubernetes manifests are in {manifests}/.")
        yield ""


def first_page_lines(report: Path) -> Iterator[str]:
    yield from markdown_lines(report.read_text(encoding="utf-8").partition("\n## ")[0])
    yield from (line for plan in _reported_plans() for line in _next_steps(plan))
    yield from paragraph(f"The whole report is {HTML_REPORT}, or {REPORT}.")


def target_lines(target: str, quotes_user_text: bool) -> Iterator[str]:
    path = Path(target)
    if target in (REPORT, HTML_REPORT):
        yield from first_page_lines(Path(REPORT))
    elif path.is_dir():
        yield from _folder_lines(path)
    elif path.suffix == ".parquet":
        yield from parquet_lines(path, quotes_user_text)
    elif path.suffix == ".csv":
        yield _csv_line(path)
    else:
        yield f"{path} is up to date, and has {format_number(path.stat().st_size, 'bytes')}."
