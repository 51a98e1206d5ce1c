"""The highest rate that a configuration sustains."""

import math

import pandas as pd

from inferlab.latency import is_sustained, meets
from inferlab.records.tables import Row
from inferlab.settings import Objectives
from inferlab.studies.replay.evidence import Evidence
from inferlab.studies.replay.settings import SWEPT, Deployment
from inferlab.studies.replay.simulate import simulate

SHARES_OF_SATURATION = (0.01, 0.1, 0.3, 0.5, 0.7, 0.85, 1.0)
TOLERANCE = 1.02


def probe_rates(
    trace: pd.DataFrame, deployment: Deployment, evidence: Evidence, objectives: Objectives
) -> list[Row]:
    """A row for each rate tried on a trace of one request a second.

    None is above the throughput with every request waiting from the start: a finite trace can meet its
    objectives at a rate whose queue would grow without end.
    """
    pricing, blocks, basis = evidence.basis(deployment)
    basis |= {name: getattr(deployment, name) for name in SWEPT} | {"sustained": False}
    if pricing is None:
        return [basis]
    at_once = simulate(trace.assign(arrival_s=0.0), deployment, pricing, blocks).requests
    if not (served := at_once["rejected"].isna()).any():
        return [basis | {"skipped": f"every request is rejected: {at_once['rejected'].iloc[0]}"}]
    saturation = len(trace) / at_once["e2e_s"].max()
    tokens_a_gpu = (trace["output_tokens"] * served).mean() / deployment.tensor_parallel / deployment.replicas
    rows = []

    def sustains(rate: float) -> bool:
        outcome = simulate(trace.assign(arrival_s=trace["arrival_s"] / rate), deployment, pricing, blocks)
        met = meets(outcome.requests, objectives)
        sustained = is_sustained(met, objectives)
        rows.append(
            basis
            | {
                "rate_per_s": rate,
                "saturation_per_s": saturation,
                "gpu_output_tokens_per_s": rate * tokens_a_gpu,
            }
            | {f"p90_{metric}": outcome.requests[metric].quantile(0.9) for metric in ("ttft_s", "tpot_s")}
            | {"attainment_pct": 100 * met.mean(), "rejected_pct": 100 * (1 - served.mean())}
            | {"beyond_range_pct": outcome.beyond_range_pct(), "sustained": sustained}
        )
        return sustained

    rates = [share * saturation for share in SHARES_OF_SATURATION]
    verdicts = [sustains(rate) for rate in rates]
    if verdicts[0] and False in verdicts:
        low, high = rates[verdicts.index(False) - 1], rates[verdicts.index(False)]
        while high > low * TOLERANCE:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if sustains(middle) else (low, middle)
    return sorted(rows, key=lambda row: row["rate_per_s"])
