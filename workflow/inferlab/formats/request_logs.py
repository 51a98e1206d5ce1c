"""A server's measured requests. Those that failed or cannot be right are kept, with the reason."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.clock import clocked
from inferlab.formats.layouts import Table, to_state
from inferlab.formats.prefix_hashes import no_hashes
from inferlab.formats.request_tables import (
    MOST_IMPOSSIBLE,
    failed_rows,
    latency_column,
    latency_s,
    present,
    read_requests,
)
from inferlab.formats.settings import FileLayout
from inferlab.formats.traces import TRACE
from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable
from inferlab.records.tables import as_frame

LOGGED = columns(
    load=TEXT,  # requests of different loads never met
    arrival_s=nullable(FLOAT),
    prompt_tokens=nullable(INT),
    output_tokens=nullable(INT),
    cached_tokens=nullable(INT),
    ttft_s=nullable(FLOAT),
    e2e_s=nullable(FLOAT),
    left_out=nullable(TEXT),  # failed, impossible or disturbed
    held_out=nullable(BOOL),  # of probes; a log's stretches are chosen by the fit
)
FAILED, IMPOSSIBLE, DISTURBED = "failed", "impossible", "disturbed"
LEAST_REQUESTS = 30
TIED_SHARE, LEAST_COARSE_E2E_S = 0.1, 5
LONGEST_REQUEST = 2**22  # tokens
# Times per output token, against the log's median. A request alone is quicker than in a full batch, but not so much.
QUICKEST, SLOWEST = 1 / 20, 200
SLOWEST_USUAL_TPOT_S = 2.0
LENGTHS = ("prompt_tokens", "output_tokens")
IN_SECONDS = "All times must be in seconds, or in the units that `layout` states"


class Fault(NamedTuple):
    rows: pd.Series
    field: str
    problem: str


def _chosen(table: Table, loads: Sequence[str]) -> Table:
    rows = table.rows
    names = rows.text(table.column("load"))
    if unknown := set(loads) - set(names):
        known = ", ".join(filter(None, names.unique()))[:600] or "none"
        raise InputError(f"{rows.path} has no load {min(unknown)}. Its loads are: {known}.")
    return table._replace(rows=rows.where(names.isin(loads))) if loads else table


def _values(table: Table) -> tuple[pd.DataFrame, dict[str, str]]:
    """With the file's name for each column."""
    rows, counts = table.rows, (*LENGTHS, "cached_tokens")
    names = {name: table.column(name) for name in counts} | {"arrival_s": table.column("arrival")}
    for name in ("ttft", "e2e"):
        names[f"{name}_s"] = latency_column(table, name)
        if not rows.has(names[f"{name}_s"]):
            mapping = to_state(columns={"ttft": "COLUMN", "e2e": "COLUMN"}, latency_unit="s or ms")
            raise InputError(
                f"{rows.path} lacks the column {name}_s, and a log needs each request's latencies. It has: "
                f"{', '.join(rows.frame.columns)[:600]}. To map them, {mapping}."
            )
    if not len(arrived := present(rows, names["arrival_s"])):
        raise rows.error(rows.frame.index[0], names["arrival_s"], "is empty")
    clock, arrival_s = clocked(table._replace(rows=arrived))
    values = pd.DataFrame({name: rows.numbers(names[name], required=False, whole=True) for name in counts})
    values["arrival_s"] = arrival_s
    for name in ("ttft", "e2e"):
        values[f"{name}_s"] = latency_s(table, name, clock, values["arrival_s"])
    return values, names


def _pace_s(values: pd.DataFrame) -> pd.Series:
    """Not from `latency`, which would make the objectives part of what prepares a measurement."""
    return (values["e2e_s"] - values["ttft_s"]) / (values["output_tokens"] - 1).where(
        values["output_tokens"] > 1
    )


def _faults(values: pd.DataFrame) -> list[Fault]:
    faults = [Fault(values[name].isna(), name, "is missing") for name in ("e2e_s", "arrival_s", *LENGTHS)]
    for name in LENGTHS:
        is_count = values[name].between(1, LONGEST_REQUEST) & (values[name] % 1 == 0)
        faults.append(Fault(~is_count, name, "is not a count of tokens"))
    faults.append(Fault(values["ttft_s"] <= 0, "ttft_s", "is not a positive time"))
    faults.append(Fault(values["e2e_s"] < values["ttft_s"], "e2e_s", "is before the first token"))
    pace_s = _pace_s(values)
    usual_s = pace_s[pace_s > 0].median()
    faults.append(
        Fault((pace_s <= 0) | (pace_s < QUICKEST * usual_s), "e2e_s", "is far too soon for its tokens")
    )
    faults.append(Fault(pace_s > SLOWEST * usual_s, "e2e_s", "is far too late for its tokens"))
    return faults


def has_whole_seconds(log: pd.DataFrame) -> bool:
    """Whether its clock was cut to whole seconds, so that requests seem to come in bursts."""
    arrivals_s = log["arrival_s"].dropna()
    has_ties = arrivals_s.duplicated().mean() > TIED_SHARE
    return bool(has_ties and (arrivals_s % 1 == 0).all() and (np.diff(np.unique(arrivals_s)) == 1).any())


def with_spread_arrivals(log: pd.DataFrame) -> pd.DataFrame:
    """Those of one second at seeded random times within it, in their order."""
    if not has_whole_seconds(log):
        return log
    spread_s = log["arrival_s"] + np.random.default_rng(0).random(len(log))
    return log.assign(
        arrival_s=spread_s.groupby(log["load"]).transform(np.sort).where(log["arrival_s"].notna())
    )


def _require_seconds(rows: Rows, names: dict[str, str], usable: pd.DataFrame) -> None:
    pace_s = _pace_s(usable).dropna().sort_values()
    if len(pace_s) < LEAST_REQUESTS / 2:
        raise InputError(
            f"{rows.path} has too few answers of more than one token to show what decoding costs."
        )
    typical, usual_s = pace_s.index[len(pace_s) // 2], pace_s.median()
    # The first token takes a step too.
    if usual_s > min(SLOWEST_USUAL_TPOT_S, 10 * usable["ttft_s"].median()):
        problem = f"it gives {usual_s:.3g} s for each output token, as is typical of this log. {IN_SECONDS}"
        raise rows.error(typical, names["e2e_s"], problem)
    if has_whole_seconds(usable) and usable["e2e_s"].median() < LEAST_COARSE_E2E_S:
        problem = (
            f"arrivals are in whole seconds, and the typical request takes {usable['e2e_s'].median():.2g} s, so it is "
            "not known which ran together. Log them to the millisecond"
        )
        raise rows.error(usable["arrival_s"].duplicated().idxmax(), names["arrival_s"], problem)


def read_log(path: str | Path, loads: Sequence[str] = (), stated: FileLayout | None = None) -> pd.DataFrame:
    """In the order of the loads, and by arrival within each, from 0."""
    table = _chosen(read_requests(Path(path), stated), loads)
    rows = table.rows
    values, names = _values(table)
    failed = failed_rows(table) | values["ttft_s"].isna()
    if failed.all():
        raise rows.error(
            failed.index[0], names["ttft_s"], "no request has latencies, so there is nothing to fit"
        )
    faults = _faults(values[~failed])
    impossible = pd.concat([fault.rows for fault in faults], axis=1).any(axis=1)
    if impossible.mean() > MOST_IMPOSSIBLE:
        # A missing or negative value trips several tests, of which the first is the cause.
        worst = max(faults, key=lambda fault: fault.rows.sum())
        problem = (
            f"it {worst.problem}. {impossible.sum()} of {len(impossible)} requests cannot be right, and at most "
            f"{MOST_IMPOSSIBLE:.0%} are left out. {IN_SECONDS}, in every row"
        )
        raise rows.error(worst.rows.idxmax(), names[worst.field], problem)
    impossible = impossible.reindex(values.index, fill_value=False)
    usable = values[~failed & ~impossible]
    if len(usable) < LEAST_REQUESTS:
        raise InputError(
            f"{path} has {len(usable)} usable requests, up to {rows.unit} {values.index[-1]}. A fit and its gate "
            f"need at least {LEAST_REQUESTS} with ttft_s and e2e_s."
        )
    _require_seconds(rows, names, usable)
    for name in ("prompt_tokens", "output_tokens", "cached_tokens"):
        values[name] = values[name].where(values[name].between(0, LONGEST_REQUEST)).round()
    values["load"] = rows.text(table.column("load"))
    values["left_out"] = None
    values.loc[failed, "left_out"] = FAILED
    values.loc[impossible, "left_out"] = IMPOSSIBLE
    values["arrival_s"] -= values["load"].map(usable["arrival_s"].groupby(values["load"]).min())
    order = np.lexsort((values["arrival_s"], pd.factorize(values["load"])[0]))
    return as_frame(values.iloc[order], LOGGED)


def _busiest_load(usable: pd.DataFrame) -> str:
    """A load that was sent at once has no rate to speak of."""
    loads = usable.assign(ended_s=usable["arrival_s"] + usable["e2e_s"]).groupby("load", sort=False)
    span_s = loads["arrival_s"].max()
    return str((loads.size() / span_s).where(span_s > loads["ended_s"].max() / 2, 0).idxmax())


def trace_of_log(
    path: str | Path, load: str | None, fitted_loads: Sequence[str] = (), stated: FileLayout | None = None
) -> pd.DataFrame:
    """Its usable requests, as traffic to replay. Of several loads, by default the fitted one with the highest rate."""
    log = read_log(path, () if load else fitted_loads, stated)
    usable = with_spread_arrivals(log)[log["left_out"].isna()]
    if load is not None and load not in set(usable["load"]):
        raise InputError(
            f"{path} has no load {load}. Its loads are: {', '.join(usable['load'].unique())[:600]}."
        )
    usable = usable[usable["load"] == (load or _busiest_load(usable))]
    usable = usable.rename(columns={"ttft_s": "measured_ttft_s", "e2e_s": "measured_e2e_s"})
    trace = as_frame(usable.filter(TRACE.names), TRACE)
    return trace.assign(prefix_hashes=no_hashes(trace.index))
