"""Acceptance, costs and speed-ups from the sweep. α, c and E are those of Leviathan et al."""

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate, jackknife, share_of_clusters, wilson
from inferlab.records.tables import Row, records
from inferlab.speedup import predicted_speedup

# The best of several settings is a few percent ahead by luck alone.
LEAST_GAIN = 1.05


def acceptance_rate(rounds: pd.DataFrame) -> Estimate:
    """Accepted over judged. Accepted over drafted is another quantity, which falls as k grows."""
    sums = rounds[rounds["drafted"] > 0].groupby("prompt_id")[["accepted", "rejected"]].sum()
    repeats = rounds["repeat"].nunique()
    # Greedy repeats are the same tokens again, so only one repeat's worth counts as trials.
    return share_of_clusters(sums["accepted"] / repeats, sums.sum(axis=1) / repeats)


def _speedup(ours: pd.DataFrame, baseline: pd.DataFrame, tokens: str, seconds: str) -> Estimate:
    sums = [runs.groupby("prompt_id")[[tokens, seconds]].sum() for runs in (ours, baseline)]
    paired = pd.concat(sums, axis=1).set_axis(["tokens", "s", "base_tokens", "base_s"], axis=1)
    return jackknife(paired, lambda t: t["tokens"] / t["s"] / (t["base_tokens"] / t["base_s"]), log=True)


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


def summary(runs: pd.DataFrame, rounds: pd.DataFrame, temperature: float) -> list[Row]:
    runs = runs.assign(tokens=runs["token_ids"].map(len))
    runs["decoded"] = runs["tokens"] - 1  # the first token comes with the prefill
    runs["decode_s"] = runs["total_s"] - runs["prefill_s"] - runs["draft_prefill_s"].fillna(0)
    baseline = runs[runs["method"] == "baseline"]
    step_s = rounds["verify_s"][rounds["method"] == "baseline"].mean()
    diverged = {(row["method"], row["k"]) for row in divergences(runs, temperature)}
    rows = []
    for (method, k), ours in runs.groupby(["method", "k"]):
        row = {"method": method, "k": k, "prompts": ours["prompt_id"].nunique(), "recommended": False}
        row["speed_tokens_per_s"] = ours["decoded"].sum() / ours["decode_s"].sum()
        if method != "baseline":
            row |= _costs(rounds[(rounds["method"] == method) & (rounds["k"] == k)], k, step_s)
            row |= _speedup(ours, baseline, "decoded", "decode_s").columns("measured_speedup")
            row |= _speedup(ours, baseline, "tokens", "total_s").columns("end_to_end_speedup")
            row["prediction_error_pct"] = 100 * (row["predicted_speedup"] / row["measured_speedup"] - 1)
            row["identical"] = None if temperature else (method, k) not in diverged
        rows.append(row)
    if gains := [
        row for row in rows if row.get("end_to_end_speedup_low", 0) > LEAST_GAIN and row["alpha"] > 0
    ]:
        max(gains, key=lambda row: row["end_to_end_speedup"])["recommended"] = True
    return rows


def with_forecast(rows: list[Row], forecast: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(rows).merge(forecast[["method", "k", "forecast_speedup"]], how="left")
    return table.assign(forecast_error_pct=100 * (table["forecast_speedup"] / table["measured_speedup"] - 1))


def divergences(runs: pd.DataFrame, temperature: float) -> list[Row]:
    """Where a greedy run first left the baseline, and how near a tie the baseline was there."""
    if temperature:
        return []
    baseline = runs[runs["method"] == "baseline"][["prompt_id", "repeat", "token_ids", "margins"]]
    found = []
    for run in records(runs.merge(baseline, on=["prompt_id", "repeat"], suffixes=("", "_baseline"))):
        ours, theirs = list(run["token_ids"]), list(run["token_ids_baseline"])
        if ours != theirs:
            position = [*(a == b for a, b in zip(ours, theirs, strict=False)), False].index(False)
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
