"""One configuration's capacity search, as rows of its probes."""

import math

import pandas as pd

from inferlab.errors import InputError
from inferlab.records.tables import Row
from inferlab.scheduler.limits import rejection
from inferlab.settings import Objectives
from inferlab.simulator.capacity import Probe, find_capacity
from inferlab.simulator.traffic import rate_per_s
from inferlab.studies.replay.basis import Basis


def require_rate(trace: pd.DataFrame, path: str | None) -> None:
    if math.isnan(rate_per_s(trace)):
        raise InputError(
            f"All requests of {path or 'the synthetic trace'} arrive at one instant, so it has no rate to scale. "
            "Give it arrival times, use `synthetic` traffic of these lengths, or replay it in a cell with "
            "`concurrency`."
        )


def _why_none_is_served(trace: pd.DataFrame, basis: Basis) -> str | None:
    server = basis.server()
    cache_tokens = (server.kv_blocks or math.inf) * server.block_size
    reason = None
    for prompt, output in zip(trace["prompt_tokens"], trace["output_tokens"], strict=True):
        if (own := rejection(prompt, output, server.max_model_len, cache_tokens)) is None:
            return None
        reason = reason or own
    return f"every request is rejected, the first because {reason}"


def _probe_columns(probe: Probe, gpus: int) -> Row:
    row = probe._asdict()
    row["attainment_pct"] = probe.attainment_pct.value
    row["gpu_output_tokens_per_s"] = row.pop("output_tokens_per_s") / gpus
    return row


def probe_rates(
    trace: pd.DataFrame, basis: Basis, objectives: Objectives, requests_a_replica: int
) -> list[Row]:
    """A row for each replay. One of them is the answer."""
    shared, deployment = basis.columns(trace), basis.deployment
    if skipped := basis.skipped or _why_none_is_served(trace, basis):
        return [shared | {"skipped": skipped, "sustained": False, "is_answer": True}]
    sampled = requests_a_replica * deployment.replicas
    capacity = find_capacity(trace, basis.server(), basis.pricer, objectives, sampled)
    shared |= capacity.saturation_per_s.columns("saturation", "_per_s")
    answer: Row = {"is_answer": True, "sustained": capacity.rate_per_s is not None}
    if capacity.rate_per_s and capacity.above:
        answer |= capacity.rate_per_s.columns("rate", "_per_s")
        answer["rate_scale"] = capacity.rate_per_s.value / rate_per_s(trace)
        answer["tenth_above_attainment_pct"] = capacity.above.attainment_pct.value
    gpus = deployment.tensor_parallel * deployment.replicas
    return [
        shared
        | _probe_columns(probe, gpus)
        | (answer if probe is capacity.confirmation else {"is_answer": False})
        for probe in capacity.probes
    ]
