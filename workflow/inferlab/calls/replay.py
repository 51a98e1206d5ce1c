"""`inferlab.replay`."""

import os
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inferlab.calls.keywords import validated
from inferlab.calls.timings import open_timings, rebuilt_traffic, split_source
from inferlab.errors import InputError
from inferlab.scenario.demand import Demand
from inferlab.scenario.description import doubts_of
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.sources import stated_drafter
from inferlab.scenario.trace import prepare_trace
from inferlab.search.evaluate import Evaluation, evaluate
from inferlab.search.over_time import over_time
from inferlab.search.uncertainty import beyond_seen
from inferlab.studies.replay.settings import Cell
from inferlab.timings.learned.entry import LogSource
from inferlab.timings.learned.prometheus import PrometheusSource

COLUMNS = [
    *(
        "arrival_s",
        "prompt_tokens",
        "output_tokens",
        "replica",
        "ttft_s",
        "tpot_s",
        "e2e_s",
        "prefix_hit_tokens",
    ),
    *("queued_s", "preemptions", "rejected"),
]


class Replay:
    """What a simulated deployment did with some traffic. Every number is an estimate."""

    def __init__(self, evaluation: Evaluation, positions: pd.Index | None, card_taken: str | None) -> None:
        self._evaluation, self._scenario = evaluation, evaluation.scenario
        self._card_taken = card_taken
        requests = evaluation.requests[[*COLUMNS, *(["prefill_replica"] if self._scenario.prefill else [])]]
        if positions is not None and not positions.is_monotonic_increasing:
            requests = requests.take(np.argsort(positions)).reset_index(drop=True)
        self.requests = requests
        """A row for each request, in the trace's order. One that was `rejected` has the reason, and no latencies."""

    @property
    def kv_tokens(self) -> int | None:
        """The KV cache of one data-parallel rank. None for a logged server whose cache nothing shows."""
        server = self._scenario.server
        return server.kv_blocks and server.kv_blocks * server.block_size

    @property
    def gpu_hours(self) -> float:
        """Of all replicas, from the first arrival to the last answer. One that starts or drains counts."""
        return self._evaluation.gpu_hours()

    @cached_property
    def over_time(self) -> pd.DataFrame:
        """The rate, the replicas and the attainment in each five minutes, or in longer parts of over two days."""
        return over_time(self._evaluation)

    @property
    def attainment_pct(self) -> float:
        """The share of all requests that are within the objectives' limits."""
        return self._evaluation.attainment_pct()

    @property
    def saturation_per_s(self) -> float:
        """The rate above which its queues grow without end. The first use takes another replay."""
        return self._evaluation.saturation_per_s

    @property
    def sustained(self) -> bool:
        """Whether it meets the objectives, at a rate below saturation, and with `autoscale` in every hour too."""
        return self._evaluation.is_sustained()

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was estimated or assumed, and whatever else weakens the answer."""
        scenario, verdict = self._scenario, self._scenario.verdict()
        notes = [self._card_taken, scenario.offered.note, *doubts_of(scenario), *verdict.estimated]
        if not verdict.passed:
            notes.append(f"the latency model failed validation: {verdict.reason}")
        if beyond := beyond_seen(self.requests, verdict.seen):
            notes.append(f"this is beyond the loads that the latency model was fitted to: {beyond}")
        if len(rejected := self.requests["rejected"].dropna()):
            notes.append(f"{len(rejected):,} requests were rejected, the first because {rejected.iloc[0]}")
        if self._evaluation.is_overloaded():
            notes.append(f"it is overloaded above {self.saturation_per_s:.3g} requests per second")
        return tuple(filter(None, notes))

    def __repr__(self) -> str:
        up_to = "up to " if self._scenario.server.scaling else ""
        return (
            f"<Replay of {len(self.requests):,} requests on {up_to}{self._scenario.deployment.gpu_count()} GPUs, "
            f"{self.attainment_pct:.1f}% within the SLOs>"
        )


def replay(*, trace: pd.DataFrame | str | os.PathLike[str] | None = None, **keywords: Any) -> Replay:
    """Estimate each request's latency on one deployment, by replaying traffic on a simulated clock.

    Args:
        trace: A file of requests, or a DataFrame with such a file's columns: `arrival_s`, `prompt_tokens` and
            `output_tokens`, and for shared prefixes `hash_ids` and `hash_block_tokens`. Without one, give
            `synthetic`, or `prompt_tokens` and `output_tokens` with `rate_per_s` or `concurrency`.
        keywords: The keys of an entry of `timings` and of a cell, which config/README.md lists. The timings are
            `model` with `gpu`, `model` with a `path` of timing files, a request `log`, or `prometheus`.
            `logged_replicas` states how many served a log that does not name them. The deployment has
            `replicas`, `routing`, `tensor_parallel`, `max_num_seqs` and more. `rate_per_s` adds requests to the trace.

    Returns:
        A `Replay`, with `requests`, `kv_tokens`, `gpu_hours`, `attainment_pct`, `sustained` and `notes`.

    Raises:
        inferlab.errors.InputError: A keyword, the trace or the model cannot be used, or the model does not fit.
            It is a ValueError.
    """
    source, stated = split_source(keywords)
    cell, log_loads = validated(Cell, stated | {"trace": trace}), None
    if cell.measure:
        raise InputError(
            "A Python call measures nothing. For `measure`, add an entry to `replay.cells` in a study folder's config."
        )
    rows = trace if isinstance(trace, pd.DataFrame) else cell.trace
    if isinstance(source, LogSource) and (not cell.states_requests() or cell.trace == source.log):
        rows, log_loads = source.log, source.loads
    elif isinstance(source, PrometheusSource) and not cell.states_requests():
        rows = rebuilt_traffic(source, bool(cell.autoscale))
    prepared = prepare_trace(rows, cell, log_loads, keep_positions=True, log_model=source.model)
    demand, drafter = Demand.of(prepared, cell, rows), stated_drafter(cell.speculation)
    scenario = Scenario.of(open_timings(source), cell, demand, cell.objectives, drafter)
    has_own_rows = len(scenario.offered.load) == len(prepared) and not scenario.offered.note
    return Replay(evaluate(scenario), prepared.index if has_own_rows else None, source.taken_card())
