"""What became of each row of a trace or a log, in any of the ways that files say so."""

from functools import partial

import pandas as pd

from inferlab.formats.cells import ABSENT
from inferlab.formats.layouts import Table
from inferlab.formats.request_tables import BURSTGPT, LENGTHS, OWN, tokens

NO, YES = r"f(alse)?|no?|0(\.0)?", r"t(rue)?|y(es)?|1(\.0)?"
NO_ERROR = (*ABSENT, "false", "no", "0", "0.0", "ok", "success", "{}", "[]")
# 499 is nginx's code for a client that hung up, and DC is Envoy's.
CUT_SHORT = r"499(\.0| .*)?|dc|(client[ _])?(cancell?ed|abort(ed)?|disconnect(ed)?)|incomplete"
TURNED_AWAY = r"(4(?!08|99)\d\d|503)(\.0| .*)?|rejected|rate[ _]limit(ed)?|throttled"
FAILED_STATUS = rf"[45]\d\d(\.0| .*)?|error(ed)?|fail(ed|ure)?|time(d[ _])?out|{CUT_SHORT}|{TURNED_AWAY}"
NO_GENERATION = {"cache_hit": YES, "phase": r"warm[ _-]?up|cool[ _-]?down"}
OTHER_WORK = r".*(embed|rerank|moderation|health|tokenize).*"
OTHER_PATH = r"(?!.*(chat|complet|generat|respons|messages(?!/count)|infer|invo|predict))(https?:/)?/.*"
# These hold only for a row without output tokens, since a name alone may mislead.
NO_GENERATION_IF_EMPTY = {
    "method": "get|head|options|delete",
    "operation": f"{OTHER_WORK}|{OTHER_PATH}",
    "model": OTHER_WORK,
}
LOG_USAGE = (
    "A streamed answer has its counts only if it is requested with `stream_options: {include_usage: true}`"
)


def _matches(pattern: str, words: pd.Series) -> pd.Series:
    return words.astype(object).str.fullmatch(pattern)  # Arrow's patterns cannot look ahead


def _marked(table: Table, patterns: dict[str, str]) -> pd.Series:
    """Whether any of these fields has its pattern."""
    marked = pd.Series(False, table.rows.frame.index)
    for name in filter(table.has, patterns):
        marked |= table.rows.says(table.column(name), partial(_matches, patterns[name]))
    return marked


def _is_error(table: Table, name: str) -> pd.Series:
    return table.rows.says(table.column(name), lambda words: ~words.isin(NO_ERROR))


def failed_rows(table: Table) -> pd.Series:
    failed = _marked(table, {"status": FAILED_STATUS, "success": NO, "finish_reason": f"error|{CUT_SHORT}"})
    for name in filter(table.has, ("failure", "error")):
        failed |= _is_error(table, name)
    if table.layout.name == BURSTGPT.name:  # which records a failure as an answer of no tokens
        failed |= tokens(table, "output_tokens") == 0
    return failed


def cut_short_rows(table: Table) -> pd.Series:
    """Those that are marked as ended by their client."""
    return _marked(table, dict.fromkeys(("status", "failure", "error", "finish_reason"), CUT_SHORT))


def turned_away_rows(table: Table) -> pd.Series:
    """Whatever lengths and times they have, no server worked on them."""
    return _marked(table, dict.fromkeys(("status", "failure", "error"), TURNED_AWAY))


def marked_unstreamed(table: Table) -> pd.Series:
    return _marked(table, {"stream": NO})


def _repeated_rows(table: Table) -> pd.Series:
    """An API's pages overlap if rows come in while they are fetched."""
    rows, column = table.rows, table.column("request_id")
    ids = pd.Series(pd.factorize(rows.frame[column].astype("str"))[0], rows.frame.index)
    if not (is_repeated := ids.duplicated(keep=False)).any():
        return is_repeated
    suspects = rows.where(is_repeated & rows.filled(column))
    keys = pd.DataFrame({name: suspects.shown(name) for name in (column, table.column("arrival"))})
    return keys.duplicated().reindex(is_repeated.index, fill_value=False)


def not_generated_rows(table: Table) -> pd.Series:
    """Those that asked no server to generate."""
    own = {
        name: pattern
        for name, pattern in table.layout.not_generated.items()
        if name not in table.stated.columns
    }
    marked, is_suspect = _marked(table, NO_GENERATION | own), _marked(table, NO_GENERATION_IF_EMPTY)
    if table.has("request_id") and table.rows.has(table.column("request_id")):
        marked |= _repeated_rows(table)
    if table.layout.marks:  # in which a prompt that was answered with no tokens is an embedding
        is_suspect |= (tokens(table, "prompt_tokens") > 0) & ~failed_rows(table)
    return marked | (is_suspect & ~(tokens(table, "output_tokens") > 0)) if is_suspect.any() else marked


def _has_lengths(table: Table) -> pd.Series:
    prompts, outputs = (tokens(table, name) for name in LENGTHS)
    return (prompts > 0) & (outputs > 0)


def lacks_usage(table: Table) -> pd.Series:
    """A gateway logs no tokens, or 0, for an answer that came without its counts."""
    if not table.layout.marks:
        return pd.Series(False, table.rows.frame.index)
    return pd.concat([tokens(table, name).fillna(0) == 0 for name in LENGTHS], axis=1).any(axis=1)


def no_traffic(table: Table) -> pd.Series:
    """A request that failed is traffic all the same if its lengths are known, unless inferlab's `failure` marks it."""
    if not (dropped := failed_rows(table)).any():
        return dropped
    has_lengths = _has_lengths(table.where(dropped)).reindex(dropped.index, fill_value=False)
    if table.layout.name == OWN.name or "failure" in table.stated.columns:
        has_lengths &= ~_is_error(table, "failure")
    return dropped & ~has_lengths
