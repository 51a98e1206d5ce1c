"""Latency, throughput and goodput of each load."""

import numpy as np
import pandas as pd

from inferlab.client.sample_size import requests_needed
from inferlab.intervals import wilson
from inferlab.latency import QUANTILES, statistics, tpot_s
from inferlab.records.tables import Row
from inferlab.scenario.attainment import meets, missed_goals
from inferlab.scenario.objectives import METRICS, Objectives
from inferlab.studies.concurrency.load_summary import energy, health, rate

# Made-up words are a token each or more, so a server that counts far fewer has cut the prompt.
LEAST_COUNTED_SHARE = 0.9


def _lengths(answered: pd.DataFrame) -> Row:
    row: Row = {
        "mean_prompt_tokens": answered["prompt_tokens"].mean(),
        "held_back": answered["ttft_s"].isna().sum(),
    }
    if "asked_prompt_tokens" not in answered:  # a kept measurement may lack them
        return row
    return row | {
        "asked_prompt_tokens": answered["asked_prompt_tokens"].mean(),
        "asked_output_tokens": answered["asked_output_tokens"].mean(),
        "truncated": (
            answered["prompt_tokens"] < LEAST_COUNTED_SHARE * answered["asked_prompt_tokens"]
        ).sum(),
        "short": (answered["output_tokens"] < answered["asked_output_tokens"]).sum(),
    }


def _quantiles(objectives: Objectives | None) -> dict[str, float]:
    """Those that `check` can limit, and any other that an objective names."""
    goals = objectives.goals() if objectives else []
    named = {f"p{goal.share_pct:g}": goal.share_pct / 100 for goal in goals if goal.share_pct}
    return dict(sorted((named | QUANTILES | {"p90": 0.9}).items(), key=lambda each: each[1]))


def latencies(requests: pd.DataFrame, objectives: Objectives | None = None) -> list[Row]:
    rows, quantiles = [], _quantiles(objectives)
    for load, ours in requests.assign(tpot_s=tpot_s(requests)).groupby("load", sort=False):
        samples = {metric: ours[metric] for metric in METRICS} | {
            "itl_s": np.concatenate(ours["itl_s"].tolist())
        }
        rows += [
            {"load": load} | row
            for metric, values in samples.items()
            for row in statistics(metric, values, quantiles)
        ]
    return rows


def _load(requests: pd.DataFrame, window: pd.Series, objectives: Objectives) -> Row:
    succeeded = requests["failure"].isna()
    tokens = requests["output_tokens"].where(succeeded, 0)
    is_level = requests["kind"].iloc[0] == "level"
    row: Row = {
        **{name: requests[name].iloc[0] for name in ("load", "kind", "offered")},
        **health(requests, window),
        **_lengths(requests[succeeded]),
        **rate(requests, succeeded).columns("requests", "_per_s"),
        **energy(window, "token", tokens.sum(skipna=False)),
        "left_out": window["left_out"],
        # At a fixed concurrency a request is due when it is sent.
        "worst_lag_s": None if is_level else requests["lag_s"].max(),
        "sustained": False,
        "highest_sustained": False,
        "requests_needed": requests_needed(objectives),
    }
    # Chunks are not tokens, so without the server's own count there is no rate of tokens, and no TPOT.
    is_counted = tokens.notna().all()
    if is_counted:
        row |= rate(requests, tokens).columns("output", "_tokens_per_s")
        row["mean_output_tokens"] = tokens[succeeded].mean()
    if is_counted or objectives.tpot_s is None:
        met = meets(requests, objectives)
        row |= rate(requests, met).columns("goodput", "_per_s")
        row |= wilson(met.sum(), len(met)).percent().columns("attainment", "_pct")
        missed = [goal.setting() for goal in missed_goals(requests, objectives)]
        is_enough = len(requests) >= row["requests_needed"]
        row |= {"sustained": is_enough and not missed, "missed_objectives": ", ".join(missed) or None}
    return row


def loads(requests: pd.DataFrame, windows: pd.DataFrame, objectives: Objectives) -> list[Row]:
    rows = [
        _load(ours, windows.set_index("load").loc[load], objectives)
        for load, ours in requests.assign(tpot_s=tpot_s(requests)).groupby("load", sort=False)
    ]
    for kind in ("level", "rate"):
        if sustained_loads := [row for row in rows if row["kind"] == kind and row["sustained"]]:
            max(sustained_loads, key=lambda row: row["offered"])["highest_sustained"] = True
    return rows
