"""What became of each row of a trace or a log, in any of the ways that files say so."""

import pandas as pd

from inferlab.formats.cells import ABSENT
from inferlab.formats.layouts import Table
from inferlab.formats.request_tables import BURSTGPT, LENGTHS, OWN

NO = ("false", "no", "0", "0.0")
NO_ERROR = (*ABSENT, *NO, "ok", "success", "-", "{}", "[]")
# 499 is nginx's code for a client that hung up.
CUT_SHORT = r"499(\.0| .*)?|(client[ _])?(cancell?ed|abort(ed)?|disconnect(ed)?)|incomplete"
TURNED_AWAY = r"4(?!08|99)\d\d(\.0| .*)?|rejected|rate[ _]limited|throttled"
FAILED_STATUS = rf"[45]\d\d(\.0| .*)?|error(ed)?|fail(ed|ure)?|time(d[ _])?out|{CUT_SHORT}|{TURNED_AWAY}"


def _matches(table: Table, name: str, pattern: str) -> pd.Series:
    # Arrow's patterns cannot look ahead.
    return table.rows.says(table.column(name), lambda words: words.astype(object).str.fullmatch(pattern))


def _is_error(table: Table, name: str) -> pd.Series:
    return table.rows.says(table.column(name), lambda words: ~words.isin(NO_ERROR))


def _tokens(table: Table, name: str) -> pd.Series:
    return table.rows.numbers(table.column(name), required=False, whole=True)


def failed_rows(table: Table) -> pd.Series:
    rows = table.rows
    failed = pd.Series(False, rows.frame.index)
    for name in filter(table.has, ("failure", "error")):
        failed |= _is_error(table, name)
    if table.has("status"):
        failed |= _matches(table, "status", FAILED_STATUS)
    if table.has("success"):
        failed |= rows.says(table.column("success"), lambda words: words.isin(NO))
    if table.layout.name == BURSTGPT.name:  # which records a failure as an answer of no tokens
        failed |= _tokens(table, "output_tokens") == 0
    return failed


def cut_short_rows(table: Table) -> pd.Series:
    """Those that are marked as ended by their client."""
    marks = [_matches(table, name, CUT_SHORT) for name in ("status", "failure", "error")]
    return pd.concat(marks, axis=1).any(axis=1)


def turned_away_rows(table: Table) -> pd.Series:
    """Whatever lengths and times they have, no server worked on them."""
    return _matches(table, "status", TURNED_AWAY)


def not_generated_rows(table: Table) -> pd.Series:
    return pd.Series(False, table.rows.frame.index)


def no_traffic(table: Table) -> pd.Series:
    """A request that failed is traffic all the same if its lengths are known, unless inferlab's `failure` marks it."""
    if not (dropped := failed_rows(table)).any():
        return dropped
    failed = table._replace(rows=table.rows.where(dropped))
    prompts, outputs = (_tokens(failed, name) for name in LENGTHS)
    has_lengths = ((prompts > 0) & (outputs > 0)).reindex(dropped.index, fill_value=False)
    if table.layout.name == OWN.name or "failure" in table.stated.columns:
        has_lengths &= ~_is_error(table, "failure")
    return dropped & ~has_lengths
