"""Traffic traces: when each request arrived, how long it was and, if known, how long it took."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.clock import Clock, clocked
from inferlab.formats.documents import TooLargeError
from inferlab.formats.layouts import Table
from inferlab.formats.prefix_hashes import no_hashes, prefix_hashes, span_tokens
from inferlab.formats.request_latencies import (
    came_at_once,
    has_latency,
    is_headers_time,
    latency_column,
    latency_s,
    precedes_any_token,
)
from inferlab.formats.request_tables import (
    MOST_IMPOSSIBLE,
    constant,
    read_requests,
    require_cached_within_prompts,
    tokens,
)
from inferlab.formats.rows import TooManyRowsError
from inferlab.formats.sessions import session_numbers, think_times_s, with_usual_arrivals, with_whole_prompts
from inferlab.formats.settings import FileLayout
from inferlab.formats.stray_times import STRAY, require_few, stray_rows
from inferlab.formats.trace_selection import Selection
from inferlab.records.schema import FLOAT, INT, INTS, columns, nullable

TIMED_REQUESTS = columns(
    arrival_s=FLOAT,
    prompt_tokens=INT,
    output_tokens=INT,
    prefix_hashes=nullable(INTS),
    measured_ttft_s=nullable(FLOAT),
    measured_e2e_s=nullable(FLOAT),
    cached_tokens=nullable(INT),  # of the prompt, which the server found in its prefix cache
    prefix_span_tokens=nullable(INT),  # that each hash stands for
)
TRACE = columns(
    TIMED_REQUESTS,
    session=nullable(INT),
    think_s=nullable(FLOAT),  # after the answer before it; its arrival_s is then only the usual one
)


def _latencies(table: Table, clock: Clock, found: dict[str, pd.Series]) -> tuple[pd.Series, pd.Series]:
    ttft, e2e = (latency_s(table, name, clock, found["arrival_s"]) for name in ("ttft", "e2e"))
    if (is_unstreamed := came_at_once(ttft, e2e, found["output_tokens"])).any():
        ttft = ttft.mask(is_unstreamed)
    if is_headers_time(table) and precedes_any_token(ttft, e2e, found["output_tokens"]):
        ttft = constant(np.nan, ttft.index)
    if not (is_impossible := (ttft < 0) | (e2e < ttft)).any():
        return ttft, e2e
    if is_impossible.mean() > MOST_IMPOSSIBLE:
        table.rows.refuse(ttft < 0, latency_column(table, "ttft"), "is before the request's arrival")
        table.rows.refuse(e2e < ttft, latency_column(table, "e2e"), "is before the request's first token")
    return ttft.mask(is_impossible), e2e.mask(is_impossible)  # they are traffic all the same


def _cached_tokens(table: Table) -> pd.Series:
    rows, column = table.rows, table.column("cached_tokens")
    cached = tokens(table, "cached_tokens")
    cached = cached.mask(cached == -1)  # as some logs write what is not known
    rows.refuse((cached < 0) | (cached > np.floor(cached)), column, "is not a count of tokens")
    return cached


def _columns(table: Table, clock: Clock | None) -> dict[str, pd.Series]:
    """Of `TRACE`, those that the source has."""
    found, stamped = {}, table
    if (sessions := session_numbers(table)) is not None:
        found = {"session": sessions, "think_s": think_times_s(table, sessions)}
        has_time = found["think_s"].isna() | table.rows.filled(table.column("arrival"))
        stamped = table._replace(rows=table.rows.where(has_time))
    clock, arrival_s = (clock, clock.seconds(stamped.rows)) if clock else clocked(stamped)
    for name in ("prompt_tokens", "output_tokens"):
        found[name] = table.rows.counts(table.column(name))
    if len(stamped.rows) < len(table.rows):
        arrival_s = with_usual_arrivals(arrival_s, found)
    found["arrival_s"] = arrival_s
    if table.has("hash_ids") and (hashes := prefix_hashes(table)).notna().any():
        found["prefix_hashes"] = hashes
    if has_latency(table, "ttft") or has_latency(table, "e2e"):
        found["measured_ttft_s"], found["measured_e2e_s"] = _latencies(table, clock, found)
    if table.has("cached_tokens"):
        found["cached_tokens"] = _cached_tokens(table)
    return found


def _without_strays(table: Table, found: dict[str, pd.Series]) -> dict[str, pd.Series]:
    if not (is_stray := stray_rows(found["arrival_s"], found.get("session"))).any():
        return found
    require_few(table.rows, table.column("arrival"), is_stray)
    found = {name: values[~is_stray] for name, values in found.items()}
    return found | {"arrival_s": found["arrival_s"] - found["arrival_s"].min()}


def told(trace: pd.DataFrame, notes: Sequence[str]) -> pd.DataFrame:
    """The notes are logged, and kept in `attrs` for a report."""
    for note in notes:
        logging.getLogger("inferlab").warning(note)
    if notes:
        trace.attrs["notes"] = list(notes)
    return trace


def trace_of(table: Table, clock: Clock | None = None) -> pd.DataFrame:
    """Sorted by arrival, and indexed as the rows are. `clock` is that of a file of which they are a part."""
    found = _columns(table, clock)
    span = span_tokens(table, found) if "prefix_hashes" in found else np.nan
    found = found if clock else _without_strays(table, found)
    index = found["prompt_tokens"].index
    if not found["arrival_s"].is_monotonic_increasing:
        order = np.argsort(found["arrival_s"].to_numpy(), kind="stable")
        # Memory peaks here, so positions are not copied, and only one column at a time is held twice.
        index = pd.Index(order, copy=False) if index.equals(pd.RangeIndex(len(index))) else index.take(order)
        for name in found:
            found[name] = pd.Series(found[name].array.take(order), index, copy=False)
    if "session" in found:
        found = with_whole_prompts(table, found)
    if "cached_tokens" in found:
        require_cached_within_prompts(table, found["prompt_tokens"], found["cached_tokens"])
    if "prefix_hashes" not in found:
        found["prefix_hashes"] = no_hashes(index)
    found["prefix_span_tokens"] = constant(span, index)
    unknown = constant(np.nan, index)
    return pd.DataFrame({name: found.get(name, unknown) for name in TRACE.names}, copy=False)


def read_trace(
    source: str | Path | pd.DataFrame,
    load: str | None = None,
    stated: FileLayout | None = None,
    keep_positions: bool = False,
) -> pd.DataFrame:
    """Sorted by arrival, from 0. `load` picks one load out of a source that holds several.

    The index of a DataFrame's trace is each request's position in it, from 0. With `keep_positions`, that of
    a file's is the position among its rows of data.
    """
    try:
        whole = read_requests(source if isinstance(source, pd.DataFrame) else Path(source), stated)
    except (TooLargeError, TooManyRowsError) as error:
        raise InputError(
            f"{error} With `window_s`, a part of a larger CSV, JSON Lines or Parquet file is read."
        ) from error
    selection = Selection(load, whole.stated.model)
    table = whole._replace(rows=(rows := selection.of(whole)))
    selection.require_traffic(rows.path)
    trace, notes = trace_of(table), selection.notes(rows.path)
    if len(trace) < len(rows):
        strays = rows.frame.index.difference(trace.index)
        notes.append(
            f"Rows of {rows.path} that are left out: {len(strays):,} {STRAY}, from {rows.unit} {strays[0]}."
        )
    if not isinstance(source, pd.DataFrame):
        positions = (
            whole.rows.frame.index.get_indexer(trace.index) if keep_positions else pd.RangeIndex(len(trace))
        )
        trace = trace.set_axis(positions)
    return told(trace, notes)
