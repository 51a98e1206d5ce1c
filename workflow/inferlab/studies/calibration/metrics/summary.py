"""What the metrics themselves show of the fleet, with no fit."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from inferlab.records.tables import Row
from inferlab.studies.calibration.metrics.speeds import CLEAR, Present
from inferlab.studies.calibration.metrics.tables import FLEET, TIMELINE
from inferlab.studies.calibration.metrics.traffic import Rebuilt
from inferlab.studies.calibration.metrics.windows import Windows

LAST_STEPS, MOST_NAMED = 5, 5
NOTABLE_SHARE, LEAST_WEIGHT = 0.15, 0.01


def time_of(windows: Windows, step: int) -> str:
    unix_s = windows.history.scraped["start_s"] + step * windows.step_s
    return f"{datetime.fromtimestamp(unix_s, UTC):%Y-%m-%d %H:%M} UTC"


def shown(rows: pd.DataFrame, windows: Windows, names: list[str]) -> pd.DataFrame:
    """Windows with those of a table's columns."""
    has_hits = pd.notna(windows.whole["cache_hits"])
    return rows.assign(
        time_s=rows["window"] * windows.width * windows.step_s,
        replicas=rows["replica_steps"] * windows.step_s / rows["duration_s"],
        prefix_hit_pct=100 * rows["hit_share"] if has_hits else None,
    )[names]


def timeline_of(windows: Windows) -> pd.DataFrame:
    return shown(windows.of_fleet, windows, TIMELINE.names)


def present_replicas(windows: Windows) -> int:
    """While it last worked. A replica's last scrape may be missing, and its successor may overlap with it."""
    sizes = windows.steps.groupby("step")["output_tokens"].agg(["size", "sum"]).query("sum > 0")["size"]
    return int(sizes.tail(LAST_STEPS).quantile(0.5, interpolation="higher"))


def replicas_at_the_end(windows: Windows, present: Present) -> pd.DataFrame:
    """By name, each against a typical one: its time for a step, and its share of the requests."""
    steps = windows.steps[windows.steps["step"] >= windows.width * (present.changed_at or 0)]
    typical = steps.groupby("step")["arrivals"].transform("mean")
    own = steps.assign(typical=typical).groupby("replica", observed=True)
    last = own["step"].max().nlargest(present_replicas(windows)).index
    sums = own[["arrivals", "typical"]].sum().loc[last]
    shares = (sums["arrivals"] / sums["typical"]).fillna(1)
    shares /= shares.median() or 1
    is_notable = (shares - 1).abs() > np.maximum(NOTABLE_SHARE, CLEAR / np.sqrt(sums["typical"]))
    weights = shares.where(is_notable, 1).clip(lower=LEAST_WEIGHT).to_numpy()
    slowdowns = np.array([present.unusual.get(name, 1.0) if present.are_apart else 1.0 for name in last])
    order = np.argsort(-slowdowns * weights, kind="stable")
    return pd.DataFrame({"slowdowns": slowdowns, "weights": weights}, last).iloc[order]


def named(unusual: dict[str, float], weights: pd.Series) -> str | None:
    slowest = sorted(unusual.items(), key=lambda each: -each[1])
    clauses = [f"{name} takes {ratio:.2f} times as long for a step" for name, ratio in slowest]
    clauses += [
        f"{name} gets {ratio:.2f} times the usual share" for name, ratio in weights[weights != 1].items()
    ]
    more = [f"{len(clauses) - MOST_NAMED} more differ too"] if len(clauses) > MOST_NAMED else []
    return ", and ".join(clauses[:MOST_NAMED] + more) or None


def fleet_row(windows: Windows, traffic: Rebuilt, unusual: dict[str, float], weights: pd.Series) -> Row:
    scraped, whole, rows = windows.history.scraped, windows.whole, windows.of_fleet
    known = {name: value for name, value in (scraped | whole).items() if name in FLEET.names}
    return known | {
        "start": time_of(windows, 0),
        "end": time_of(windows, scraped["steps"]),
        "window_s": windows.width * windows.step_s,
        "requests": round(whole["arrivals"]),
        "peak_rate_per_s": rows.loc[rows["duration_s"] >= rows["duration_s"].max() / 2, "rate_per_s"].max(),
        "prefix_hit_pct": 100 * whole["hit_share"] if pd.notna(whole["cache_hits"]) else None,
        "replicas": present_replicas(windows),
        "most_replicas": windows.replicas_by_step().max(),
        "replicas_seen": windows.steps["replica"].nunique(),
        "unusual_replicas": named(unusual, weights),
        "is_traffic_whole": len(traffic.trace) >= whole["arrivals"] - 1,
        "traffic_start": time_of(windows, traffic.first_step),
        "traffic_duration_s": traffic.steps * windows.step_s,
        "traffic_requests": len(traffic.trace),
        "traffic_burstiness": traffic.burstiness,
    }
