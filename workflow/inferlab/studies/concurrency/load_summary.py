"""Rates, health and energy of one load, for both studies."""

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate, jackknife
from inferlab.records.tables import Row

STRETCHES = 8


def most_in_flight(requests: pd.DataFrame) -> int:
    ends, arrivals = np.sort(requests["ended_s"]), np.sort(requests["arrival_s"])
    return int((np.arange(1, len(ends) + 1) - np.searchsorted(ends, arrivals, side="right")).max())


def rate(requests: pd.DataFrame, amounts: pd.Series) -> Estimate:
    """The amounts per second, from the first arrival to the last end.

    Requests in flight together are not independent, so the interval is across stretches of the run,
    each no shorter than the most that were in flight.
    """
    order = requests["ended_s"].sort_values()
    ends = order.to_numpy()
    stretches = int(np.clip(len(ends) // max(1, most_in_flight(requests)), 1, STRETCHES))
    pieces = pd.DataFrame(
        {
            "amount": amounts[order.index].astype(float),
            "s": np.diff(ends, prepend=requests["arrival_s"].min()),
        }
    )
    sums = pieces.groupby(np.arange(len(ends)) * stretches // len(ends)).sum(min_count=1)
    return jackknife(sums, lambda total: total["amount"] / total["s"]).clipped(0)


def health(requests: pd.DataFrame, window: pd.Series) -> Row:
    cached = requests["cached_tokens"].dropna()
    return {
        "requests": len(requests),
        "failed": requests["failure"].notna().sum(),
        "cache_hits": (cached > 0).sum() if len(cached) else None,
        "most_in_flight": most_in_flight(requests),
        "client_cpu_pct": 100 * window["client_cpu_s"] / window["window_s"],
    }


def energy(window: pd.Series, unit: str, count: float) -> Row:
    """Joules for each unit of work, with and without what the machine draws when idle."""
    gross, count = float(window["energy_j"]), count or np.nan
    net = gross - window["idle_w"] * window["window_s"]
    labels = {name: window[name] for name in ("meter", "energy_reason")}
    return labels | {f"gross_{unit}_j": gross / count, f"net_{unit}_j": net / count}


def failures(requests: pd.DataFrame) -> list[Row]:
    return [
        {"load": load, "failure": failure, "requests": len(rows), "message": rows["message"].iloc[0]}
        for (load, failure), rows in requests.groupby(["load", "failure"], sort=False)
    ]
