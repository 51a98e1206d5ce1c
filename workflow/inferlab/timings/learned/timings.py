"""What was learned from a server's probes or from its log, as a source of timings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import pandas as pd

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.link import Link
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.records.tables import records
from inferlab.serving.engine import Engine
from inferlab.serving.overheads import Stepping
from inferlab.timings.learned.costs import Costs, LearnedPricer, StepsSeen
from inferlab.timings.learned.held_out import HeldOut
from inferlab.timings.learned.hosting import Hosting
from inferlab.timings.pricer import Checked, LoadSeen, Verdict
from inferlab.timings.settings import FleetSeen, Host, ServerLimits


def why_not_one_server(parallelism: Parallelism) -> str | None:
    if parallelism.tensor == 1 and parallelism.expert == 1:
        return None
    return (
        "A latency model that was fitted to requests describes the server as it runs, on however many GPUs. "
        "Leave tensor_parallel and expert_parallel at 1, and vary replicas. If its model and gpu "
        "are stated, a plan can extrapolate to others."
    )


class LearnedTimings(NamedTuple):
    name: str
    costs: Costs
    other_costs: Sequence[Costs]
    others_async: Sequence[bool]
    limits: ServerLimits
    async_scheduling: bool
    seen: StepsSeen
    verdict: Verdict
    seen_kv_tokens: int | None = None
    speculates: bool = False
    fleet: FleetSeen = FleetSeen()
    hosting: Hosting = Hosting()
    checkpoint: Sizing | None = None
    shape: ModelShape | None = None
    sizing: Sizing | None = None
    memory_gib: float | None = None
    gpu: None = None

    @classmethod
    def of(cls, costs: pd.DataFrame, fit: pd.DataFrame, held_out: pd.DataFrame | None = None) -> Self:
        (row,) = records(fit.astype(object).where(fit.notna(), None))
        terms = costs.set_index("term").loc[list(Costs._fields)]
        limits = {name: row[name] and int(row[name]) for name in ServerLimits._fields}
        verdict = Verdict(
            passed=row["passed"],
            reason=row["reason"],
            checked=(Checked("held-out requests", row["passed"], row["typical_error_pct"]),),
            doubts=(row["doubts"],) if row["doubts"] else (),
            seen=LoadSeen(*(row[f"seen_{name}"] for name in LoadSeen._fields)),
            held_out=None if held_out is None else HeldOut(held_out, row["limit_pct"], row["is_paired"]),
        )
        slowdowns, weights = (
            () if row[name] is None else tuple(map(float, row[name])) for name in ("slowdowns", "weights")
        )
        fleet = FleetSeen(row["replicas"] and int(row["replicas"]), row["routing"], slowdowns, weights)
        return cls(
            name=row["timings"],
            costs=Costs(*terms["cost_ms"].tolist()),
            other_costs=[Costs(*map(float, each)) for each in zip(*terms["alternatives_ms"], strict=True)],
            others_async=row["alternatives_async"].tolist(),
            limits=ServerLimits(**limits),
            async_scheduling=row["async_scheduling"],
            seen=StepsSeen(row["seen_sequences"], row["seen_step_tokens"], row["seen_context_tokens"]),
            verdict=verdict,
            seen_kv_tokens=row["seen_kv_tokens"],
            speculates=row["speculates"],
            fleet=fleet,
        )

    def hosted(
        self, hosting: Hosting, shape: ModelShape | None, checkpoint: Sizing | None
    ) -> "LearnedTimings":
        return self._replace(
            shape=shape,
            sizing=checkpoint and hosting.applied_to(checkpoint),
            memory_gib=hosting.memory_gib(),
            hosting=hosting,
            checkpoint=checkpoint,
        )

    @property
    def engine(self) -> str:
        return "server"

    @property
    def host(self) -> Host:
        """To a replay, the GPUs over which the server splits its model are one replica."""
        gpus = self.hosting.tensor_parallel
        return Host(self.costs.front_end(), self.async_scheduling, self.limits, gpus, self.fleet)

    def run_by(self, engine: Engine, stepping: Stepping) -> "LearnedTimings":
        return self

    def on(self, gpu: Gpu) -> None:
        return None

    def with_sizing(self, sizing: Sizing) -> "LearnedTimings":
        return self._replace(sizing=sizing)

    def of_model(self, shape: ModelShape, sizing: Sizing) -> None:
        return None

    def alternatives(self) -> list["LearnedTimings"]:
        verdict = replace(self.verdict, held_out=None)
        alone = self._replace(other_costs=(), others_async=(), seen_kv_tokens=None, verdict=verdict)
        others = [
            alone._replace(costs=costs, async_scheduling=is_async)
            for costs, is_async in zip(self.other_costs, self.others_async, strict=True)
        ]
        if self.seen_kv_tokens and not self.limits.kv_tokens:
            others.append(alone._replace(limits=self.limits._replace(kv_tokens=self.seen_kv_tokens)))
        return others

    def why_not(self, parallelism: Parallelism) -> str | None:
        return why_not_one_server(parallelism)

    def link(self, parallelism: Parallelism, stated: Link | None) -> Link | None:
        return None

    def pricer(self, parallelism: Parallelism, link: Link | None = None) -> LearnedPricer:
        return LearnedPricer(self.costs, self.other_costs, self.seen, self.verdict)
