"""What the metrics themselves show of the fleet, with no fit."""

from datetime import UTC, datetime

import pandas as pd

from inferlab.records.tables import Row
from inferlab.studies.calibration.metrics_tables import FLEET, TIMELINE
from inferlab.studies.calibration.metrics_traffic import Rebuilt
from inferlab.studies.calibration.metrics_windows import Windows

LAST_STEPS, MOST_NAMED = 3, 5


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
    """One replica's last scrape may be missing, and one that is replaced may overlap with its successor."""
    return int(windows.replicas_by_step().tail(LAST_STEPS).quantile(0.5, interpolation="higher"))


def named(unusual: dict[str, float]) -> str | None:
    slowest = sorted(unusual.items(), key=lambda each: -each[1])
    clauses = [f"{name} takes {ratio:.2f} times as long for a step" for name, ratio in slowest[:MOST_NAMED]]
    more = [f"{len(slowest) - MOST_NAMED} more differ too"] if len(slowest) > MOST_NAMED else []
    return ", and ".join(clauses + more) or None


def fleet_row(windows: Windows, traffic: Rebuilt, unusual: dict[str, float]) -> Row:
    scraped, whole, rows = windows.history.scraped, windows.whole, windows.of_fleet
    known = {name: value for name, value in (scraped | whole.to_dict()).items() if name in FLEET.names}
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
        "unusual_replicas": named(unusual),
        "is_traffic_whole": len(traffic.trace) >= whole["arrivals"] - 1,
        "traffic_start": time_of(windows, traffic.first_step),
        "traffic_duration_s": traffic.steps * windows.step_s,
        "traffic_requests": len(traffic.trace),
    }
