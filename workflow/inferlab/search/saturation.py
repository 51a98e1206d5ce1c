"""The rate that a fleet keeps up with for ever: what it completes with queues that never empty."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inferlab.search.simulate import simulate
from inferlab.serving.arrays import Floats, Ints
from inferlab.serving.load import Load
from inferlab.serving.routing import ROUTERS
from inferlab.serving.server import SimulatedServer
from inferlab.serving.work import StepTimer

# In full batches. Requests of like length start and end in waves, so a moment is a mean over more than one.
LEAST_WARM_UP, MOST_WARM_UP, WINDOW, LEAST_TIMED = 3, 20, 2, 8
MOST_SEATS, SAMPLED_STRETCHES = 100_000, 50
# A sample would lose prefix hits, so far more requests are replayed where there can be any.
MOST_REQUESTS, MOST_WITH_PREFIXES = 25_000, 500_000
SIGNIFICANT_Z = 4
Columns = Mapping[str, NDArray[Any]]


def served_rows(load: Load, server: SimulatedServer) -> Ints:
    return np.flatnonzero(
        load.is_counted() & (server.rejections(load.prompt_tokens, load.output_tokens) == 0)
    )


def full_batch(load: Load, server: SimulatedServer) -> int:
    """Of one replica. The KV cache may keep it far below the sequence cap."""
    if not server.kv_blocks:
        return server.seats()
    prompt = 0 if server.prefix_caching and load.prefixes else load.prompt_tokens.mean()  # it may be shared
    held = float(server.cache.tokens(prompt + load.output_tokens.mean() / 2))
    return min(server.seats(), server.ranks * math.ceil(server.kv_blocks * server.block_size / max(held, 1)))


def _sampled(rows: Ints, most: int) -> Ints:
    """Stretches from all through them."""
    return rows[np.arange(len(rows)) * SAMPLED_STRETCHES % len(rows) < most]


def _imbalance(started_s: Floats, replicas: Ints, load: Load, seats: int, fleet_size: int) -> float:
    """The busiest replica's time over the mean, where that is more than chance, as with a trace that has a rhythm."""
    if (round_s := started_s[len(replicas)] - started_s[0]) <= 0:  # so few that they start in one step
        return 1
    firsts = np.flatnonzero(np.diff(replicas, prepend=-1))
    busiest = np.diff(started_s[np.append(firsts, len(replicas))]).max()
    ratio, each = busiest * fleet_size / round_s, len(replicas) / fleet_size
    spread = max(
        (own**2).mean() / own.mean() ** 2 for own in (1.0 * load.prompt_tokens, 1.0 * load.output_tokens)
    )
    return float(ratio) if ratio > 1 + SIGNIFICANT_Z * math.sqrt(spread / each) + seats / each else 1


def saturation_per_s(
    load: Load, server: SimulatedServer, timer: StepTimer, replayed: Columns | None = None
) -> float:
    """`replayed` has the columns of a replay. NaN if every request is rejected."""
    if server.scaling:  # it saturates at its largest, whose replicas are not those of the replay
        server, replayed = replace(server, scaling=None), None
    if not server.prefill:
        return _of_one_pool(load, server, timer, replayed and replayed["replica"])
    return min(pool_saturations_per_s(load, server, timer, replayed))


def pool_saturations_per_s(
    load: Load, server: SimulatedServer, timer: StepTimer, replayed: Columns | None = None
) -> tuple[float, float]:
    """Of the prefill pool and of the decode pool, each as far as its network ports keep up."""
    assert server.prefill
    prefill, rows = server.prefill, served_rows(load, server)
    if not len(rows):
        return math.nan, math.nan
    is_served = server.rejections(load.prompt_tokens, load.output_tokens) == 0
    prompts = replace(load, output_tokens=is_served.astype(np.int64))
    one_step = replace(prefill.server, is_prefill_pool=False)
    prefilling = _of_one_pool(prompts, one_step, prefill.timer, replayed and replayed["prefill_replica"])
    answers = replace(load, output_tokens=load.output_tokens * is_served)
    unsplit = replace(server, prefill=None, gets_prefills_at_once=True, chunked_prefill=True)
    decoding = _of_one_pool(answers, unsplit, timer, replayed and replayed["replica"])
    moved = replayed["moved_tokens"][rows] if replayed else server.cache.tokens(load.prompt_tokens[rows])
    tokens = max(moved.sum(), 1) / np.count_nonzero(load.is_counted())
    return (
        min(
            prefilling, prefill.server.replicas * prefill.server.ranks / (tokens * prefill.transfer.sending_s)
        ),
        min(decoding, server.replicas * server.ranks / (tokens * prefill.transfer.receiving_s)),
    )


def _of_one_pool(load: Load, server: SimulatedServer, timer: StepTimer, routed: Any) -> float:
    """`routed` is each request's replica in a replay, or None.

    One replica serves what each of them got, one's requests after the other's, so prefix hits are the router's.
    The end of those runs before them and their start after them, and the time is taken from one round's start to
    the next's. So neither the filling of the batch nor its drain counts.
    """
    rows = served_rows(load, server)
    if not len(rows):
        return math.nan
    offered_a_served = np.count_nonzero(load.is_counted()) / len(rows)  # rejected requests take no time
    rows = _sampled(rows, MOST_WITH_PREFIXES if load.prefixes and server.prefix_caching else MOST_REQUESTS)
    replicas = np.zeros(len(rows), np.int64) if routed is None else routed[rows].astype(np.int64)
    order = np.argsort(replicas, kind="stable")
    served = load.take(rows[order], replicas[order])
    seats, outputs = min(full_batch(served, server), MOST_SEATS), served.output_tokens
    # A batch has its usual share of long answers only once the longest has had time to end.
    warm_up = seats * int(np.clip(outputs.max() / outputs.mean(), LEAST_WARM_UP, MOST_WARM_UP))
    window, count = WINDOW * seats, math.ceil(LEAST_TIMED * seats / len(served)) * len(served)
    one = replace(server, replicas=1, scaling=None, uneven=(), routing="round_robin", keeps_timeline=False)
    started_s = simulate(served.cycled(-warm_up, count + window), one, timer).every["queued_s"][warm_up:]
    rate = server.replicas * offered_a_served * count / (started_s[count:].mean() - started_s[:window].mean())
    slowdowns, weights = np.transpose(server.each_replica())
    if ROUTERS[server.routing].sees_load:
        return float(rate * np.mean(1 / slowdowns))
    busiest = (slowdowns * (weights / weights.mean() if server.routing == "random" else 1)).max()
    if routed is not None and server.replicas > 1:
        busiest = max(busiest, _imbalance(started_s, replicas[order], served, seats, server.replicas))
    return float(rate / busiest)
