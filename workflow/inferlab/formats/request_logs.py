"""A server's measured requests. Those that failed or cannot be right are kept, with the reason."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.clock import clocked
from inferlab.formats.layouts import Table, to_state
from inferlab.formats.logged_models import rows_of_one_model
from inferlab.formats.outcomes import (
    LOG_USAGE,
    cut_short_rows,
    failed_rows,
    lacks_usage,
    marked_unstreamed,
    not_generated_rows,
    turned_away_rows,
)
from inferlab.formats.prefix_hashes import no_hashes
from inferlab.formats.replica_names import replica_names
from inferlab.formats.request_latencies import (
    QUICKEST,
    SLOWEST,
    came_at_once,
    is_headers_time,
    latency_column,
    latency_s,
    pace_s,
    precedes_any_token,
)
from inferlab.formats.request_tables import (
    LENGTHS,
    MOST_IMPOSSIBLE,
    present,
    read_requests,
    require_cached_within_prompts,
    tokens,
)
from inferlab.formats.settings import FileLayout
from inferlab.formats.stray_times import require_few, stray_rows
from inferlab.formats.traces import TRACE
from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable
from inferlab.records.tables import as_frame, read_table

LOGGED = columns(
    load=TEXT,  # requests of different loads never met
    arrival_s=nullable(FLOAT),
    prompt_tokens=nullable(INT),
    output_tokens=nullable(INT),
    cached_tokens=nullable(INT),
    ttft_s=nullable(FLOAT),
    e2e_s=nullable(FLOAT),
    left_out=nullable(TEXT),  # why it is not fitted, as one of the words below
    held_out=nullable(BOOL),  # of probes; a log's stretches are chosen by the fit
)
LOG = columns(LOGGED, replica=nullable(TEXT))
FAILED = "failed"  # nothing is known to have been generated, but it is demand
ABORTED = "aborted"  # it ended early, and used the server until then
UNSTREAMED = "unstreamed"  # it used the server, and has no ttft_s
NOT_GENERATED = "not_generated"  # such as an embedding or a health check, which is only counted
IMPOSSIBLE, DISTURBED = "impossible", "disturbed"
LEAST_REQUESTS = 30
TIED_SHARE, LEAST_COARSE_E2E_S = 0.1, 5
LEAST_VARIETY = 10  # pairs of lengths
LONGEST_REQUEST = 2**22  # tokens
SLOWEST_USUAL_TPOT_S = 2.0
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
        # An export lacks the first token's time if nothing was streamed.
        if not rows.has(names[f"{name}_s"]) and not (name == "ttft" and table.layout.marks):
            mapping = to_state(columns={"ttft": "COLUMN", "e2e": "COLUMN"}, latency_unit="s or ms")
            raise InputError(
                f"{rows.path} lacks the column {name}_s, and a log needs each request's latencies. It has: "
                f"{', '.join(rows.names())[:600]}. To map them, {mapping}."
            )
    if not len(arrived := present(rows, names["arrival_s"])):
        raise rows.error(rows.frame.index[0], names["arrival_s"], "is empty")
    clock, arrival_s = clocked(table._replace(rows=arrived))
    values = pd.DataFrame({name: tokens(table, name) for name in counts})
    values["arrival_s"] = arrival_s
    for name in ("ttft", "e2e"):
        values[f"{name}_s"] = latency_s(table, name, clock, values["arrival_s"])
    values["load"] = rows.text(table.column("load"))
    return values, names | ({} if rows.has(names["ttft_s"]) else {"ttft_s": "ttft"})


def _timed(values: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    return values["ttft_s"], values["e2e_s"], values["output_tokens"]


def _faults(values: pd.DataFrame) -> list[Fault]:
    faults = [Fault(values[name].isna(), name, "is missing") for name in ("e2e_s", "arrival_s", *LENGTHS)]
    for name in LENGTHS:
        is_count = values[name].between(1, LONGEST_REQUEST) & (values[name] % 1 == 0)
        faults.append(Fault(~is_count, name, "is not a count of tokens"))
    faults.append(Fault(values["ttft_s"] <= 0, "ttft_s", "is not a positive time"))
    faults.append(Fault(values["e2e_s"] < values["ttft_s"], "e2e_s", "is before the first token"))
    paces_s = pace_s(*_timed(values))
    usual_s = paces_s[paces_s > 0].median()
    faults.append(
        Fault((paces_s <= 0) | (paces_s < QUICKEST * usual_s), "e2e_s", "is far too soon for its tokens")
    )
    faults.append(Fault(paces_s > SLOWEST * usual_s, "e2e_s", "is far too late for its tokens"))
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
    paces_s = pace_s(*_timed(usable)).dropna().sort_values()
    if len(paces_s) < LEAST_REQUESTS / 2:
        raise InputError(
            f"{rows.path} has too few answers of more than one token to show what decoding costs."
        )
    typical, usual_s = paces_s.index[len(paces_s) // 2], paces_s.median()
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


def _has_lengths(values: pd.DataFrame) -> pd.Series:
    lengths = values[list(LENGTHS)]
    return ((lengths >= 1) & (lengths <= LONGEST_REQUEST) & (lengths % 1 == 0)).all(axis=1)


def _outcomes(table: Table, values: pd.DataFrame) -> pd.Series:
    """`left_out`, before the rows that remain are checked."""
    is_marked, has_ttft, has_lengths = failed_rows(table), values["ttft_s"].notna(), _has_lengths(values)
    has_run = has_lengths & ((values["ttft_s"] > 0) | cut_short_rows(table)) & ~turned_away_rows(table)
    has_no_first = (
        ~has_ttft | came_at_once(*_timed(values)) | (marked_unstreamed(table) & (values["ttft_s"] <= 0))
    )
    outcomes = pd.Series(None, values.index, object)
    outcomes[~has_ttft & ~lacks_usage(table)] = FAILED
    outcomes[has_no_first & has_lengths & (values["e2e_s"] > 0)] = UNSTREAMED
    outcomes[is_marked] = FAILED
    outcomes[is_marked & has_run] = ABORTED
    return outcomes


def _impossible(rows: Rows, names: dict[str, str], values: pd.DataFrame, served: int) -> pd.Series:
    faults = _faults(values)
    impossible = pd.concat([fault.rows for fault in faults], axis=1).any(axis=1)
    if impossible.sum() > MOST_IMPOSSIBLE * served:
        # A missing or negative value trips several tests, of which the first is the cause.
        worst = max(faults, key=lambda fault: fault.rows.sum())
        advice = LOG_USAGE if worst.field in LENGTHS else f"{IN_SECONDS}, in every row"
        problem = (
            f"it {worst.problem}. {impossible.sum()} of {served} requests cannot be right, and at most "
            f"{MOST_IMPOSSIBLE:.0%} are left out. {advice}"
        )
        raise rows.error(worst.rows.idxmax(), names[worst.field], problem)
    return impossible


def _require_streamed(rows: Rows, names: dict[str, str], outcomes: pd.Series) -> None:
    if outcomes.isna().any():
        return
    if (is_unstreamed := outcomes == UNSTREAMED).any():
        problem = (
            "no request was streamed, so none has a time to its first token, and prefill cannot be told from "
            "decoding. Log requests with `stream: true`, or use the server's own spans or metrics. The file can "
            "still be a trace"
        )
        raise rows.error(is_unstreamed.idxmax(), names["ttft_s"], problem)
    raise rows.error(
        outcomes.index[0], names["ttft_s"], "no request has latencies, so there is nothing to fit"
    )


def _require_first_tokens(table: Table, usable: pd.DataFrame) -> None:
    if not is_headers_time(table):
        return
    rows, column = table.rows, latency_column(table, "ttft")
    what = "the time to the response's headers, which vLLM sends before the first token"
    mapping = to_state(columns={"ttft": "COLUMN"}, latency_unit="ms")
    advice = f"Log the gateway's own time to the first token and, to map it, {mapping}"
    if precedes_any_token(*_timed(usable)):
        problem = f"it is typically shorter than one decode step, so it is not the TTFT but {what}. {advice}"
        raise rows.error(usable.index[0], column, problem)
    logging.getLogger("inferlab").warning(
        f"{rows.path}: {column} is read as the TTFT. It is {what}, so it may be too short. {advice}."
    )


def _each_once(log: pd.DataFrame) -> pd.DataFrame:
    """Exports that overlap repeat their rows, and a server would seem to carry twice as much."""
    is_usable = log["left_out"].isna()
    is_repeat = is_usable & log.duplicated()
    # A burst of requests of one length, on a coarse clock, is alike without being repeated.
    if not is_repeat.any() or len(log[is_usable].drop_duplicates(list(LENGTHS))) < LEAST_VARIETY:
        return log
    return log.assign(left_out=log["left_out"].mask(is_repeat, NOT_GENERATED))


def _requests(table: Table) -> pd.DataFrame:
    rows = table.rows
    values, names = _values(table)
    is_stray = values["arrival_s"].groupby(values["load"]).transform(stray_rows).astype(bool)
    require_few(rows, names["arrival_s"], is_stray)
    values["arrival_s"] = values["arrival_s"].mask(is_stray)
    require_cached_within_prompts(table, values["prompt_tokens"], values["cached_tokens"])
    outcomes = _outcomes(table, values).mask(is_stray, IMPOSSIBLE)
    served = int((outcomes.isna() | (outcomes == UNSTREAMED)).sum())
    impossible = _impossible(rows, names, values[outcomes.isna()], served)
    outcomes[impossible.reindex(values.index, fill_value=False)] = IMPOSSIBLE
    _require_streamed(rows, names, outcomes)
    if len(usable := values[outcomes.isna()]) < LEAST_REQUESTS:
        others = ", ".join(f"{count} {kind}" for kind, count in outcomes.value_counts().items())
        raise InputError(
            f"{rows.path} has {len(usable)} usable requests{f' beside {others}' if others else ''}, up to "
            f"{rows.unit} {values.index[-1]}. A fit and its validation need at least {LEAST_REQUESTS} with "
            "ttft_s and e2e_s."
        )
    _require_first_tokens(table, usable)
    _require_seconds(rows, names, usable)
    for name in (*LENGTHS, "cached_tokens"):
        values[name] = values[name].where(values[name].between(0, LONGEST_REQUEST)).round()
    values["ttft_s"] = values["ttft_s"].mask(outcomes == UNSTREAMED)
    values["arrival_s"] -= values["arrival_s"].groupby(values["load"]).transform("min")
    return _each_once(values.assign(left_out=outcomes, replica=replica_names(table)))


def _is_own_table(path: Path) -> bool:
    with suppress(OSError, pa.ArrowException):  # the reader of tables says what is wrong with it
        return path.suffix == ".parquet" and pq.read_schema(path).equals(LOG)
    return False


def read_log(
    path: str | Path, loads: Sequence[str] = (), stated: FileLayout | None = None, model: str | None = None
) -> pd.DataFrame:
    """As `LOG`, in the order of the loads, and by arrival within each, from 0.

    `model` selects that model's rows if the log has it, and `stated` selects none.
    """
    table = _chosen(read_requests(Path(path), stated), loads)
    rows, is_other = table.rows, not_generated_rows(table)
    if is_other.all():
        raise InputError(
            f"{path} has no generation request among its {len(rows):,} rows, only embeddings or other spans."
        )
    is_served = ~is_other & ~failed_rows(table) & (tokens(table, "output_tokens") > 0)
    is_chosen = rows_of_one_model(table, is_served, model)
    log = _requests(table.where(is_chosen & ~is_other))
    if is_other.any():
        others = rows.where(is_other).text(table.column("load")).to_frame("load")
        log = pd.concat([log, others.assign(left_out=NOT_GENERATED)])
    return as_frame(log.iloc[np.lexsort((log["arrival_s"], pd.factorize(log["load"])[0]))], LOG)


def _busiest_load(usable: pd.DataFrame) -> str:
    """A load that was sent at once has no rate to speak of."""
    loads = usable.assign(ended_s=usable["arrival_s"] + usable["e2e_s"]).groupby("load", sort=False)
    span_s = loads["arrival_s"].max()
    return str((loads.size() / span_s).where(span_s > loads["ended_s"].max() / 2, 0).idxmax())


def _with_drawn_lengths(demand: pd.DataFrame) -> pd.DataFrame:
    """A length that a failed request lacks is that of a served one."""
    served = demand.loc[demand["left_out"].isna() | (demand["left_out"] == UNSTREAMED), list(LENGTHS)]
    drawn = served.sample(len(demand), replace=True, random_state=0).set_axis(demand.index)
    return demand.assign(**{name: demand[name].where(demand[name] > 0, drawn[name]) for name in LENGTHS})


def trace_of_log(
    path: str | Path,
    load: str | None,
    fitted_loads: Sequence[str] = (),
    stated: FileLayout | None = None,
    model: str | None = None,
) -> pd.DataFrame:
    """All that was asked of the servers, as traffic to replay. Only the usable requests keep their latencies.

    Of several loads, it is by default the fitted one with the highest rate.
    """
    loads = () if load else fitted_loads
    log = read_table(path) if _is_own_table(Path(path)) else read_log(path, loads, stated, model)
    is_demand = (log["left_out"] == FAILED) | (_has_lengths(log) & (log["left_out"] != NOT_GENERATED))
    demand = with_spread_arrivals(log[is_demand & log["arrival_s"].notna()])
    usable = demand[demand["left_out"].isna()]
    if load is not None and load not in set(usable["load"]):
        raise InputError(
            f"{path} has no load {load}. Its loads are: {', '.join(usable['load'].unique())[:600]}."
        )
    demand = demand[demand["load"] == (load or _busiest_load(usable))].sort_values("arrival_s", kind="stable")
    is_usable = demand["left_out"].isna()
    demand = _with_drawn_lengths(demand).assign(
        measured_ttft_s=demand["ttft_s"].where(is_usable),
        measured_e2e_s=demand["e2e_s"].where(is_usable),
    )
    trace = as_frame(demand.filter(TRACE.names), TRACE)
    return trace.assign(prefix_hashes=no_hashes(trace.index))
