"""A replay's latencies by the very statistics that its objectives limit."""

import numpy as np
import pandas as pd

from inferlab.records.tables import Row
from inferlab.scenario.objectives import METRICS
from inferlab.search.evaluate import Evaluation, statistic_s
from inferlab.search.over_time import over_time
from inferlab.serving.scaling import HOUR_S


def limited_statistics(evaluation: Evaluation) -> Row:
    return {f"slo_{metric}": evaluation.objective_statistic_s(metric) for metric in METRICS}


def day_with_latencies(day: Evaluation) -> pd.DataFrame:
    """Each row has those of the hour around it, since the objectives are judged over hours."""
    parts, requests = over_time(day), day.outcome.counted
    last_s = max(0, requests["arrival_s"].max() - HOUR_S)
    starts_s = np.clip(parts["time_s"] - HOUR_S / 2, 0, last_s)
    order = np.argsort(requests["arrival_s"], kind="stable")
    bounds = np.searchsorted(requests["arrival_s"][order], np.column_stack([starts_s, starts_s + HOUR_S]))
    for metric in METRICS:
        seconds, statistic = requests[metric][order], day.scenario.objectives.statistic_of(metric)
        parts[f"slo_{metric}"] = [statistic_s(seconds[first:end], statistic) for first, end in bounds]
    return parts
