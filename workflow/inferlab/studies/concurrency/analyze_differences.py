"""One server against another on the same requests, with an interval on each difference."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate, clustered_mean, jackknife, paired_share_change, wilson
from inferlab.latency import tpot_s
from inferlab.records.tables import Row
from inferlab.scenario.attainment import meets
from inferlab.scenario.objectives import METRICS, Objectives
from inferlab.studies.concurrency.load_summary import STRETCHES, most_in_flight
from inferlab.studies.concurrency.settings import level_name


class Measured(NamedTuple):
    server: str
    requests: pd.DataFrame
    loads: pd.DataFrame
    decisions: pd.DataFrame


class Difference(NamedTuple):
    metric: str
    pairs: int
    baseline_value: float
    value: float
    change: Estimate
    """As a share."""


def _stretches(before: pd.DataFrame, after: pd.DataFrame) -> pd.Series:
    """Requests in flight together are not independent."""
    together = max(most_in_flight(before), most_in_flight(after), 1)
    count = int(np.clip(len(before) // together, 1, STRETCHES))
    return pd.Series(np.arange(len(before)) * count // len(before), before.index)


def _latency(metric: str, before: pd.DataFrame, after: pd.DataFrame, stretches: pd.Series) -> Difference:
    pairs = pd.DataFrame({"before": before[metric], "after": after[metric]}).dropna()
    sums = pairs.groupby(stretches[pairs.index]).sum()
    ratio = jackknife(sums, lambda total: total["after"] / total["before"], log=True)
    change = Estimate(*(each - 1 for each in ratio))
    return Difference(metric, len(pairs), pairs["before"].mean(), pairs["after"].mean(), change)


def _share(
    metric: str, before: pd.Series, after: pd.Series, stretches: pd.Series | None = None
) -> Difference:
    changes = after.astype(float) - before.astype(float)
    change = paired_share_change(changes)
    if stretches is not None:
        clustered = clustered_mean(changes, stretches).clipped(-1, 1)
        change = Estimate(
            change.value, np.minimum(change.low, clustered.low), np.maximum(change.high, clustered.high)
        )
    return Difference(metric, len(changes), 100 * before.mean(), 100 * after.mean(), change)


def _throughput(before: pd.Series, after: pd.Series) -> Difference:
    """A rate belongs to a whole run, so the two intervals are combined as independent."""
    name = "output_tokens_per_s"
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.float64(after[name]) / before[name]
        margin = np.hypot(
            *(np.log(np.float64(each["output_high_tokens_per_s"]) / each[name]) for each in (before, after))
        )
        ends = np.array([ratio, ratio / np.exp(margin), ratio * np.exp(margin)]) - 1
    change = Estimate(*np.where(np.isfinite(ends), ends, np.nan))
    return Difference(name, int(before["requests"]), before[name], after[name], change)


def _generation(first: Measured, other: Measured, load: str, objectives: Objectives) -> Iterator[Difference]:
    before, after = (
        each.requests[each.requests["load"] == load].set_index("position") for each in (first, other)
    )
    before, after = before.assign(tpot_s=tpot_s(before)), after.assign(tpot_s=tpot_s(after))
    stretches = _stretches(before, after)
    for metric in METRICS:
        yield _latency(metric, before, after, stretches)
    summaries = [each.loads.set_index("load").loc[load] for each in (first, other)]
    yield _throughput(*summaries)
    if all(pd.notna(each["attainment_pct"]) for each in summaries):
        yield _share("attainment_pct", meets(before, objectives), meets(after, objectives), stretches)
    yield _share("failed_pct", before["failure"].notna(), after["failure"].notna(), stretches)


def _readout(first: Measured, other: Measured) -> Iterator[Difference]:
    alone = [each.decisions[each.decisions["load"] == level_name(1)] for each in (first, other)]
    pairs = alone[0].merge(alone[1], on=["position", "label"], suffixes=("_before", "_after"))
    before, after = pairs["choice_before"], pairs["choice_after"]
    if before.notna().any() and after.notna().any():
        yield _share("accuracy_pct", before == pairs["label"], after == pairs["label"])
        differing = wilson((before.fillna("") != after.fillna("")).sum(), len(pairs))
        yield Difference("other_answers_pct", len(pairs), 0, 100 * differing.value, differing)


def differences(first: Measured, other: Measured, objectives: Objectives) -> list[Row]:
    found = [
        (load, each) for load in first.loads["load"] for each in _generation(first, other, load, objectives)
    ]
    found += [("readout", each) for each in _readout(first, other)]
    return [
        {
            "server": other.server,
            "baseline": first.server,
            "load": load,
            "metric": each.metric,
            "pairs": each.pairs,
            "baseline_value": each.baseline_value,
            "value": each.value,
            **each.change.percent().columns("change", "_pct"),
        }
        for load, each in found
    ]
