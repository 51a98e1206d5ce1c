"""One cell's tables: its requests, its timeline and what they rest on."""

from typing import NamedTuple

import pandas as pd

from inferlab.records.tables import Row, TableData
from inferlab.scenario.basis import Basis
from inferlab.search.simulate import simulate
from inferlab.search.steady import rate_if_overloaded
from inferlab.search.uncertainty import beyond_seen, mean_latencies
from inferlab.timings.operators.pricer import OperatorPricer


class CellTables(NamedTuple):
    requests: TableData
    timeline: list[Row]
    run: Row


def replay_cell(
    trace: pd.DataFrame, basis: Basis, concurrency: int | None = None, attention: pd.DataFrame | None = None
) -> CellTables:
    """With the `attention` timings, Vidur's forest is fitted to them and replayed too."""
    run = basis.columns(trace) | {"concurrency": concurrency}
    if basis.skipped:
        return CellTables([], [], run)
    server, pricer = basis.server(), basis.pricer
    outcome = simulate(trace, server, pricer, concurrency, keeps_timeline=True)
    requests = outcome.requests.assign(gate_passed=pricer.verdict.passed)
    if attention is not None and isinstance(pricer, OperatorPricer) and basis.timings.shape:
        from inferlab.studies.replay.forest import ForestPricer  # it imports scikit-learn

        timed = attention[attention["tp"] == basis.deployment.tensor_parallel]
        forest = ForestPricer(pricer, timed, basis.timings.shape.layers)
        theirs = simulate(trace, server, forest, concurrency).requests
        requests = requests.assign(forest_ttft_s=theirs["ttft_s"], forest_e2e_s=theirs["e2e_s"])
    # A closed loop sends no more than is served.
    saturation = None if concurrency else rate_if_overloaded(trace, requests, server, pricer)
    replayed: Row = {
        "steps": outcome.steps(),
        "beyond_range_pct": outcome.beyond_range_pct(),
        "overloaded": saturation is not None,
        "saturation_per_s": saturation,
        "beyond_seen": beyond_seen(requests, pricer.verdict.seen),
    }
    for metric, mean in mean_latencies(trace, requests, basis, concurrency).items():
        replayed |= mean.columns(f"mean_{metric.removesuffix('_s')}", "_s")
    return CellTables(requests, outcome.timeline(), run | replayed)
