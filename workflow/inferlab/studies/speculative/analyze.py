"""Acceptance and costs, from the rounds of one request at a time. α, c and E are those of Leviathan et al."""

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate, share_of_clusters, wilson
from inferlab.records.tables import Row, records
from inferlab.speedup import predicted_speedup
from inferlab.studies.speculative.tokens import matching

FROM_UNDER_LOAD = {
    **{f"measured_speedup{end}": f"tpot_speedup{end}" for end in ("", "_low", "_high")},
    **{f"end_to_end_speedup{end}": f"measured_speedup{end}" for end in ("", "_low", "_high")},
    "forecast_speedup": "predicted_tpot_speedup",
    "forecast_error_pct": "tpot_prediction_error_pct",
    "identical": "identical",
    "recommended": "recommended",
}


def acceptance_rate(rounds: pd.DataFrame) -> Estimate:
    """Accepted over judged. Accepted over drafted is another quantity, which falls as k grows."""
    sums = rounds[rounds["drafted"] > 0].groupby("prompt_id")[["accepted", "rejected"]].sum()
    repeats = rounds["repeat"].nunique()
    # Greedy repeats are the same tokens again, so only one repeat's worth counts as trials.
    return share_of_clusters(sums["accepted"] / repeats, sums.sum(axis=1) / repeats)


def _costs(rounds: pd.DataFrame, k: int, step_s: float) -> Row:
    drafting, alpha = rounds[rounds["drafted"] > 0], acceptance_rate(rounds)
    # The last round of a run has no room for a draft, whatever the proposer could have offered.
    is_last = rounds["round"] == rounds.groupby(["prompt_id", "repeat"])["round"].transform("max")
    share = (rounds["drafted"] > 0)[~is_last | (rounds["drafted"] > 0)].mean()
    c = drafting["draft_s"].sum() / (drafting["drafted"].sum() or np.nan) / step_s
    v = rounds["verify_s"][rounds["drafted"] == k].mean() / step_s
    return alpha.columns("alpha") | {
        "drafting_rounds_pct": 100 * share,
        "tokens_per_round": rounds["emitted"].mean(),
        "c": c,
        "v": v,
        "textbook_speedup": predicted_speedup(alpha.value, k, c, 1, share) if share else 1.0,
        "predicted_speedup": predicted_speedup(alpha.value, k, c, v, share) if share else 1.0,
    }


def summary(runs: pd.DataFrame, rounds: pd.DataFrame, under_load: pd.DataFrame) -> list[Row]:
    """The rows of `under_load` at concurrency 1, with their causes."""
    decoded = runs["token_ids"].map(len) - 1  # the first token comes with the prefill
    decode_s = runs["total_s"] - runs["prefill_s"] - runs["draft_prefill_s"].fillna(0)
    step_s = rounds["verify_s"][rounds["method"] == "baseline"].mean()
    alone = {(row["method"], row["k"]): row for row in records(under_load[under_load["concurrency"] == 1])}
    rows = []
    for (method, k), ours in runs.groupby(["method", "k"]):
        row = {"method": method, "k": k, "prompts": ours["prompt_id"].nunique(), "recommended": False}
        if decoded[ours.index].any():
            row["speed_tokens_per_s"] = decoded[ours.index].sum() / decode_s[ours.index].sum()
        if method != "baseline":
            row |= _costs(rounds[(rounds["method"] == method) & (rounds["k"] == k)], k, step_s)
            row |= {name: alone[method, k][source] for name, source in FROM_UNDER_LOAD.items()}
            row["prediction_error_pct"] = 100 * (row["predicted_speedup"] / row["measured_speedup"] - 1)
        rows.append(row)
    return rows


def divergences(runs: pd.DataFrame, temperature: float) -> list[Row]:
    """Where a greedy run first left the baseline, and how near a tie the baseline was there."""
    if temperature:
        return []
    baseline = runs[runs["method"] == "baseline"][["prompt_id", "repeat", "token_ids", "margins"]]
    found = []
    for run in records(runs.merge(baseline, on=["prompt_id", "repeat"], suffixes=("", "_baseline"))):
        ours, theirs = list(run["token_ids"]), list(run["token_ids_baseline"])
        if ours != theirs:
            position = matching(ours, theirs)
            margin = [*run["margins_baseline"], None][position]
            key = {name: run[name] for name in ("prompt_id", "category", "method", "k", "repeat")}
            found.append(key | {"position": position, "baseline_margin": margin})
    return found


def acceptance(rounds: pd.DataFrame, temperature: float) -> list[Row]:
    """α by prompt category and by place in the draft, at the largest k."""
    k = rounds["k"].max()
    # Greedy repeats are the same tokens again, not more evidence.
    distinct = rounds[
        (rounds["k"] == k) & (rounds["drafted"] > 0) & ((rounds["repeat"] == 0) | bool(temperature))
    ]
    rows = []
    for method, ours in distinct.assign(judged=distinct["accepted"] + distinct["rejected"]).groupby("method"):
        counts = [
            ("category", category, group["accepted"].sum(), group["judged"].sum())
            for category, group in ours.groupby("category")
        ] + [
            ("position", str(place), (ours["accepted"] >= place).sum(), (ours["judged"] >= place).sum())
            for place in range(1, k + 1)
        ]
        rows += [
            {"method": method, "k": k, "by": by, "group": group, "trials": trials}
            | wilson(accepted, trials).columns("alpha")
            for by, group, accepted, trials in counts
            if trials
        ]
    return rows
