"""Measured requests on one clock, cut into stretches to fit and stretches to hold out."""

import numpy as np
import pandas as pd

from inferlab.latency import tpot_s

STRETCHES, LEAST_STRETCH, HELD_OUT_EVERY = 24, 5, 3
# Between lanes, and long enough for any replay of one to have drained.
APART_S = 1e5


def on_one_clock(served: pd.DataFrame) -> pd.DataFrame:
    """By arrival, with one `lane` after the other. Requests of different lanes never met."""
    lanes = pd.factorize(served["lane"])[0]
    arrival_s = served["arrival_s"] - served["arrival_s"].groupby(lanes).transform("min")
    spans_s = (arrival_s + served["e2e_s"].fillna(0)).groupby(lanes).max() + APART_S
    requests = served.assign(
        logged_s=served["arrival_s"], arrival_s=arrival_s + (spans_s.cumsum() - spans_s).to_numpy()[lanes]
    ).sort_values("arrival_s", kind="stable", ignore_index=True)
    if requests["held_out"].notna().all():  # probes, each of which is a stretch
        requests["stretch"] = pd.factorize(requests["load"])[0]
    else:
        places = ((~requests["is_context"]).cumsum() - 1).clip(0)
        own = int(places.max()) + 1
        requests["stretch"] = places * min(STRETCHES, own // LEAST_STRETCH) // own
        # The first and the last are fitted: a batch that fills or drains shows what smaller ones cost.
        requests["held_out"] = requests["stretch"] % HELD_OUT_EVERY == 1
    return requests.assign(
        held_out=requests["held_out"].astype(bool),
        tpot_s=tpot_s(requests),
        first_s=requests["arrival_s"] + requests["ttft_s"],
        ended_s=requests["arrival_s"] + requests["e2e_s"],
        prefix_hashes=None,
    )


def timed(requests: pd.DataFrame) -> pd.DataFrame:
    return requests[requests["e2e_s"].notna()]


def decoding(requests: pd.DataFrame, moments_s: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The requests between their first and their last token at those moments, or the sum of their weights."""
    weights = np.ones(len(requests)) if weights is None else weights
    total = np.zeros(len(moments_s))
    for sign, edges_s in ((1, requests["first_s"].to_numpy()), (-1, requests["ended_s"].to_numpy())):
        order = np.argsort(edges_s)
        passed = np.searchsorted(edges_s[order], moments_s, side="right")
        total += sign * np.append(0, np.cumsum(weights[order]))[passed]
    return total


def batches(requests: pd.DataFrame) -> np.ndarray:
    """How many decode just after each first token, when one that ended in the same step has gone."""
    just_after_s = requests["first_s"].to_numpy() + 0.5 * requests["tpot_s"].quantile(0.1)
    return decoding(requests, just_after_s).round().clip(1)
