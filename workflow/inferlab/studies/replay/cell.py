"""One cell's tables: its requests, its timeline and what they rest on."""

import math

import pandas as pd

from inferlab.records.tables import Row, TableData
from inferlab.studies.replay.evidence import Evidence
from inferlab.studies.replay.forest import ForestPricing
from inferlab.studies.replay.settings import SWEPT, Deployment
from inferlab.studies.replay.simulate import simulate


def replay_cell(
    trace: pd.DataFrame, deployment: Deployment, evidence: Evidence, attention: pd.DataFrame | None
) -> tuple[TableData, list[Row], Row]:
    """With the `attention` timings, Vidur's forest is fitted to them and replayed too."""
    pricing, blocks, run = evidence.basis(deployment)
    lengths = trace["prompt_tokens"] + trace["output_tokens"]
    run |= {name: getattr(deployment, name) for name in SWEPT}
    run["past_model_context"] = lengths.between(
        evidence.shape.max_context or math.inf, deployment.max_model_len, "right"
    ).sum()
    if pricing is None:
        return [], [], run
    outcome = simulate(trace, deployment, pricing, blocks)
    requests = outcome.requests.assign(gate_passed=run["gate_passed"])
    if attention is not None:
        forest = ForestPricing(pricing.model, evidence.shape, deployment.link, attention)
        theirs = simulate(trace, deployment, forest, blocks).requests
        requests = requests.assign(forest_ttft_s=theirs["ttft_s"], forest_e2e_s=theirs["e2e_s"])
    return (
        requests,
        outcome.timeline(),
        run | {"steps": outcome.steps(), "beyond_range_pct": outcome.beyond_range_pct()},
    )
