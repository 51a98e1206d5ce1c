"""What a plan chooses between: the catalog's GPUs, or more replicas of a server whose latency model was fitted."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.errors import InputError
from inferlab.planning.candidates import candidates_or_reason, deployments_of
from inferlab.planning.extrapolation import extrapolation_of, step_time_scale, why_not_carried_over
from inferlab.planning.options import Hardware
from inferlab.planning.recipes import Commands, commands_of, replay_config
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.scenario import Scenario
from inferlab.search.confidence import ready_to_size
from inferlab.serving.router_commands import router_command
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.learned.timings import LearnedTimings
from inferlab.timings.settings import FleetSeen

USUAL_NODE_GPUS = 8


class Catalog(NamedTuple):
    shape: ModelShape
    checkpoint: Sizing
    step_time_scale: float = 1

    def context(self) -> int | None:
        return self.shape.max_context

    def hardware(
        self, plan: Plan, name: str, demand: Demand, drafter: Drafter | None, only: Sequence[Deployment] = ()
    ) -> Hardware | str:
        """With all the plan's deployments, or `only` some."""
        offer = plan.offers()[name]
        gpu = offer.gpu_named(name)
        gpu = gpu._replace(node_gpus=offer.gpus_per_node or gpu.node_gpus)
        timings = CatalogTimings(
            gpu.name, self.shape, self.checkpoint, gpu, step_time_scale=self.step_time_scale
        )
        deployments = only or deployments_of(plan, offer, timings)
        if isinstance(
            candidates := candidates_or_reason(deployments, plan.objectives, timings, demand, drafter), str
        ):
            return candidates
        commands = partial(commands_of, str(plan.model), self.checkpoint)
        return Hardware(
            gpu.name, gpu.node_gpus, candidates, commands, partial(replay_config, plan, gpu.name, offer)
        )


class Fitted(NamedTuple):
    timings: LearnedTimings
    model: str | None = None

    def context(self) -> int | None:
        limits, shape = self.timings.host.limits, self.timings.shape
        return (limits and limits.max_model_len) or (shape and shape.max_context) or None

    def _corrected_catalog(self, plan: Plan, demand: Demand) -> Catalog | str:
        timings = self.timings
        assert timings.shape and timings.checkpoint
        own = Scenario.of(
            timings, Deployment(run_if_gate_fails=plan.run_if_gate_fails), demand, plan.objectives
        )
        scale = step_time_scale(own, timings)
        reason = own.why_not() or why_not_carried_over(scale, timings)
        return reason or Catalog(timings.shape, timings.checkpoint, scale)

    def hardware(
        self, plan: Plan, name: str, demand: Demand, drafter: Drafter | None, only: Sequence[Deployment] = ()
    ) -> Hardware | str:
        if other := extrapolation_of(plan, name, self.timings, self.model):
            if isinstance(catalog := self._corrected_catalog(plan, demand), str):
                return f"No fleet of {name} can be planned, because {catalog}."
            found = catalog.hardware(other.plan, other.gpu, demand, drafter, only)
            return found if isinstance(found, str) else replace(found, name=name)
        # New replicas are typical ones, and are routed as today's.
        timings, candidates = self.timings._replace(fleet=FleetSeen(routing=self.timings.fleet.routing)), []
        for deployment in only or plan.deployments():
            if reason := self.timings.why_not(deployment.parallelism()):
                raise InputError(reason)
            own = Scenario.of(timings, deployment, demand, plan.objectives, drafter)
            if reason := own.why_not():
                return f"No fleet of {name} can be planned, because {reason}."
            candidates.append(ready_to_size(own))
        offer: Offer = plan.offers()[name]
        node_gpus = offer.gpus_per_node or USUAL_NODE_GPUS
        return Hardware(name, node_gpus, candidates, _router_only, partial(_cell_config, plan, name))


def _router_only(scenario: Scenario) -> Commands:
    return Commands(router_command=router_command(scenario.server, scenario.engine, "MODEL"))


def _cell_config(plan: Plan, name: str, scenario: Scenario) -> str:
    cell = {"timings": plan.timings} | scenario.demand.traffic.model_dump(mode="json", exclude_unset=True)
    cell |= scenario.deployment.stated() | plan.model_dump(include={"objectives"})
    cell = {key: value for key, value in cell.items() if value is not None}
    return json.dumps({"replay": {"cells": {name: cell}}}, ensure_ascii=False)
