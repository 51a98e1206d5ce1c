"""Latency as vLLM defines it, for measured and replayed requests alike."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from inferlab.intervals import Estimate
from inferlab.records.tables import Row

SPELLED_OUT = {
    "ttft_s": "time to first token",
    "tpot_s": "time per output token",
    "e2e_s": "end-to-end latency",
}
QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
LEAST_IN_TAIL = 5


def tpot_s(requests: pd.DataFrame) -> pd.Series:
    """Null for an answer of one token."""
    later_tokens = requests["output_tokens"].astype(float) - 1
    return (requests["e2e_s"] - requests["ttft_s"]) / later_tokens.where(later_tokens > 0)


def _mean(values: np.ndarray) -> Estimate:
    count = len(values)
    margin = special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5 if count > 1 else np.nan
    return Estimate(values.mean(), values.mean() - margin, values.mean() + margin).clipped(0)


def _quantile(ordered: np.ndarray, share: float) -> Estimate:
    """Between two order statistics, which needs no assumption about the distribution."""
    count = len(ordered)
    margin = special.ndtri(0.975) * (count * share * (1 - share)) ** 0.5
    low, high = int(np.floor(count * share - margin)) - 1, int(np.ceil(count * share + margin))
    ends = (ordered[low], ordered[high]) if low >= 0 and high < count else (np.nan, np.nan)
    return Estimate(np.quantile(ordered, share), *ends)


def statistics(metric: str, samples: ArrayLike, quantiles: Mapping[str, float] = QUANTILES) -> list[Row]:
    values = np.sort(np.asarray(samples, dtype=float))
    values = values[: np.count_nonzero(~np.isnan(values))]
    if not len(values):
        return []

    def row(name: str, value: Estimate, in_tail: float) -> Row:
        return {
            "metric": metric,
            "statistic": name,
            "samples": len(values),
            "too_few": round(in_tail, 6) < LEAST_IN_TAIL,
            **value.columns("value", "_s"),
        }

    return [
        row("mean", _mean(values), len(values)),
        *(
            row(name, _quantile(values, share), len(values) * (1 - share))
            for name, share in quantiles.items()
        ),
    ]


def in_flight(requests: pd.DataFrame) -> np.ndarray:
    """How many requests each finds in the server when it arrives, itself included."""
    arrivals = requests["arrival_s"].to_numpy()
    ends = np.sort(arrivals + requests["e2e_s"].to_numpy())
    arrived = np.argsort(np.argsort(arrivals, kind="stable")) + 1
    return np.asarray(arrived - np.searchsorted(ends, arrivals, side="right"))


def mean_in_flight(requests: pd.DataFrame) -> float:
    return float(in_flight(requests).mean())
