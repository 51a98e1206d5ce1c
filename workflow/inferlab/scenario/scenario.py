"""One question about a deployment: its timings, traffic and objectives, with every default resolved."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

from inferlab.architecture.link import Link
from inferlab.architecture.memory import Precisions
from inferlab.architecture.parallelism import Parallelism
from inferlab.errors import InputError
from inferlab.records.tables import Row
from inferlab.scenario.demand import Demand, Offered
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.kv_cache import KvCache, kv_cache_of, limits_of
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.start import engine_of, has_prefix_caching, start_of
from inferlab.scenario.traffic import MAX_TOKENS
from inferlab.serving.cache_layout import CacheLayout
from inferlab.serving.engines import ENGINES, Engine
from inferlab.serving.overheads import Stepping
from inferlab.serving.server import SimulatedServer
from inferlab.serving.start import WOULD_NOT_START, Start
from inferlab.timings.pricer import StepPricer
from inferlab.timings.slower import Slower
from inferlab.timings.source import Timings

SPECULATES_ALREADY = (
    "The timings {} were fitted to a server that speculates, so their steps hold its gain already, and "
    "`speculation` would count it twice. Leave that out, or fit the server with speculation switched off."
)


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


@lru_cache(maxsize=256)
def _priced(
    same: _Same, precisions: Precisions, parallelism: Parallelism, link: Link | None
) -> tuple[Timings, StepPricer]:
    timings = same.timings
    if timings.sizing:
        timings = timings.with_sizing(precisions.applied_to(timings.sizing))
    return timings, timings.pricer(parallelism, link)


def _first(*values: Any) -> Any:
    return next(value for value in values if value is not None)


def _async_scheduling(deployment: Deployment, engine: Engine) -> bool | None:
    drafting = deployment.speculation.drafting() if deployment.speculation else None
    return engine.async_scheduling(deployment.async_scheduling, drafting)


def _server(
    deployment: Deployment,
    timings: Timings,
    engine: Engine,
    cache: KvCache,
    drafter: Drafter | None,
    start: Start | None,
) -> SimulatedServer:
    """What the user stated goes first, then what the timings show of their server, and then the engine's own."""
    host, shape = timings.host, timings.shape
    limits = limits_of(deployment, timings, engine)
    context = (shape and shape.max_context) or MAX_TOKENS
    max_model_len = deployment.max_model_len or limits.max_model_len or context
    layout, block_size = CacheLayout(), deployment.block_size
    if start and cache.memory_gib:
        layout, block_size = start.paging.layout(min(max_model_len, context)), start.paging.block_size
    # Without experts, data-parallel ranks share nothing, and are replicas behind their engine's own balancer.
    ranks = deployment.data_parallel if shape and shape.experts else 1
    is_one_balancer = deployment.replicas == 1 and deployment.data_parallel > ranks
    front_end = deployment.front_end or host.front_end
    return SimulatedServer(
        replicas=deployment.replicas * deployment.data_parallel // ranks,
        ranks=ranks,
        routing="least_loaded" if is_one_balancer and deployment.routing == "random" else deployment.routing,
        seed=deployment.seed,
        policy=engine.policy,
        max_num_seqs=limits.max_num_seqs,
        max_num_batched_tokens=limits.max_num_batched_tokens,
        max_model_len=max_model_len,
        drafting_tokens=engine.drafting_tokens(start.launch) if start else 0,
        block_size=block_size,
        kv_blocks=cache.blocks and max(1, cache.blocks * deployment.block_size // block_size),
        cache=layout,
        prefix_caching=has_prefix_caching(deployment, timings, engine),
        shared_prefix_tokens=_first(deployment.shared_prefix_tokens, limits.shared_prefix_tokens),
        **front_end.model_dump(),
        async_scheduling=_first(_async_scheduling(deployment, engine), host.async_scheduling),
        acceptance=drafter.acceptance if drafter else None,
    )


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
        parallelism, engine = deployment.parallelism(), engine_of(deployment, timings)
        precisions = Precisions(weights=deployment.weights, kv_cache=deployment.kv_cache)
        stepping = Stepping.of(
            _async_scheduling(deployment, engine),
            limits_of(deployment, timings, engine).max_num_seqs,
            deployment.speculation.k if deployment.speculation else 0,
        )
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
        return cls(
            timings=timings,
            deployment=deployment,
            engine=engine,
            server=_server(deployment, timings, engine, cache, drafter, start),
            pricer=pricer,
            cache=cache,
            start=start,
            drafter=drafter,
            demand=demand,
            offered=demand.stated(),
            concurrency=demand.traffic.concurrency,
            objectives=objectives or Objectives(),
        )

    def why_not(self) -> str | None:
        """Why nothing can be replayed, and what to do."""
        verdict = self.pricer.verdict
        if verdict.refusal:
            return f"its timings cannot price a step: {verdict.refusal}"
        if not verdict.passed and not self.deployment.run_if_gate_fails:
            gate = "gate" if verdict.seen else "predictor gate"
            return f"its timings fail the {gate} ({verdict.reason}); run_if_gate_fails overrides this"
        return self.cache.why_none

    def _resolved(self, timings: Timings, deployment: Deployment, drafter: Drafter | None) -> "Scenario":
        other = Scenario.of(timings, deployment, self.demand, self.objectives, drafter)
        return replace(other, offered=self.offered, concurrency=self.concurrency)

    def alternatives(self) -> list["Scenario"]:
        """On the other timings that the data cannot tell from its own."""
        return [self._resolved(each, self.deployment, self.drafter) for each in self.timings.alternatives()]

    def without_speculation(self) -> "Scenario":
        return self._resolved(self.timings, self.deployment.model_copy(update={"speculation": None}), None)

    def with_replicas(self, replicas: int) -> "Scenario":
        deployment = self.deployment.model_copy(update={"replicas": replicas})
        server = _server(deployment, self.timings, self.engine, self.cache, self.drafter, self.start)
        return replace(self, deployment=deployment, server=server)

    def with_server(self, **changes: Any) -> "Scenario":
        return replace(self, server=replace(self.server, **changes))

    def with_steps_slower(self, factor: float) -> "Scenario":
        return replace(self, pricer=Slower(self.pricer, factor))

    def at_rate(self, rate_per_s: float, screened: int | None = None) -> "Scenario":
        return replace(self, offered=self.demand.at_rate(rate_per_s, screened))

    def with_more_traffic(self, factor: float) -> "Scenario":
        if self.concurrency:
            return replace(self, concurrency=round(factor * self.concurrency))
        return self.at_rate(factor * self.offered.rate_per_s)

    def doubts(self) -> list[str]:
        doubts = list(self.pricer.verdict.doubts)
        if self.timings.engine not in (self.engine.name, Engine.name):
            timed = ENGINES[self.timings.engine].title
            doubts.append(
                f"the latency model was timed on {timed}, and the kernels of {self.engine.title} are others"
            )
        if self.start and not self.cache.why_none:
            refusals = self.engine.refusals(self.start)
            doubts += [f"{self.engine.named()} {WOULD_NOT_START} it: {reason}" for reason in refusals]
            doubts += self.engine.reminders(self.start.launch)
        return doubts

    def columns(self) -> Row:
        """What every table of replays says of its scenario."""
        deployment, timings, server, verdict = self.deployment, self.timings, self.server, self.pricer.verdict
        load = self.offered.load
        prompts, outputs = load.prompt_tokens[load.is_counted()], load.output_tokens[load.is_counted()]
        context, lengths = (timings.shape and timings.shape.max_context) or MAX_TOKENS, prompts + outputs
        link = None
        if deployment.tensor_parallel * server.ranks > 1:
            link = timings.link(deployment.parallelism(), deployment.link)
        return {
            **deployment.model_dump(
                include={"tensor_parallel", "data_parallel", "expert_parallel", "replicas"}
            ),
            "max_num_seqs": server.max_num_seqs,
            "max_num_batched_tokens": server.max_num_batched_tokens,
            "timings": timings.name,
            "engine": self.engine.name,
            "routing": deployment.routing,
            "trace_duration_s": self.offered.duration_s,
            "trace_rate_per_s": self.offered.rate_per_s,
            "traffic_note": self.offered.note,
            "mean_prompt_tokens": prompts.mean(),
            "mean_output_tokens": outputs.mean(),
            "gate_passed": verdict.passed,
            "gate_reason": verdict.reason,
            "skipped": self.why_not(),
            "kv_blocks": self.cache.blocks,
            "device_memory_gib": self.cache.memory_gib,
            "precision": timings.sizing.describe_precision()
            if timings.sizing and self.cache.memory_gib
            else None,
            "link_bandwidth_gb_per_s": link and link.bandwidth_gb_per_s,
            "link_latency_us": link and link.latency_us,
            "has_front_end": bool(verdict.seen or server.request_ms or server.prompt_token_us),
            "estimated": "; ".join(verdict.estimated) or None,
            "doubts": "; ".join(self.doubts()) or None,
            "speculation": self.drafter.describe() if self.drafter else None,
            "shared_prefix_tokens": server.shared_prefix_tokens or None,
            "past_model_context": int(((lengths > context) & (lengths <= server.max_model_len)).sum()),
        }
