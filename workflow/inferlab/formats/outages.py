"""A silence in the middle of steady traffic, in which a server was down or nothing was logged."""

import numpy as np
import pandas as pd

from inferlab.formats.traces import told

NEIGHBOURS, TIMES_THEIR_LONGEST, LEAST_S = 50, 10, 20
MOST_OUTAGES = 2  # more are the traffic's own rhythm


def without_outages(trace: pd.DataFrame) -> pd.DataFrame:
    """Users did not stop asking then. Left in, the silence would lower the mean rate, and with it every peak."""
    gaps_s = trace["arrival_s"].diff()
    longest_s = gaps_s.rolling(NEIGHBOURS).max()
    around_s = np.maximum(longest_s.shift(1), longest_s.shift(-NEIGHBOURS))
    is_outage = gaps_s > np.maximum(LEAST_S, TIMES_THEIR_LONGEST * around_s)
    if not 0 < is_outage.sum() <= MOST_OUTAGES:
        return trace
    notes = [
        f"The log has no request for {gap_s:,.0f} s before second {ended_s:,.0f}. That is treated as an outage, "
        "and is left out of its traffic."
        for gap_s, ended_s in zip(gaps_s[is_outage], trace["arrival_s"][is_outage], strict=True)
    ]
    closed_s = (gaps_s - around_s).where(is_outage, 0).cumsum()
    return told(trace.assign(arrival_s=trace["arrival_s"] - closed_s), notes)
