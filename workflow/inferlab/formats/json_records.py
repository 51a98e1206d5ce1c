"""The records of a JSON file, however it holds them: in lines, a list, an API's pages, or OTLP's batches of spans."""

import json
import logging
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from inferlab.errors import InputError
from inferlab.formats.delimited import BLOCK_CHARACTERS
from inferlab.formats.documents import MAX_BYTES, TooLargeError, format_of, open_text
from inferlab.formats.objects import json_lines, listed_objects, object_rows
from inferlab.formats.parts import JSON_LINES, Part, json_blocks, json_part

JSON_FORMATS = (".json", ".log", *JSON_LINES)
PART_RECORDS = 2**13
PAGE_KEYS = {"total", "page", "total_pages", "meta"}
NEXT_VALUE, SURROGATE = re.compile(r"\S|\Z"), re.compile(r"\\u[dD][89a-fA-F]")
Fields = dict[str, Any]


def first_line(path: Path, limit: int) -> str:
    """Or its start, if it is long."""
    with open_text(path, limit) as stream:
        return stream.read(4096).lstrip().partition("\n")[0].strip()


def _is_in_lines(path: Path, limit: int) -> bool:
    """OpenTelemetry's console exporter spreads each span over many."""
    return format_of(path) != ".json" and first_line(path, limit) not in ("{", "[")


def _adjoining_values(path: Path, limit: int) -> Iterator[Any]:
    decode = json.JSONDecoder().raw_decode
    with open_text(path, limit) as stream:
        text, start, lines_before = "", 0, 0
        while True:
            start = next(NEXT_VALUE.finditer(text, start)).start()
            try:
                value, end = decode(text, start)
            except RecursionError as error:
                raise InputError(f"{path} is nested too deeply.") from error
            except json.JSONDecodeError as error:
                if len(text) - start > MAX_BYTES:
                    raise TooLargeError(path, MAX_BYTES) from error
                # Whole lines are read, so a value that is only unfinished fails at their very end.
                wanted = min(
                    max(BLOCK_CHARACTERS, 3 * (len(text) - start)), MAX_BYTES - len(text) + start + 1
                )
                if error.pos < len(text) or not (more := stream.read(wanted) + stream.readline(MAX_BYTES)):
                    if start == len(text):
                        return
                    where = f"line {lines_before + error.lineno} column {error.colno}"
                    raise InputError(f"{path} cannot be parsed: {error.msg}: {where}.") from error
                text, start, lines_before = text[start:] + more, 0, lines_before + text.count("\n", 0, start)
                continue
            if SURROGATE.search(text, start, end):
                list(listed_objects(path, value if isinstance(value, list) else [value]))
            start = end
            yield value


def json_values(path: Path, limit: int) -> Generator[Any, None, None]:
    if _is_in_lines(path, limit):
        yield from (value for block in json_blocks(path, limit) for _, value in json_lines(path, *block))
    else:
        yield from _adjoining_values(path, limit)


def first_value(path: Path, limit: int) -> Any:
    with closing(json_values(path, limit)) as values:
        return next(values, None)


def _either(fields: Fields, *spellings: str) -> Any:
    return next((fields[name] for name in spellings if name in fields), None)


def _attributes(owner: Fields) -> Fields:
    pairs = owner.get("attributes") or ()
    return {pair["key"]: value for pair in pairs for value in pair.get("value", {}).values()}


def _batches(value: Any) -> Any:
    return _either(value, "resourceSpans", "resource_spans") if isinstance(value, dict) else None


def _spans(batches: list[Fields]) -> Iterator[Fields]:
    """As the SDK prints them."""
    for batch in batches:
        resource = {"attributes": _attributes(batch.get("resource") or {})}
        for scope in _either(batch, "scopeSpans", "scope_spans", "instrumentationLibrarySpans") or ():
            for span in scope.get("spans") or ():
                has_failed = (span.get("status") or {}).get("code") in (2, "STATUS_CODE_ERROR")
                yield {
                    "name": span.get("name"),
                    "context": {"span_id": _either(span, "spanId", "span_id")},
                    "start_time": _either(span, "startTimeUnixNano", "start_time_unix_nano"),
                    "status": {"status_code": "ERROR" if has_failed else "UNSET"},
                    "attributes": _attributes(span),
                    "resource": resource,
                }


def _is_page(value: Any) -> bool:
    is_listing = isinstance(value, dict) and isinstance(value.get("data"), list)
    return is_listing and (len(value) == 1 or bool(PAGE_KEYS & value.keys()))


def _total(page: Fields) -> int:
    meta = page.get("meta")
    total = meta.get("totalItems") if isinstance(meta, dict) else page.get("total")
    return total if isinstance(total, int) else 0


def _unwrapped(path: Path, value: Any) -> list[Any]:
    if (batches := _batches(value)) is not None:
        try:
            return list(_spans(batches))
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} has spans that are not as OTLP writes them ({error!r:.100})."
            ) from error
    if isinstance(value, dict) and value.keys() & {"resourceMetrics", "resourceLogs"}:
        return []  # a collector writes them into the same file
    return list(value["data"]) if _is_page(value) else [value]


def _records(path: Path, limit: int) -> Iterator[Any]:
    count = total = 0
    for value in json_values(path, limit):
        for each in value if isinstance(value, list) else [value]:
            total = max(total, _total(each)) if _is_page(each) else total
            yield from (records := _unwrapped(path, each))
            count += len(records)
    if count < total:
        logging.getLogger("inferlab").warning(
            f"{path} holds {count:,} of the {total:,} rows that its query found. To read them all, append the "
            "other pages to it."
        )


def json_parts(path: Path, limit: int) -> Iterator[Part]:
    """Rows are numbered by their line if each has one, and otherwise in their order."""
    if _is_in_lines(path, limit):
        first = first_value(path, limit)
        if not isinstance(first, list) and _unwrapped(path, first) == [first]:
            yield from (json_part(path, block, line) for block, line in json_blocks(path, limit))
            return
    records = enumerate(_records(path, limit), 1)
    while batch := list(islice(records, PART_RECORDS)):
        yield _listed_part(path, batch)


def _listed_part(path: Path, records: list[tuple[int, Any]]) -> Part:
    return Part(len(records), lambda only: object_rows(path, records, "row", only))
