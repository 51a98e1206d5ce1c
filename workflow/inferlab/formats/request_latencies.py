"""The latencies of a trace or a log, which a file gives as durations or as moments."""

import numpy as np
import pandas as pd

from inferlab.formats.clock import TICKS_PER_S, Clock, unit_in_name
from inferlab.formats.gateways import HEADERS_TIMES
from inferlab.formats.layouts import Table, to_state
from inferlab.formats.request_tables import constant, present

MOMENTS = {"ttft": "first_token_at", "e2e": "last_token_at"}
# Times per output token, against the log's median. A request alone is quicker than in a full batch, but not so much.
QUICKEST, SLOWEST = 1 / 20, 200
# An answer came in one piece if it ended so soon after its first token, and at a pace that no decoding has.
AT_ONCE_S, AT_ONCE_SHARE, QUICKEST_TPOT_S = 0.02, 0.01, 2e-4


def has_latency(table: Table, name: str) -> bool:
    return table.has(name) or table.has(MOMENTS[name])


def _is_moment(table: Table, name: str) -> bool:
    is_preferred = MOMENTS[name] in table.stated.columns and name not in table.stated.columns
    return table.has(MOMENTS[name]) and (is_preferred or not table.has(name))


def latency_column(table: Table, name: str) -> str:
    return table.column(MOMENTS[name] if _is_moment(table, name) else name)


def latency_s(table: Table, name: str, clock: Clock, arrival_s: pd.Series) -> pd.Series:
    """Of `ttft` or `e2e`. NaN where it is absent."""
    rows, column = table.rows, latency_column(table, name)
    if not has_latency(table, name):
        return constant(np.nan, arrival_s.index)
    if _is_moment(table, name):
        return clock.seconds(present(rows, column), column).reindex(arrival_s.index) - arrival_s
    if rows.holds(column, "m"):
        return rows.frame[column] / pd.Timedelta(seconds=1)
    if not (unit := unit_in_name(column) or table.stated.latency_unit or table.layout.units.get(column)):
        problem = f"it has no unit. To give one, {to_state(rows.path, latency_unit='s or ms')}"
        raise rows.error(rows.frame.index[0], column, problem)
    return rows.numbers(column, required=False) / TICKS_PER_S[unit]


def pace_s(ttft_s: pd.Series, e2e_s: pd.Series, outputs: pd.Series) -> pd.Series:
    """Not from `latency`, which would make the objectives part of what prepares a measurement."""
    return (e2e_s - ttft_s) / (outputs - 1).where(outputs > 1)


def came_at_once(ttft_s: pd.Series, e2e_s: pd.Series, outputs: pd.Series) -> pd.Series:
    """Gateways write the end of an answer that was not streamed as the time of its first token."""
    is_soon = (e2e_s - ttft_s).abs() <= np.maximum(AT_ONCE_S, AT_ONCE_SHARE * e2e_s)
    if not is_soon.any():
        return is_soon
    paces_s = pace_s(ttft_s, e2e_s, outputs)
    usual_s = paces_s[~is_soon & (paces_s > 0)].median()
    return is_soon & (paces_s.abs() < np.fmax(QUICKEST_TPOT_S, QUICKEST * usual_s))


def is_headers_time(table: Table) -> bool:
    return latency_column(table, "ttft") in HEADERS_TIMES


def precedes_any_token(ttft_s: pd.Series, e2e_s: pd.Series, outputs: pd.Series) -> bool:
    """The first token takes at least a step, as each later one does."""
    paces_s = pace_s(ttft_s, e2e_s, outputs)
    return bool(ttft_s[paces_s.notna()].median() < paces_s.median())
