"""A replay over its day: the traffic, the replicas and the attainment."""

import math

import numpy as np
import pandas as pd

from inferlab.scenario.attainment import within
from inferlab.search.evaluate import Evaluation
from inferlab.serving.arrays import Floats

PART_S, MOST_PARTS = 300, 576


def _paid_replicas(evaluation: Evaluation, bounds_s: Floats) -> Floats:
    pool, deployment = evaluation.outcome.pools[0], evaluation.scenario.deployment
    spans_s = np.array(pool.paid_s(evaluation.end_s()))
    paid_s = [(np.clip(each, *spans_s.T) - spans_s[:, 0]).sum() for each in bounds_s]
    return np.asarray(np.diff(paid_s) / np.diff(bounds_s) * deployment.replicas / pool.server.replicas)


def over_time(evaluation: Evaluation) -> pd.DataFrame:
    """`replicas` is the mean that is paid for, and `ready_replicas` leaves out those that start or drain."""
    requests, scenario = evaluation.outcome.counted, evaluation.scenario
    span_s = float(requests["arrival_s"].max()) or evaluation.end_s()
    bounds_s = np.linspace(0, span_s, min(math.ceil(span_s / PART_S), MOST_PARTS) + 1)

    def means(times_s: Floats, values: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            sums = np.histogram(times_s, bounds_s, weights=values)[0]
            return np.asarray(sums / np.histogram(times_s, bounds_s)[0])

    ready = replicas = _paid_replicas(evaluation, bounds_s)
    if evaluation.outcome.syncs:
        syncs = pd.DataFrame(evaluation.outcome.syncs)
        ready = means(syncs["time_s"].to_numpy(float), syncs["ready"].to_numpy(float))
    is_within = within(requests, scenario.objectives.request_limits_s())
    return pd.DataFrame(
        {
            "time_s": bounds_s[:-1],
            "rate_per_s": np.histogram(requests["arrival_s"], bounds_s)[0] / np.diff(bounds_s),
            "replicas": replicas,
            "ready_replicas": ready,
            "attainment_pct": means(requests["arrival_s"], 100 * is_within.astype(float)),
        }
    )
