"""Each cell's latencies beside their measurement, and each configuration's capacity."""

import numpy as np
import pandas as pd

from inferlab.latency import QUANTILES, statistics, tpot_s
from inferlab.records.tables import Row, records
from inferlab.scenario.attainment import are_met, meets, worst_attainment_pct, worst_strain
from inferlab.scenario.objectives import MEAN, METRICS, Objectives
from inferlab.serving.scaling import HOUR_S


def reading_of(trace: pd.DataFrame) -> Row:
    """Of a trace that was just read: a table keeps no `attrs`."""
    return {"trace_notes": " ".join(trace.attrs.get("notes", ())) or None}


def latencies_of(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    own = table[["output_tokens"]].assign(ttft_s=table[f"{prefix}ttft_s"], e2e_s=table[f"{prefix}e2e_s"])
    return own.assign(tpot_s=tpot_s(own))


def _statistics(metric: str, samples: pd.Series, objectives: Objectives | None) -> list[Row]:
    """The usual ones, and the objective's own."""
    own = objectives.statistic_of(metric) if objectives else MEAN
    shares = QUANTILES | ({} if own == MEAN else {own: float(own[1:]) / 100})
    return statistics(metric, samples, dict(sorted(shares.items(), key=lambda each: each[1])))


def compare(
    cell: str,
    requests: pd.DataFrame,
    measured: pd.DataFrame,
    drifted: pd.DataFrame | None = None,
    objectives: Objectives | None = None,
) -> list[Row]:
    """Errors are over the requests that have both a measurement and a prediction."""
    if requests.empty:
        return []
    sides = {"predicted": latencies_of(requests, ""), "forest": latencies_of(requests, "forest_")}
    # Traffic that was added to has other rows than its trace, and no measurements.
    sides["measured"] = latencies_of(measured, "measured_").reindex(requests.index)
    if drifted is not None and len(drifted):
        sides["drifted"] = latencies_of(drifted, "")
    rows: dict[tuple[str, str], Row] = {}
    for metric in METRICS:
        paired = sides["predicted"][metric].notna() & sides["measured"][metric].notna()
        samples = {side: table[metric][paired] for side, table in sides.items()}
        for side, chosen in ({"overall": sides["predicted"][metric]} | samples).items():
            for found in _statistics(metric, chosen, objectives):
                labels = {"cell": cell} | {name: found[name] for name in ("metric", "statistic")}
                row = rows.setdefault((metric, found["statistic"]), labels)
                row |= {f"{side}_s": found["value_s"], "too_few": found["too_few"]}
    for row in rows.values():
        if row.get("measured_s"):
            row["error_pct"] = 100 * (row["predicted_s"] / row["measured_s"] - 1)
            row["forest_error_pct"] = 100 * (row.get("forest_s", np.nan) / row["measured_s"] - 1)
            row["error_without_drift_pct"] = 100 * (row.get("drifted_s", np.nan) / row["measured_s"] - 1)
    return list(rows.values())


def as_measured(trace: pd.DataFrame, objectives: Objectives) -> Row:
    if "measured_e2e_s" not in trace:
        return {}
    own = latencies_of(trace, "measured_").dropna(subset=["ttft_s", "e2e_s"])
    limited = {
        f"measured_slo_{metric}": found["value_s"]
        for metric in METRICS
        for found in _statistics(metric, own[metric], objectives)
        if found["statistic"] == objectives.statistic_of(metric)
    }
    return limited | {
        "measured_meets_slos": are_met(own, objectives) if len(own) else None,
        "measured_attainment_pct": 100 * meets(own, objectives).mean(),
        "measured_mean_ttft_s": own["ttft_s"].mean(),
        "measured_mean_tpot_s": own["tpot_s"].mean(),
    }


def summarize_cell(
    run: pd.DataFrame, requests: pd.DataFrame, measured: pd.DataFrame, objectives: Objectives
) -> Row:
    (row,) = records(run)
    served, rejected = requests[requests["rejected"].isna()], requests["rejected"].dropna()
    span_s = (served["arrival_s"] + served["e2e_s"]).max() - requests["arrival_s"].min()
    if len(requests):
        met = meets(requests, objectives)
        row["attainment_pct"] = 100 * met.mean()
        columns = {name: requests[name].to_numpy(float) for name in ("arrival_s", "output_tokens", *METRICS)}
        hour_s = None if pd.isna(row["autoscale"]) else HOUR_S
        row["worst_hour_attainment_pct"] = hour_s and worst_attainment_pct(columns, objectives, hour_s)
        row["sustained"] = worst_strain(columns, objectives, hour_s) <= 1 and not row["overloaded"]
    return row | {
        **as_measured(measured, objectives),
        "requests": len(requests) or len(measured),
        "rejected": len(rejected),
        "first_rejection": next(iter(rejected), None),
        "offered_per_s": row["trace_rate_per_s"] if pd.isna(row["concurrency"]) else None,
        "served_per_s": len(served) / span_s,
        "output_tokens_per_s": served["output_tokens"].sum() / span_s,
        "preemptions": served["preemptions"].sum(),
        "prefix_hit_pct": 100 * served["prefix_hit_tokens"].sum() / (served["prompt_tokens"].sum() or np.nan),
        "unmeasured": measured["reason"].iloc[0] if "reason" in measured else None,
    }


def capacities(search: str, probes: pd.DataFrame, price_per_gpu_hour: float | None) -> list[Row]:
    """Each configuration's confirming replay. One that sustains no rate has that of a nearly idle server."""
    rows: list[Row] = [
        row | {"search": search, "best": False} for row in records(probes[probes["is_answer"]])
    ]
    for row in rows:
        if not row["sustained"]:
            row["rate_per_s"] = row["gpu_output_tokens_per_s"] = None
        elif price_per_gpu_hour:
            tokens_an_hour = row["gpu_output_tokens_per_s"] * 3600
            row["cost_per_million_tokens"] = price_per_gpu_hour / tokens_an_hour * 1e6
    if sustained := [row for row in rows if row["sustained"]]:
        max(sustained, key=lambda row: row["gpu_output_tokens_per_s"])["best"] = True
    return rows
