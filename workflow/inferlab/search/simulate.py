"""A trace through a server, at its own arrival times or from a fixed number of users."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.latency import tpot_s
from inferlab.records.tables import Row
from inferlab.serving.fleet import Fleet
from inferlab.serving.lockstep import Lockstep
from inferlab.serving.replica import Replayed, Replica
from inferlab.serving.server import Server
from inferlab.timings.pricer import StepPricer


class Outcome(NamedTuple):
    requests: pd.DataFrame
    replicas: list[Replica | Lockstep]

    def timeline(self) -> list[Row]:
        return [
            {"replica": index} | asdict(second)
            for index, replica in enumerate(self.replicas)
            for second in replica.timeline
        ]

    def steps(self) -> int:
        return sum(replica.steps for replica in self.replicas)

    def beyond_range_pct(self) -> float:
        return 100 * sum(replica.steps_beyond_range for replica in self.replicas) / (self.steps() or math.nan)


def hashed_tokens(trace: pd.DataFrame, server: Server) -> int:
    """How many each of the trace's hashes stands for."""
    own = trace["prefix_span_tokens"].max() if "prefix_span_tokens" in trace else math.nan
    return server.prefix_span_tokens if pd.isna(own) else int(own)


def _prefix(hashes: Iterable[int], whole_hashes: int, each_span: int) -> list[int]:
    # Chained, so that a span matches only after the same text.
    chained = accumulate(map(int, islice(hashes, whole_hashes)), lambda before, own: hash((before, own)))
    return list(chained)[each_span - 1 :: each_span]


def _requests(trace: pd.DataFrame, server: Server, hashed: int) -> list[Replayed]:
    requests = list(map(Replayed, trace["prompt_tokens"].tolist(), trace["output_tokens"].tolist()))
    for request in requests:
        request.reserved_blocks = server.reserved_blocks(request.prompt_tokens, request.max_new_tokens)
    if server.acceptance:
        for request, luck in zip(requests, server.acceptance.dealt(), strict=False):
            request.luck = luck
    if server.prefix_caching:
        for request, hashes in zip(requests, trace["prefix_hashes"].tolist(), strict=True):
            if hashes is not None:
                request.prefix = _prefix(
                    hashes, request.prompt_tokens // hashed, server.prefix_span_tokens // hashed
                )
        stated = trace["cached_tokens"] if "cached_tokens" in trace else pd.Series(math.nan, trace.index)
        hits = stated.fillna(server.shared_prefix_tokens).clip(upper=trace["prompt_tokens"] - 1)
        for place in np.flatnonzero((hits > 0) & trace["prefix_hashes"].isna()):
            requests[place].computed = requests[place].prefix_hit_tokens = int(hits.iat[place])
    return requests


def _open_loop(fleet: Fleet, requests: Sequence[Replayed], arrivals_s: Sequence[float]) -> None:
    """Each request arrives at its time, however many are still in flight."""
    waiting, later_s = iter(requests), iter(arrivals_s[1:])

    def arrive(now_s: float) -> None:
        fleet.send(next(waiting), now_s)
        if (next_s := next(later_s, None)) is not None:
            fleet.events.at(next_s, arrive)

    if requests:
        fleet.events.at(arrivals_s[0], arrive)


def _closed_loop(fleet: Fleet, requests: Iterator[Replayed], users: int) -> None:
    """All users start at once, and each sends the next request as soon as its last has ended."""

    def send_next(now_s: float) -> None:
        if (request := next(requests, None)) is not None:
            fleet.send(request, now_s)

    fleet.on_end = send_next
    for _ in range(users):
        fleet.events.at(0.0, send_next)


def _table(requests: Sequence[Replayed]) -> pd.DataFrame:
    def column(name: str) -> np.ndarray:
        return np.array([getattr(request, name) for request in requests])

    arrival_s = column("arrival_s")
    table = pd.DataFrame(
        {
            "arrival_s": arrival_s,
            "prompt_tokens": column("prompt_tokens"),
            "output_tokens": column("max_new_tokens"),
            "replica": pd.array([request.replica for request in requests], dtype="Int64"),
            "rejected": [request.rejected for request in requests],
            "queued_s": column("scheduled_s") - arrival_s,
            "ttft_s": column("first_token_s") - arrival_s,
            "e2e_s": column("ended_s") - arrival_s,
            "preemptions": column("preemptions"),
            "prefix_hit_tokens": column("prefix_hit_tokens"),
        }
    )
    return table.assign(tpot_s=tpot_s(table))


def simulate(
    trace: pd.DataFrame,
    server: Server,
    pricer: StepPricer,
    concurrency: int | None = None,
    keeps_timeline: bool = False,
    step_by_step: bool = False,
) -> Outcome:
    """With a `concurrency`, the trace gives the requests and their order, and its times are not used."""
    hashed = hashed_tokens(trace, server)
    # Only whole blocks are shared.
    server = replace(server, prefix_span_tokens=math.lcm(hashed, server.block_size))
    fleet = Fleet(server, pricer, keeps_timeline, step_by_step)
    requests = _requests(trace, server, hashed)
    if concurrency:
        _closed_loop(fleet, iter(requests), min(concurrency, len(requests)))
    else:
        _open_loop(fleet, requests, trace["arrival_s"].tolist())
    fleet.run()
    return Outcome(_table(requests), fleet.replicas)
