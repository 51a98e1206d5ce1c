"""A load through a server, at its own arrival times or from a fixed number of users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from inferlab.records.tables import Row
from inferlab.serving.fleet import Fleet
from inferlab.serving.limits import REJECTIONS
from inferlab.serving.load import Load
from inferlab.serving.outcomes import Allowance, Outcomes
from inferlab.serving.pool import Pool
from inferlab.serving.senders import Senders
from inferlab.serving.server import SimulatedServer
from inferlab.serving.work import StepTimer

SECOND = ("time_s", "running", "waiting", "kv_blocks_used", "steps", "tokens")


@dataclass(frozen=True)
class Outcome:
    load: Load
    every: dict[str, NDArray[Any]]
    """By column, of all the load's requests."""
    pool: Pool
    was_stopped: bool
    """At the miss that an allowance had no room for. The requests that had not ended have no latencies."""

    @cached_property
    def counted(self) -> dict[str, NDArray[Any]]:
        """By column, of the requests that count."""
        is_counted = self.load.counted
        own = {name: each if is_counted is None else each[is_counted] for name, each in self.every.items()}
        with np.errstate(invalid="ignore"):  # an answer of one token has none
            own["tpot_s"] = (own["e2e_s"] - own["ttft_s"]) / (own["output_tokens"] - 1)
        return own

    @cached_property
    def requests(self) -> pd.DataFrame:
        own = self.counted
        columns = own | {
            "replica": pd.arrays.IntegerArray(own["replica"], own["replica"] < 0),
            "rejected": pd.Categorical.from_codes(own["rejected"] - 1, REJECTIONS),
        }
        return pd.DataFrame(columns, copy=False)

    def timeline(self) -> list[Row]:
        return [
            {"replica": replica.index} | {name: getattr(second, name) for name in SECOND}
            for replica in self.pool.replicas
            for second in replica.timeline
        ]

    def steps(self) -> int:
        return sum(replica.steps for replica in self.pool.replicas)

    def beyond_range_pct(self) -> float:
        return 100 * sum(each.steps_beyond_range for each in self.pool.replicas) / (self.steps() or math.nan)

    def most_running(self) -> int:
        """On one rank. Any sequence cap from there up gives the same replay, unless this one's was reached."""
        return max(rank.most_running for replica in self.pool.replicas for rank in replica.ranks)

    def would_gain_from_memory(self) -> bool:
        """A request waited for the KV cache, or a larger one might have kept a prefix."""
        ranks = [rank for replica in self.pool.replicas for rank in replica.ranks]
        return bool(self.load.prefixes) or any(rank.scheduler.has_lacked_memory for rank in ranks)


def simulate(
    load: Load,
    server: SimulatedServer,
    timer: StepTimer,
    concurrency: int | None = None,
    allowances: Sequence[Allowance] = (),
) -> Outcome:
    """With a `concurrency`, the load gives the requests and their order, and its times are not used."""
    if load.prefixes:  # only whole blocks are shared
        server = replace(server, prefix_span_tokens=math.lcm(load.prefixes.span_tokens, server.block_size))
    else:
        server = replace(server, prefix_span_tokens=server.block_size)
    senders, outcomes = Senders(load, server), Outcomes(load, list(allowances))
    pool = Pool(server, timer, outcomes)
    Fleet(senders, pool, outcomes).run(concurrency or 0)
    lengths = {"prompt_tokens": load.prompt_tokens, "output_tokens": load.output_tokens}
    columns = {"arrival_s": load.arrival_s} | lengths | outcomes.columns | {"rejected": senders.rejections}
    return Outcome(load, columns, pool, outcomes.has_failed)
