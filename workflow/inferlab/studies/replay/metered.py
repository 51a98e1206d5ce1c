"""What a fleet's metrics show of its objectives, with no latency model."""

import numpy as np
import pandas as pd

from inferlab.records.tables import Row
from inferlab.scenario.objectives import Objectives


def as_metered(
    scraped: pd.DataFrame, histograms: pd.DataFrame, timeline: pd.DataFrame, objectives: Objectives
) -> Row:
    row: Row = {
        "measured_mean_replicas": timeline["replicas"].mean(),
        "measured_most_replicas": timeline["replicas"].max(),
        "measured_worst_tpot_s": timeline["tpot_s"].max(),
    }
    edges_s, counts = np.array(scraped["ttft_edges"].iloc[0]), histograms["ttft_counts"].sum()
    if not np.sum(counts):
        return row
    up_to_pct = 100 * np.concatenate([[0], np.cumsum(counts), [np.sum(counts)]]) / np.sum(counts)

    def within_pct(limit_s: float) -> tuple[float, float]:
        """At least and at most, since a limit can lie inside a bucket."""
        below, above = np.searchsorted(edges_s, limit_s, "right"), np.searchsorted(edges_s, limit_s) + 1
        return up_to_pct[below], up_to_pct[above]

    if limit_s := objectives.request_limits_s().get("ttft_s"):
        row["measured_ttft_within_low_pct"], row["measured_ttft_within_high_pct"] = within_pct(limit_s)
        row["misses_ttft"] = any(
            within_pct(goal.limits_s["ttft_s"])[1] < goal.share_pct
            for goal in objectives.goals()
            if goal.share_pct and "ttft_s" in goal.limits_s
        )
    return row
