"""One configuration's capacity search, as rows of its probes."""

import json
from collections.abc import Sequence

import numpy as np

from inferlab.records.tables import Row
from inferlab.scenario.description import columns_of
from inferlab.scenario.scenario import Scenario
from inferlab.search.capacity import Probe, find_capacity
from inferlab.search.uncertainty import beyond_seen, widened_capacity
from inferlab.serving.limits import REJECTIONS
from inferlab.studies.replay.settings import SWEPT


def why_none_is_served(scenario: Scenario) -> str | None:
    load = scenario.demand.load
    reasons = scenario.server.rejections(load.prompt_tokens, load.output_tokens)
    return (
        f"every request is rejected, the first because {REJECTIONS[reasons[0] - 1]}"
        if reasons.all()
        else None
    )


def gpus_of(scenario: Scenario) -> int:
    """A fitted server may split its model over several."""
    return scenario.deployment.gpu_count() * scenario.timings.host.tensor_parallel


def _probe_columns(probe: Probe, gpus: int) -> Row:
    row = probe._asdict()
    row["gpu_output_tokens_per_s"] = row.pop("output_tokens_per_s") / gpus
    return row


def _plain(row: Row) -> Row:
    """A job's journal keeps its rows as JSON."""
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in row.items()}


def probe_rates(scenario: Scenario, requests_a_replica: int, swept: Sequence[str] = ()) -> list[Row]:
    """A row for each replay. One of them is the answer. `swept` are the keys that tell it from other searches."""
    deployment, demand = scenario.deployment, scenario.demand
    others = {name: value for name, value in deployment.stated().items() if name in set(swept) - set(SWEPT)}
    label: Row = {"other_settings": json.dumps(others) if others else "", "gpus": gpus_of(scenario)}
    if skipped := scenario.why_not() or why_none_is_served(scenario):
        return [
            _plain(columns_of(scenario) | label | {"skipped": skipped, "sustained": False, "is_answer": True})
        ]
    capacity = find_capacity(scenario, requests_a_replica * deployment.replicas * deployment.data_parallel)
    found = capacity.confirmation
    # The trace's own duration and rate are those by which a wrong unit shows.
    shared = columns_of(scenario) | label | capacity.saturation_per_s.columns("saturation", "_per_s")
    answer = _probe_columns(Probe.of(found), gpus_of(scenario))
    answer |= {"is_answer": True, "sustained": capacity.rate_per_s is not None}
    if capacity.rate_per_s and capacity.above:
        answer |= widened_capacity(capacity.rate_per_s, found.scenario).columns("rate", "_per_s")
        answer["traffic_note"] = found.scenario.offered.note
        answer["beyond_seen"] = beyond_seen(found.requests, scenario.pricer.verdict.seen)
        answer["rate_scale"] = demand.traffic.rate_scale * capacity.rate_per_s.value / demand.own_rate_per_s()
        answer["tenth_above_attainment_pct"] = capacity.above.attainment_pct
    rows = [_probe_columns(probe, gpus_of(scenario)) | {"is_answer": False} for probe in capacity.probes]
    return sorted((_plain(shared | row) for row in [*rows, answer]), key=lambda row: row["rate_per_s"])
