"""One cell's tables: its requests, its timeline and what they rest on."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from inferlab.records.tables import Row, TableData
from inferlab.scenario.description import columns_of
from inferlab.scenario.scenario import Scenario
from inferlab.search.evaluate import evaluate
from inferlab.search.simulate import simulate
from inferlab.search.uncertainty import beyond_seen, mean_latencies
from inferlab.timings.operators.pricer import OperatorPricer


class CellTables(NamedTuple):
    requests: TableData
    timeline: list[Row]
    run: Row


def replay_cell(scenario: Scenario, attention: pd.DataFrame | None = None) -> CellTables:
    """With the `attention` timings, Vidur's forest is fitted to them and replayed too."""
    run = columns_of(scenario) | {"concurrency": scenario.concurrency}
    if scenario.why_not():
        return CellTables([], [], run)
    evaluation, pricer = (
        evaluate(replace(scenario, server=scenario.server.in_both_pools(keeps_timeline=True))),
        scenario.pricer,
    )
    requests = evaluation.requests.assign(gate_passed=run["gate_passed"]).astype({"rejected": "str"})
    requests = requests.drop(columns="moved_tokens", errors="ignore")
    if (
        attention is not None
        and isinstance(pricer, OperatorPricer)
        and scenario.timings.shape
        and not scenario.prefill
    ):
        from inferlab.studies.replay.forest import ForestTimer  # it imports scikit-learn

        timed = attention[attention["tp"] == scenario.deployment.tensor_parallel]
        forest = ForestTimer(pricer, timed, scenario.timings.shape.layers)
        theirs = simulate(scenario.offered.load, scenario.server, forest, scenario.concurrency).requests
        requests = requests.assign(forest_ttft_s=theirs["ttft_s"], forest_e2e_s=theirs["e2e_s"])
    replayed: Row = {
        "steps": evaluation.outcome.steps(),
        "gpu_hours": evaluation.gpu_hours(),
        "beyond_range_pct": evaluation.outcome.beyond_range_pct(),
        "overloaded": evaluation.is_overloaded(),
        "saturation_per_s": evaluation.saturation_per_s if evaluation.is_overloaded() else None,
        "beyond_seen": beyond_seen(requests, pricer.verdict.seen),
    }
    for metric, mean in mean_latencies(evaluation).items():
        replayed |= mean.columns(f"mean_{metric.removesuffix('_s')}", "_s")
    return CellTables(requests, evaluation.outcome.timeline(), run | replayed)
