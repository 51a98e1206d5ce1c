"""A load through a server, at its own arrival times or from a fixed number of users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from inferlab.records.tables import Row
from inferlab.serving.autoscaler import Autoscaler, Sync
from inferlab.serving.fleet import Fleet
from inferlab.serving.limits import REJECTIONS
from inferlab.serving.load import Load
from inferlab.serving.outcomes import Allowance, Outcomes
from inferlab.serving.pool import Pool
from inferlab.serving.replica import Replica
from inferlab.serving.senders import Senders
from inferlab.serving.server import SimulatedServer
from inferlab.serving.split_fleet import SplitFleet
from inferlab.serving.work import StepTimer
from inferlab.timings.timers import ScaledTimer

SECOND = ("time_s", "running", "waiting", "kv_blocks_used", "steps", "tokens")


@dataclass(frozen=True)
class Outcome:
    load: Load
    every: dict[str, NDArray[Any]]
    """By column, of all the load's requests."""
    pools: list[Pool]
    """The one that decodes first."""
    was_stopped: bool
    """At the miss that an allowance had no room for. The requests that had not ended have no latencies."""
    syncs: Sequence[Sync] = ()
    """Of an autoscaler."""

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
        columns = own | {"rejected": pd.Categorical.from_codes(own["rejected"] - 1, REJECTIONS)}
        for name in {"replica", "prefill_replica"} & own.keys():
            columns[name] = pd.arrays.IntegerArray(own[name], own[name] < 0)
        return pd.DataFrame(columns, copy=False)

    def replicas(self) -> list[Replica]:
        """Those of a prefill pool come last."""
        return [replica for pool in self.pools for replica in pool.replicas]

    def timeline(self) -> list[Row]:
        return [
            {"replica": place} | {name: getattr(second, name) for name in SECOND}
            for place, replica in enumerate(self.replicas())
            for second in replica.timeline
        ]

    def steps(self) -> int:
        return sum(replica.steps for replica in self.replicas())

    def beyond_range_pct(self) -> float:
        return 100 * sum(each.steps_beyond_range for each in self.replicas()) / (self.steps() or math.nan)

    def most_running(self) -> int:
        """On one rank. Any sequence cap from there up gives the same replay, unless this one's was reached."""
        return max(rank.most_running for replica in self.replicas() for rank in replica.ranks)

    def has_lacked_memory(self) -> bool:
        """A request waited for the KV cache."""
        return any(rank.scheduler.has_lacked_memory for replica in self.replicas() for rank in replica.ranks)


def simulate(
    load: Load,
    server: SimulatedServer,
    timer: StepTimer,
    concurrency: int | None = None,
    allowances: Sequence[Allowance] = (),
) -> Outcome:
    """With a `concurrency`, the load gives the requests and their order, and its times are not used."""
    outcomes, is_closed = Outcomes(load, list(allowances)), bool(concurrency)
    uneven = [ScaledTimer(timer, each.slowdown) for each in server.uneven]
    senders, pools = Senders(load, server, is_closed), [Pool(server, timer, outcomes, uneven)]
    if prefill := server.prefill:
        pools.append(Pool(prefill.server, prefill.timer, outcomes))
        fleet: Fleet = SplitFleet(senders, pools[0], outcomes, Senders(load, prefill.server), pools[1])
    else:
        fleet = Fleet(senders, pools[0], outcomes)
    syncs = Autoscaler(server.scaling, fleet).syncs if server.scaling else ()
    fleet.run(concurrency or 0)
    lengths = {"prompt_tokens": load.prompt_tokens, "output_tokens": load.output_tokens}
    columns = {"arrival_s": load.arrival_s} | lengths | outcomes.columns | {"rejected": senders.rejections}
    return Outcome(load, columns, pools, outcomes.has_failed, syncs)
