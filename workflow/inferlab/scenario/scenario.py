"""One question about a deployment: its timings, traffic and objectives, with every default resolved."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

from inferlab.architecture.gpus import GPUS
from inferlab.architecture.link import Link
from inferlab.architecture.memory import GIB, Precisions
from inferlab.architecture.parallelism import Parallelism
from inferlab.errors import InputError
from inferlab.records.tables import Row
from inferlab.scenario.autoscale import Autoscale
from inferlab.scenario.demand import Demand, Offered
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.kv_cache import KvCache, kv_cache_of, limits_of, ranks_of
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.server import (
    async_scheduling_of,
    kv_link_of,
    rank_of,
    server_of,
    transfer_of,
    unevenness_of,
)
from inferlab.scenario.start import engine_of, start_of
from inferlab.scenario.whole_demand import WholeDemand
from inferlab.serving.engine import Engine
from inferlab.serving.overheads import Stepping
from inferlab.serving.server import PrefillPool, SimulatedServer, after_the_worst_loss
from inferlab.serving.start import Start
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.pricer import StepPricer, Verdict
from inferlab.timings.slower import Slower
from inferlab.timings.source import Timings

SPECULATES_ALREADY = (
    "The latency model {} was fitted to a server that speculates, so it already includes the speed-up, and "
    "`speculation` would count it twice. Leave that out, or fit the server with speculation switched off."
)
PREFILL_SEED = 1_000_003  # so that the pools' routers draw apart
NO_OTHER_GPU = "The latency model {} is for one kind of GPU. For prefill.gpu, use one from the catalog."


@dataclass(frozen=True)
class _Same:
    """Timings hold tables, so a cache knows them by identity."""

    timings: Timings

    def __hash__(self) -> int:
        return id(self.timings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.timings is self.timings


@lru_cache(maxsize=64)
def _run_by(same: _Same, engine: Engine, stepping: Stepping) -> _Same:
    return _Same(same.timings.run_by(engine, stepping))


@lru_cache(maxsize=16)
def _on(same: _Same, gpu: str) -> _Same:
    if not (other := same.timings.on(GPUS[gpu])):
        raise InputError(NO_OTHER_GPU.format(same.timings.name))
    return _Same(other)


@lru_cache(maxsize=256)
def _priced(
    same: _Same, precisions: Precisions, parallelism: Parallelism, link: Link | None
) -> tuple[Timings, StepPricer]:
    timings = same.timings
    if timings.sizing:
        timings = timings.with_sizing(precisions.applied_to(timings.sizing))
    return timings, timings.pricer(parallelism, link)


def _missed_objective(verdict: Verdict, objectives: Objectives | None) -> str | None:
    if not verdict.held_out or not objectives:
        return None
    missed = (verdict.held_out.missed_goal(goal.limits_s, goal.share_pct) for goal in objectives.goals())
    return next(filter(None, missed), None)


@dataclass(frozen=True)
class Scenario:
    timings: Timings
    deployment: Deployment
    """As it was stated."""
    engine: Engine
    server: SimulatedServer
    pricer: StepPricer
    cache: KvCache
    start: Start | None
    drafter: Drafter | None
    demand: Demand
    offered: Offered
    concurrency: int | None
    objectives: Objectives
    prefill: "Scenario | None" = None
    """Its prefill pool, as if that stood alone."""
    unvalidated: str | None = None
    """How its timings miss their own held-out requests under the objectives that were stated."""
    fullest_batch: float = 0
    """The mean requests in flight on a replica that only just meets the objectives, where that was worked out."""

    @classmethod
    def of(
        cls,
        timings: Timings,
        deployment: Deployment,
        demand: Demand,
        objectives: Objectives | None = None,
        drafter: Drafter | None = None,
    ) -> Self:
        """A speculation that names a draft model, a server or the study needs its `drafter`."""
        deployment = deployment.like(timings.host.fleet).at_its_largest()
        demand = WholeDemand.like(demand) if deployment.autoscale else demand
        parallelism, engine = deployment.parallelism(), engine_of(deployment, timings)
        precisions = Precisions(weights=deployment.weights, kv_cache=deployment.kv_cache)
        graph_tokens = engine.graph_tokens(
            timings.gpu,
            deployment.tensor_parallel * ranks_of(deployment, timings),
            limits_of(deployment, timings, engine).max_num_seqs,
            deployment.speculation.k if deployment.speculation else 0,
        )
        stepping, prefill = Stepping(async_scheduling_of(deployment, engine), graph_tokens), None
        if deployment.prefill and (pool := deployment.prefill_pool()):
            own = _on(_Same(timings), gpu).timings if (gpu := deployment.prefill.gpu) else timings
            prefill = cls.of(own, pool, demand, objectives, drafter)
        timings, pricer = _priced(
            _run_by(_Same(timings), engine, stepping), precisions, parallelism, deployment.link
        )
        if deployment.speculation and not drafter:
            drafter = Drafter.of(deployment.speculation)
        if drafter:
            if timings.speculates:
                raise InputError(SPECULATES_ALREADY.format(timings.name))
            pricer = drafter.pricer(pricer, timings, parallelism, deployment.link)
        cache = kv_cache_of(deployment, timings, engine, drafter)
        start = start_of(deployment, timings, engine, cache, drafter)
        offered = demand.stated()
        longest_answer = int(offered.load.output_tokens.max())
        scenario = cls(
            timings=timings,
            deployment=deployment,
            engine=engine,
            server=server_of(deployment, timings, engine, cache, drafter, start, longest_answer),
            pricer=pricer,
            cache=cache,
            start=start,
            drafter=drafter,
            demand=demand,
            offered=offered,
            concurrency=demand.traffic.concurrency,
            objectives=objectives or Objectives(),
            unvalidated=_missed_objective(pricer.verdict, objectives),
        )
        return scenario.with_server(uneven=unevenness_of(deployment, timings))._behind(prefill)

    def _behind(self, prefill: "Scenario | None") -> Self:
        if not prefill:
            return self
        ends = (rank_of(each.deployment, each.timings) for each in (prefill, self))
        transfer = transfer_of(kv_link_of(self.deployment, prefill.timings, self.timings), *ends)
        server = replace(
            prefill.server, is_prefill_pool=True, max_tokens=1, seed=self.server.seed + PREFILL_SEED
        )
        pool = PrefillPool(server, prefill.pricer.timer, transfer)
        return replace(self, prefill=prefill, server=replace(self.server, prefill=pool))

    def pools(self) -> "list[Scenario]":
        """The one that decodes first."""
        return [self, self.prefill] if self.prefill else [self]

    def catalog_devices(self) -> list[Row]:
        """For a stamp. Its engine and its prefill pool may read other tables than its timings were opened with."""
        return [pool.timings.device() for pool in self.pools() if isinstance(pool.timings, CatalogTimings)]

    def keys(self, role: str | None = None) -> dict[str, Any]:
        """As its engine reads them."""
        deployment, shape = self.deployment, self.timings.shape
        keys = deployment.stated() | {"role": role or (self.prefill and "decode")}
        keys |= {
            "has_experts": bool(shape and shape.experts),
            "gpu": self.timings.gpu and self.timings.gpu.name,
        }
        if self.prefill:
            keys.pop("kv_offload", None)
        if self.start:
            keys["cache_gib"] = self.start.cache_bytes * deployment.parallelism().gpus() / GIB
        return keys

    def why_engine_cannot(self, role: str | None = None) -> str | None:
        if reason := self.engine.why_not(self.keys(role)):
            return f"{self.engine.named()} cannot run this: {reason}"
        if (self.prefill or self.deployment.kv_offload) and not self.timings.sizing:
            return "transferring the KV cache needs its size, so add `model` to the entry of `timings`"
        if self.server.host_cache and not self.server.prefix_caching:
            return "kv_offload extends the prefix cache, which is off for this model, so set prefix_caching"
        return None

    def verdict(self) -> Verdict:
        """Of its timings, for its objectives."""
        own = self.pricer.verdict
        return replace(own, passed=False, reason=self.unvalidated) if own.passed and self.unvalidated else own

    def why_not(self) -> str | None:
        """Why nothing can be replayed, and what to do."""
        verdict = self.verdict()
        if verdict.refusal:
            return f"its latency model cannot predict step times: {verdict.refusal}"
        if not verdict.passed and not self.deployment.run_if_gate_fails:
            return f"its latency model failed validation ({verdict.reason}); run_if_gate_fails overrides this"
        if self.prefill and (reason := self.prefill.why_engine_cannot("prefill") or self.prefill.why_not()):
            return f"in its prefill pool, {reason}"
        return self.why_engine_cannot() or self.cache.why_none

    def _resolved(self, timings: Timings, deployment: Deployment, drafter: Drafter | None) -> "Scenario":
        other = Scenario.of(timings, deployment, self.demand, self.objectives, drafter)
        other = other.with_server(uneven=self.server.uneven)
        return replace(other, offered=self.offered, concurrency=self.concurrency)

    def alternatives(self) -> list["Scenario"]:
        """On the other timings that the data cannot tell from its own."""
        return [self._resolved(each, self.deployment, self.drafter) for each in self.timings.alternatives()]

    def with_cache_seen_in_use(self) -> "Scenario":
        """An order must not count on more KV cache than that, where its size is not known."""
        seen = [each.cache.blocks for each in self.alternatives()] if self.cache.blocks is None else []
        if not (blocks := min(filter(None, seen), default=None)):
            return self
        return self._resolved(
            self.timings, self.deployment.model_copy(update={"kv_blocks": blocks}), self.drafter
        )

    def without_speculation(self) -> "Scenario":
        return self._resolved(self.timings, self.deployment.model_copy(update={"speculation": None}), None)

    def with_replicas(self, replicas: int) -> "Scenario":
        """A fixed fleet."""
        fixed = {"autoscale": None} if self.deployment.autoscale else {}
        return self._sized(self.deployment.model_copy(update={"replicas": replicas} | fixed))

    def with_autoscale(self, policy: Autoscale) -> "Scenario":
        return self._sized(self.deployment.model_copy(update={"autoscale": policy}).at_its_largest())

    def on_traffic(self, demand: Demand) -> "Scenario":
        other = Scenario.of(self.timings, self.deployment, demand, self.objectives, self.drafter)
        return replace(other, fullest_batch=self.fullest_batch)

    def _sized(self, deployment: Deployment) -> "Scenario":
        parts = self.timings, self.engine, self.cache, self.drafter, self.start, self.server.max_tokens
        uneven = after_the_worst_loss(self.server.uneven, deployment.replicas)
        server = replace(server_of(deployment, *parts), uneven=uneven)
        return replace(self, deployment=deployment, server=server)._behind(self.prefill)

    def with_prefill_replicas(self, replicas: int) -> "Scenario":
        assert self.prefill
        own = replace(self, deployment=self.deployment.with_prefill(replicas=replicas))
        return own._behind(self.prefill.with_replicas(replicas))

    def resized(self, replicas: int) -> "Scenario":
        """Any prefill pool grows or shrinks in proportion."""
        own = self.with_replicas(replicas)
        if not self.prefill:
            return own
        in_proportion = -(-self.prefill.deployment.replicas * replicas // self.deployment.replicas)
        return own.with_prefill_replicas(min(in_proportion, MAX_REPLICAS))

    def with_server(self, **changes: Any) -> Self:
        """Of the pool that decodes."""
        return replace(self, server=replace(self.server, **changes))

    def with_steps_slower(self, factor: float) -> "Scenario":
        slower = replace(self, pricer=Slower(self.pricer, factor))
        return slower._behind(self.prefill and self.prefill.with_steps_slower(factor))

    def with_pricers_of(self, other: "Scenario") -> "Scenario":
        prefill = self.prefill and other.prefill and self.prefill.with_pricers_of(other.prefill)
        return replace(self, pricer=other.pricer)._behind(prefill)

    def at_rate(self, rate_per_s: float, screened: int | None = None) -> "Scenario":
        return replace(self, offered=self.demand.at_rate(rate_per_s, screened))

    def with_more_traffic(self, factor: float) -> "Scenario":
        if self.concurrency:
            return replace(self, concurrency=round(factor * self.concurrency))
        return self.at_rate(factor * self.offered.rate_per_s)
