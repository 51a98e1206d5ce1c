"""Telling the machine's own change of speed from the error of a replay."""

import pandas as pd

from inferlab.hardware.drift import ProfileSpeed
from inferlab.scenario.scenario import Scenario
from inferlab.search.evaluate import evaluate


def machine_slowdown_pct(measured: pd.DataFrame, profiled: pd.DataFrame) -> float:
    """From the samples that the cost model rests on to the measured run. NaN if nothing was measured."""
    usual = ProfileSpeed.of(profiled)
    # Tables of the first release have only the first probe.
    has_both = usual.is_known() and measured["drift_probe_ms"].notna().any()
    probe = "drift_probe_ms" if has_both else "probe_ms"
    return float(100 * (measured[probe].astype(float).mean() / getattr(usual, probe) - 1))


def replay_with_drift(scenario: Scenario, slowdown_pct: float) -> pd.DataFrame:
    """Every step takes as much longer as the probe did. Queues then grow by more, so errors cannot just be scaled."""
    if scenario.why_not() or pd.isna(slowdown_pct):
        return pd.DataFrame()
    requests = evaluate(scenario.with_steps_slower(1 + slowdown_pct / 100)).requests
    return requests[["output_tokens", "ttft_s", "e2e_s"]]
