"""Rows whose time lies far from all the others, such as a missing one that was written as 0."""

import numpy as np
import pandas as pd

from inferlab.formats.cells import Rows
from inferlab.formats.request_tables import MOST_IMPOSSIBLE

STRAY = "whose time lies far from all the others"
YEARS_S = 5 * 365 * 86400
LEAST_ROWS, END_SHARE = 10, 0.05
# The gap before them is longer than each of these: seconds, of the time that the rest span, and of their longest gap.
LEAST_GAP_S, SPAN_SHARE, GAP_TIMES = 60, 0.5, 10


def usual_range_s(ordered_s: np.ndarray) -> tuple[float, float]:
    """The first and the last of these sorted times that are not stray."""
    middle_s = ordered_s[len(ordered_s) // 2]
    near_s = ordered_s[slice(*np.searchsorted(ordered_s, (middle_s - YEARS_S, middle_s + YEARS_S)))]
    end = max(1, int(END_SHARE * len(near_s)))
    if len(near_s) < LEAST_ROWS or not (span_s := near_s[-end - 1] - near_s[end]):
        return near_s[0], near_s[-1]
    least_s = max(LEAST_GAP_S, SPAN_SHARE * span_s)
    before, after = np.diff(near_s[: end + 1]), np.diff(near_s[-end - 1 :])
    if max(before.max(), after.max()) > least_s:
        least_s = max(least_s, GAP_TIMES * np.diff(near_s[end:-end]).max())
    first = max(np.flatnonzero(before > least_s) + 1, default=0)
    last = min(np.flatnonzero(after > least_s), default=end) - end - 1
    return near_s[first], near_s[last]


def stray_rows(arrival_s: pd.Series, sessions: pd.Series | None = None) -> pd.Series:
    """A turn may well come long after the others, so it is stray only with its whole session, or by years."""
    ordered_s = np.sort(arrival_s.to_numpy())[: arrival_s.count()]
    if not len(ordered_s):
        return pd.Series(False, arrival_s.index)
    first_s, last_s = usual_range_s(ordered_s)
    is_stray = (arrival_s < first_s) | (arrival_s > last_s)
    if sessions is None or not is_stray.any():
        return is_stray
    is_tied = sessions.isin(sessions[~is_stray].dropna()) & ((arrival_s - first_s).abs() < YEARS_S)
    return is_stray & ~is_tied


def require_few(rows: Rows, column: str, is_stray: pd.Series) -> None:
    if is_stray.mean() > MOST_IMPOSSIBLE:
        problem = f"is far from the other times, like {is_stray.sum():,} of {len(is_stray):,}. Correct or remove them"
        rows.refuse(is_stray, column, problem)
