"""One configuration's capacity search, as rows of its probes."""

import pandas as pd

from inferlab.records.tables import Row
from inferlab.scenario.basis import Basis
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.traffic import at_rate, rate_per_s
from inferlab.search.capacity import Probe, find_capacity
from inferlab.search.simulate import simulate
from inferlab.search.uncertainty import beyond_seen, widened_capacity


def _why_none_is_served(trace: pd.DataFrame, basis: Basis) -> str | None:
    server = basis.server()
    reason = None
    for prompt, output in zip(trace["prompt_tokens"], trace["output_tokens"], strict=True):
        if (own := server.rejection(prompt, output)) is None:
            return None
        reason = reason or own
    return f"every request is rejected, the first because {reason}"


def _probe_columns(probe: Probe, gpus: int) -> Row:
    row = probe._asdict()
    row["attainment_pct"] = probe.attainment_pct.value
    row["gpu_output_tokens_per_s"] = row.pop("output_tokens_per_s") / gpus
    return row


def probe_rates(
    trace: pd.DataFrame, basis: Basis, objectives: Objectives, requests_a_replica: int, rate_scale: float = 1
) -> list[Row]:
    """A row for each replay. One of them is the answer. `rate_scale` is what the trace already has."""
    shared, deployment = basis.columns(trace), basis.deployment
    if skipped := basis.skipped or _why_none_is_served(trace, basis):
        return [shared | {"skipped": skipped, "sustained": False, "is_answer": True}]
    sampled = requests_a_replica * deployment.replicas * deployment.data_parallel
    capacity = find_capacity(trace, basis.server(), basis.pricer, objectives, sampled)
    shared |= capacity.saturation_per_s.columns("saturation", "_per_s")
    answer: Row = {"is_answer": True, "sustained": capacity.rate_per_s is not None}
    if capacity.rate_per_s and capacity.above:
        answer |= widened_capacity(capacity.rate_per_s, trace, basis, objectives).columns("rate", "_per_s")
        if seen := basis.pricer.verdict.seen:
            replayed = simulate(at_rate(trace, capacity.rate_per_s.value), basis.server(), basis.pricer)
            answer["beyond_seen"] = beyond_seen(replayed.requests, seen)
        answer["rate_scale"] = rate_scale * capacity.rate_per_s.value / rate_per_s(trace)
        answer["tenth_above_attainment_pct"] = capacity.above.attainment_pct.value
    return [
        shared
        | _probe_columns(probe, deployment.gpus())
        | (answer if probe is capacity.confirmation else {"is_answer": False})
        for probe in capacity.probes
    ]
