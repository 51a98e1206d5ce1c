"""Telling the machine's own change of speed from the error of a replay."""

import pandas as pd

from inferlab.hardware.drift import ProfileSpeed
from inferlab.scenario.basis import Basis
from inferlab.search.simulate import simulate
from inferlab.timings.slower import Slower


def machine_slowdown_pct(measured: pd.DataFrame, profiled: pd.DataFrame) -> float:
    """From the samples that the cost model rests on to the measured run. NaN if nothing was measured."""
    usual = ProfileSpeed.of(profiled)
    # Tables of the first release have only the first probe.
    has_both = usual.is_known() and measured["drift_probe_ms"].notna().any()
    probe = "drift_probe_ms" if has_both else "probe_ms"
    return float(100 * (measured[probe].astype(float).mean() / getattr(usual, probe) - 1))


def replay_with_drift(
    trace: pd.DataFrame, basis: Basis, concurrency: int | None, slowdown_pct: float
) -> pd.DataFrame:
    """Every step takes as much longer as the probe did. Queues then grow by more, so errors cannot just be scaled."""
    if basis.skipped or pd.isna(slowdown_pct):
        return pd.DataFrame()
    pricer = Slower(basis.pricer, 1 + slowdown_pct / 100)
    return simulate(trace, basis.server(), pricer, concurrency).requests[["output_tokens", "ttft_s", "e2e_s"]]
