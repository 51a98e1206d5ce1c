"""Replaying a fleet, on a sample of the traffic or on all of it."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.architecture.link import Link
from inferlab.architecture.parallelism import Parallelism
from inferlab.scenario.attainment import are_met, meets
from inferlab.scenario.basis import Basis, basis_of
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.objectives import METRICS, Objectives
from inferlab.scenario.settings import Deployment
from inferlab.scenario.traffic import stand_in
from inferlab.search.simulate import simulate
from inferlab.search.steady import rate_if_overloaded
from inferlab.timings.slower import Slower
from inferlab.timings.source import Timings

QUICK_REQUESTS, CLOSER_REQUESTS, IDLE_REQUESTS = 1500, 4500, 200
# Misses come in bursts, so a sample errs by several times as much as independent requests would.
SAMPLE_ERRORS, LEAST_MISSED_SHARE = 8, 0.01
CONTEXT_STEP = 1024


class Fleet(NamedTuple):
    parallelism: Parallelism
    replicas: int
    max_num_seqs: int
    max_num_batched_tokens: int

    def gpus(self) -> int:
        return self.replicas * self.parallelism.gpus()


class Stress(NamedTuple):
    """How much worse than estimated things are."""

    rate: float = 1
    step_time: float = 1


AS_ESTIMATED = Stress()


@dataclass(frozen=True)
class Trial:
    fleet: Fleet
    stress: Stress
    is_whole_trace: bool
    requests: int
    attainment_pct: float
    sustained: bool
    """It meets the objectives and, on the whole trace, is not overloaded."""
    ttft_met_pct: float
    tpot_met_pct: float
    rejected_pct: float
    preempted_pct: float
    most_running: int
    """On one replica. Any sequence cap above it gives the same replay."""
    beyond_range_pct: float
    output_tokens: float
    """The mean over all requests, of which a rejected one has none."""
    percentiles_s: dict[str, float]
    """By their columns' names."""


def _most_running(served: pd.DataFrame) -> int:
    most = 0
    for _, own in served.groupby("replica"):
        starts_s, ends_s = (np.sort(own["arrival_s"] + own[name]) for name in ("queued_s", "e2e_s"))
        most = max(most, int((np.arange(1, len(own) + 1) - np.searchsorted(ends_s, starts_s)).max()))
    return most


class Bench:
    """One GPU's fleets under one traffic. No replay is made twice."""

    def __init__(
        self,
        timings: Timings,
        link: Link | None,
        trace: pd.DataFrame,
        objectives: Objectives,
        drafter: Drafter | None = None,
    ) -> None:
        self.timings, self.trace, self.objectives, self.drafter = timings, trace, objectives, drafter
        self._link = link
        longest = int((trace["prompt_tokens"] + trace["output_tokens"]).max())
        enough = max(1, -(-longest // CONTEXT_STEP)) * CONTEXT_STEP
        self.max_model_len = min(enough, (timings.shape and timings.shape.max_context) or enough)
        self.pricer = cache(lambda parallelism: timings.pricer(parallelism, link))
        self.trials: dict[tuple[Fleet, Stress, int], Trial] = {}

    def basis(self, fleet: Fleet) -> Basis:
        deployment = Deployment(
            tensor_parallel=fleet.parallelism.tensor,
            data_parallel=fleet.parallelism.data,
            expert_parallel=fleet.parallelism.expert,
            replicas=fleet.replicas,
            max_num_seqs=fleet.max_num_seqs,
            max_num_batched_tokens=fleet.max_num_batched_tokens,
            max_model_len=self.max_model_len,
            link=self._link,
            speculation=self.drafter.settings if self.drafter else None,
        )
        return basis_of(self.timings, deployment, self.pricer(fleet.parallelism), self.drafter)

    def sampled(self, fleet: Fleet, stress: Stress = AS_ESTIMATED, requests: int = QUICK_REQUESTS) -> Trial:
        """Requests are dealt in turn, so a few replicas get the same as they would in the whole fleet."""
        if len(self.trace) < 2 * requests:
            return self.whole(fleet, stress)
        if (key := (fleet, stress, requests)) not in self.trials:
            replicas = max(1, round(requests * fleet.replicas / len(self.trace)))
            dealt = self.trace[np.arange(len(self.trace)) % fleet.replicas < replicas].reset_index(drop=True)
            sample = stand_in(dealt, requests) if len(dealt) > requests else dealt
            self.trials[key] = self._replay(fleet, stress, sample, replicas)
        return self.trials[key]

    def whole(self, fleet: Fleet, stress: Stress = AS_ESTIMATED) -> Trial:
        if (key := (fleet, stress, len(self.trace))) not in self.trials:
            self.trials[key] = self._replay(fleet, stress, self.trace, fleet.replicas)
        return self.trials[key]

    def is_clear(self, trial: Trial) -> bool:
        """Whether the whole trace would give the same verdict."""
        target = self.objectives.attainment_pct
        missed = max(1 - target / 100, LEAST_MISSED_SHARE)
        unseen = 1 - trial.requests / len(self.trace)
        error_pct = 100 * math.sqrt(missed * (1 - missed) * max(unseen, 0) / trial.requests)
        return trial.is_whole_trace or abs(trial.attainment_pct - target) > SAMPLE_ERRORS * error_pct

    def closer(self, fleet: Fleet, stress: Stress = AS_ESTIMATED) -> Trial:
        """On a larger sample, unless the quick one leaves no doubt."""
        quick = self.sampled(fleet, stress)
        return quick if self.is_clear(quick) else self.sampled(fleet, stress, CLOSER_REQUESTS)

    def settled(self, fleet: Fleet, stress: Stress = AS_ESTIMATED) -> Trial:
        """Only the whole trace can pass a fleet, but a sample can fail it."""
        if not self.sampled(fleet, stress).sustained:
            closer = self.closer(fleet, stress)
            if not closer.sustained and self.is_clear(closer):
                return closer
        return self.whole(fleet, stress)

    def idle(self, fleet: Fleet) -> Trial:
        """Each request alone on a replica, which no number of replicas improves on."""
        has_prefixes = self.trace["prefix_hashes"].notna().any()  # whose hits a sample would lose
        stride = 1 if has_prefixes else max(1, len(self.trace) // IDLE_REQUESTS)
        return self._replay(
            fleet, AS_ESTIMATED, self.trace.iloc[::stride].reset_index(drop=True), 1, concurrency=1
        )

    def _replay(
        self, fleet: Fleet, stress: Stress, trace: pd.DataFrame, replicas: int, concurrency: int | None = None
    ) -> Trial:
        basis = self.basis(fleet)
        is_whole = trace is self.trace
        objectives = self.objectives
        server = replace(basis.server(), replicas=replicas)
        pricer = basis.pricer if stress.step_time == 1 else Slower(basis.pricer, stress.step_time)
        trace = trace.assign(arrival_s=trace["arrival_s"] / stress.rate)
        outcome = simulate(trace, server, pricer, concurrency)
        requests = outcome.requests
        met, served = meets(requests, objectives), requests["rejected"].isna()
        sustained = are_met(requests, objectives)
        if sustained and is_whole:
            sustained = rate_if_overloaded(trace, requests, server, pricer) is None

        def met_pct(metric: str) -> float:
            return float(100 * (1 - (requests[metric] > (getattr(objectives, metric) or np.inf)).mean()))

        shares = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "needed": objectives.attainment_pct / 100}
        return Trial(
            fleet=fleet,
            stress=stress,
            is_whole_trace=is_whole,
            requests=len(requests),
            attainment_pct=100 * met.mean(),
            sustained=sustained,
            ttft_met_pct=met_pct("ttft_s"),
            tpot_met_pct=met_pct("tpot_s"),
            rejected_pct=100 * (1 - served.mean()),
            preempted_pct=100 * (requests["preemptions"] > 0).mean(),
            most_running=_most_running(requests[served]),
            beyond_range_pct=outcome.beyond_range_pct(),
            output_tokens=(requests["output_tokens"] * served).mean(),
            percentiles_s={
                f"{name}_{metric}": value
                for metric in METRICS
                for name, value in zip(shares, requests[metric].quantile(list(shares.values())), strict=True)
            },
        )
