"""Which of a log's requests failed, in the ways that logs say so."""

import pandas as pd

from inferlab.formats.cells import ABSENT, Rows

NO_ERROR = (*ABSENT, "false", "no", "0", "0.0", "ok", "success", "-", "{}")
FAILED_STATUS = r"[45]\d\d(\.0)?|error(ed)?|fail(ed|ure)?|timeout|cancell?ed|aborted|incomplete"


def failed_rows(rows: Rows) -> pd.Series:
    failed = pd.Series(False, rows.frame.index)
    for name in ("failure", "error"):
        if rows.has(name):
            failed |= ~rows.text(name).str.lower().isin(NO_ERROR)
    for name in ("status", "status_code"):
        if rows.has(name):
            failed |= rows.text(name).str.lower().str.fullmatch(FAILED_STATUS).astype(bool)
    if rows.has("success"):
        failed |= rows.text("success").str.lower().isin(("false", "no", "0", "0.0"))
    return failed
