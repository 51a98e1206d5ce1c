"""Traffic traces: when each request arrived, how long it was and, if known, how long it took."""

from pathlib import Path

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.clock import Clock, clock_of
from inferlab.formats.documents import TooLargeError
from inferlab.formats.layouts import Table, to_state
from inferlab.formats.prefix_hashes import prefix_hashes, span_tokens
from inferlab.formats.request_tables import (
    MOST_IMPOSSIBLE,
    OWN,
    latency_column,
    latency_s,
    no_traffic,
    read_requests,
)
from inferlab.formats.rows import TooManyRowsError
from inferlab.formats.settings import FileLayout
from inferlab.records.schema import FLOAT, INT, INTS, columns, nullable

TRACE = columns(
    arrival_s=FLOAT,
    prompt_tokens=INT,
    output_tokens=INT,
    prefix_hashes=nullable(INTS),
    measured_ttft_s=nullable(FLOAT),
    measured_e2e_s=nullable(FLOAT),
    cached_tokens=nullable(INT),  # of the prompt, which the server found in its prefix cache
    prefix_span_tokens=nullable(INT),  # that each hash stands for
)


class Selection:
    """The requests of one load that did not fail, of a file that comes in parts."""

    def __init__(self, load: str | None) -> None:
        self._load, self._loads = load, set[str]()

    def of(self, table: Table) -> Rows:
        is_chosen = ~no_traffic(table)
        # In another tool's layout, a column of that name is more likely how busy the server was.
        if table.has("load") and (
            self._load or table.layout.name == OWN.name or "load" in table.stated.columns
        ):
            loads = table.rows.shown(table.column("load"))
            self._loads.update(loads.unique())
            is_chosen &= (loads == self._load) | (self._load is None)
        return table.rows.where(is_chosen)

    def require_one_load(self, path: Path, chosen: int) -> None:
        if (self._load is None and len(self._loads) > 1) or (self._load and self._load not in self._loads):
            raise InputError(
                f"{path} holds the loads {sorted(self._loads - {''})[:40]}. Name one of them with `load`. If that "
                f"column means something else, {to_state(columns={'load': None})}."
            )
        if not chosen:
            raise InputError(f"{path} has no request that succeeded.")


def trace_of(table: Table, clock: Clock) -> pd.DataFrame:
    rows = table.rows
    trace = pd.DataFrame({"arrival_s": clock.seconds(rows)})
    for name in ("prompt_tokens", "output_tokens"):
        trace[name] = rows.counts(table.column(name))
    trace["prefix_hashes"] = prefix_hashes(table) if table.has("hash_ids") else None
    ttft, e2e = (latency_s(table, name, clock, trace["arrival_s"]) for name in ("ttft", "e2e"))
    is_impossible = (ttft < 0) | (e2e < ttft)
    if is_impossible.mean() <= MOST_IMPOSSIBLE:  # they are traffic all the same
        ttft, e2e = ttft.mask(is_impossible), e2e.mask(is_impossible)
    rows.refuse(ttft < 0, latency_column(table, "ttft"), "is before the request's arrival")
    rows.refuse(e2e < ttft, latency_column(table, "e2e"), "is before the request's first token")
    cached = rows.numbers(table.column("cached_tokens"), required=False, whole=True)
    cached = cached.mask(cached == -1)  # as some logs write what is not known
    rows.refuse((cached < 0) | (cached % 1 > 0), table.column("cached_tokens"), "is not a count of tokens")
    trace = trace.assign(measured_ttft_s=ttft, measured_e2e_s=e2e, cached_tokens=cached)
    trace["prefix_span_tokens"] = span_tokens(table, trace) if table.has("hash_ids") else float("nan")
    return trace.sort_values("arrival_s", kind="stable", ignore_index=True)


def read_trace(path: str | Path, load: str | None = None, stated: FileLayout | None = None) -> pd.DataFrame:
    """Sorted by arrival, from 0. `load` picks one load out of a file that holds several."""
    try:
        table = read_requests(Path(path), stated)
    except (TooLargeError, TooManyRowsError) as error:
        raise InputError(
            f"{error} With `window_s`, a part of a larger CSV, JSON Lines or Parquet file is read."
        ) from error
    selection = Selection(load)
    table = table._replace(rows=selection.of(table))
    selection.require_one_load(Path(path), len(table.rows))
    return trace_of(table, clock_of(table))
