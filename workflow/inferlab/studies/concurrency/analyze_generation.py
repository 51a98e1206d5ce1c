"""Latency, throughput and goodput of each load."""

import numpy as np
import pandas as pd

from inferlab.intervals import wilson
from inferlab.latency import METRICS, is_sustained, meets, statistics, tpot_s
from inferlab.records.tables import Row
from inferlab.settings import Objectives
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


def latencies(requests: pd.DataFrame) -> list[Row]:
    rows = []
    for load, ours in requests.assign(tpot_s=tpot_s(requests)).groupby("load", sort=False):
        samples = {metric: ours[metric] for metric in METRICS} | {
            "itl_s": np.concatenate(ours["itl_s"].tolist())
        }
        rows += [
            {"load": load} | row for metric, values in samples.items() for row in statistics(metric, values)
        ]
    return rows


def loads(requests: pd.DataFrame, windows: pd.DataFrame, objectives: Objectives) -> list[Row]:
    rows: list[Row] = []
    for load, ours in requests.assign(tpot_s=tpot_s(requests)).groupby("load", sort=False):
        window, met, succeeded = (
            windows.set_index("load").loc[load],
            meets(ours, objectives),
            ours["failure"].isna(),
        )
        row = {name: ours[name].iloc[0] for name in ("load", "kind", "offered")} | health(ours, window)
        row |= _lengths(ours[succeeded]) | {"left_out": window.get("left_out")}
        row |= rate(ours, succeeded).columns("requests", "_per_s")
        # Chunks are not tokens, so without the server's own count there is no rate of tokens, and no TPOT.
        tokens = ours["output_tokens"].where(succeeded, 0)
        if is_counted := tokens.notna().all():
            row |= rate(ours, tokens).columns("output", "_tokens_per_s")
            row["mean_output_tokens"] = tokens[succeeded].mean()
        row |= energy(window, "token", tokens.sum(skipna=False)) | {
            "sustained": False,
            "highest_sustained": False,
        }
        if is_counted or objectives.tpot_s is None:
            row |= rate(ours, met).columns("goodput", "_per_s")
            row |= wilson(met.sum(), len(met)).percent().columns("attainment", "_pct")
            row["sustained"] = is_sustained(met, objectives)
        # At a fixed concurrency a request is due when it is sent.
        rows.append(row | {"worst_lag_s": None if row["kind"] == "level" else ours["lag_s"].max()})
    for kind in ("level", "rate"):
        if sustained_loads := [row for row in rows if row["kind"] == kind and row["sustained"]]:
            max(sustained_loads, key=lambda row: row["offered"])["highest_sustained"] = True
    return rows
