"""The turns of a trace's sessions: which belong together, when each arrives, and how long its whole prompt is."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from inferlab.errors import InputError
from inferlab.formats.clock import TICKS_PER_S, unit_in_name
from inferlab.formats.layouts import Table, to_state
from inferlab.formats.request_latencies import has_latency
from inferlab.formats.request_tables import BURSTGPT, MOONCAKE_NAMES
from inferlab.serving.sessions import LEAST_GROWING_SHARE, usual_answer_s

Columns = dict[str, pd.Series]


def _counts_new_tokens_by_custom(table: Table) -> bool:
    """AIPerf's sessions have Mooncake's names, and count only a turn's new tokens. So do some that count all."""
    return table.column("prompt_tokens") == MOONCAKE_NAMES[1] and not table.has("parent")


def needs_all_turns(table: Table) -> bool:
    """Whether a turn's time or length may follow from those before it."""
    stated = table.stated.turn_tokens
    may_be_new = stated == "new" or (stated is None and _counts_new_tokens_by_custom(table))
    return table.has("session") and (may_be_new or table.has("think"))


def _roots(table: Table) -> pd.Series:
    """Where each row names the one before it."""
    # A column of numbers with blanks for the first turns has become one of floats.
    ids, parents = (table.rows.shown(table.column(name)).str.removesuffix(".0") for name in ("id", "parent"))
    place_of = pd.Series(np.arange(len(ids)), ids.to_numpy()).groupby(level=0).first()
    found = place_of.drop("", errors="ignore").reindex(parents.to_numpy()).to_numpy()
    roots = np.where(np.isnan(found), np.arange(len(ids)), found).astype(np.int64)
    for _ in range(len(roots).bit_length()):  # each round doubles how far back a row sees
        roots = roots[roots]
    return pd.Series(roots, ids.index, float)


def session_numbers(table: Table) -> pd.Series | None:
    """NaN for a request that is in none. Users' own names for them go no further."""
    if table.has("parent") and table.has("id") and not table.has("session"):
        return _roots(table)
    rows, column = table.rows, table.column("session")
    if not table.has("session") or not (is_named := rows.filled(column)).any():
        return None
    sessions = pd.Series(pd.factorize(rows.shown(column))[0], rows.frame.index, float).where(is_named)
    # LiteLLM makes up a session for each request that names none.
    return None if table.layout.marks and sessions.dropna().is_unique else sessions


def think_times_s(table: Table, sessions: pd.Series) -> pd.Series:
    """Of the turns that follow an answer, and NaN for those that arrive at their own time."""
    rows, column = table.rows, table.column("think")
    is_later = sessions.notna() & sessions.duplicated()
    follows = is_later & ~rows.filled(table.column("arrival"))
    if not table.has("think"):
        return pd.Series(0.0, sessions.index).where(follows)
    if (
        column.startswith("think") or "think" in table.stated.columns
    ):  # a delay beside a time may be a queue's
        follows |= is_later & rows.filled(column)
    if not follows.any():
        return pd.Series(np.nan, sessions.index)
    usual = table.stated.time_unit or table.layout.conventions.time_unit
    if not (unit := unit_in_name(column) or table.stated.latency_unit or usual):
        problem = f"it has no unit. To give one, {to_state(rows.path, latency_unit='s or ms')}"
        raise rows.error(follows.idxmax(), column, problem)
    following = rows.where(follows)
    ticks = following.numbers(column, required=False).fillna(0)
    following.refuse(ticks < 0, column, "is negative")
    return (ticks / TICKS_PER_S[unit]).reindex(sessions.index)


def with_usual_arrivals(stamped_s: pd.Series, found: Columns) -> pd.Series:
    """A turn that follows an answer gets the time that it would have after a usual one."""
    sessions, think_s = found["session"], found["think_s"]
    stamped_s = stamped_s.reindex(sessions.index)
    earlier_tokens = found["output_tokens"].groupby(sessions).shift()
    gaps_s = (think_s + usual_answer_s(earlier_tokens)).where(stamped_s.isna(), 0)
    stretches = [sessions, stamped_s.notna().groupby(sessions).cumsum()]
    return stamped_s.fillna(stamped_s.groupby(sessions).ffill() + gaps_s.groupby(stretches).cumsum())


def _repeats_its_hashes(found: Columns) -> bool:
    """Most later turns start as the turn before them did."""
    if "prefix_hashes" not in found:
        return False
    lists = pa.chunked_array(pa.array(found["prefix_hashes"])).combine_chunks()
    heads = pc.list_slice(lists, 0, 1)
    firsts = pd.Series(pd.NA, found["session"].index, "Int64")
    firsts.iloc[pc.list_parent_indices(heads).to_numpy()] = pc.list_flatten(heads).to_numpy()
    is_same = (firsts == firsts.groupby(found["session"]).shift()).dropna()
    return len(is_same) > 0 and bool(is_same.mean() > 0.5)


def _counts_new_tokens(table: Table, found: Columns) -> bool:
    """A whole prompt is longer than the one before it. Where that and the columns' names disagree, it is asked."""
    if table.stated.turn_tokens:
        return table.stated.turn_tokens == "new"
    is_a_servers = has_latency(table, "ttft") or has_latency(table, "e2e") or table.has("cached_tokens")
    is_known = table.has("parent") or bool(table.layout.marks) or table.layout.name == BURSTGPT.name
    growth = found["prompt_tokens"].groupby(found["session"]).diff().dropna()
    if is_a_servers or is_known or growth.empty or _repeats_its_hashes(found):
        return False
    could_be_whole = (growth > 0).mean() >= LEAST_GROWING_SHARE
    if could_be_whole != _counts_new_tokens_by_custom(table):
        return not could_be_whole
    doubt = (
        "grows from turn to turn of a session, as it would" if could_be_whole else "does not grow as it would"
    )
    raise InputError(
        f"{table.rows.path}: {table.column('prompt_tokens')} {doubt} if it counted the history. It could be the whole "
        f"prompt, or only the turn's new tokens. For the first, {to_state(table.rows.path, turn_tokens='whole')}, "
        "and for the second the same with `new`."
    )


def with_whole_prompts(table: Table, found: Columns) -> Columns:
    """`found` is in the order of arrival."""
    if not _counts_new_tokens(table, found):
        return found
    sessions, turn_tokens = found["session"], found["prompt_tokens"] + found["output_tokens"]
    history = (turn_tokens.groupby(sessions).cumsum() - turn_tokens).fillna(0).astype(np.int64)
    whole = {"prompt_tokens": found["prompt_tokens"] + history}
    if "prefix_hashes" in found:  # those of a later turn are of text that follows its history
        whole["prefix_hashes"] = found["prefix_hashes"].mask(history > 0)
    return found | whole
