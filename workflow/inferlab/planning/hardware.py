"""What a plan chooses between: the catalog's GPUs, or more replicas of a server whose latency model was fitted."""

import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.errors import InputError
from inferlab.planning.candidates import candidates_or_reason, deployments_of
from inferlab.planning.options import Hardware
from inferlab.planning.recipes import Commands, commands_of, replay_config
from inferlab.planning.settings import Offer, Plan
from inferlab.records.tables import Row
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.scenario import Scenario
from inferlab.serving.router_commands import router_command
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.source import Timings

USUAL_NODE_GPUS = 8


class Catalog(NamedTuple):
    shape: ModelShape
    checkpoint: Sizing

    def context(self) -> int | None:
        return self.shape.max_context

    def hardware(
        self, plan: Plan, name: str, demand: Demand, drafter: Drafter | None, only: Sequence[Deployment] = ()
    ) -> Hardware | str:
        """With all the plan's deployments, or `only` some."""
        offer = plan.offers()[name]
        gpu = offer.gpu_named(name)
        gpu = gpu._replace(node_gpus=offer.gpus_per_node or gpu.node_gpus)
        timings = CatalogTimings(gpu.name, self.shape, self.checkpoint, gpu)
        deployments = only or deployments_of(plan, offer, timings)
        if isinstance(
            candidates := candidates_or_reason(deployments, plan.objectives, timings, demand, drafter), str
        ):
            return candidates
        commands = partial(commands_of, str(plan.model), self.checkpoint)
        return Hardware(
            gpu.name, gpu.node_gpus, candidates, commands, partial(replay_config, plan, gpu.name, offer)
        )

    def devices(self, hardware: Hardware) -> list[Row]:
        """For a stamp."""
        # One candidate for each set of tables, since hashing them takes time.
        kinds = {tuple(pool.timings.gpu for pool in each.pools()): each for each in hardware.candidates}
        return [device for each in kinds.values() for device in each.catalog_devices()]


class Fitted(NamedTuple):
    timings: Timings

    def context(self) -> int | None:
        limits, shape = self.timings.host.limits, self.timings.shape
        return (limits and limits.max_model_len) or (shape and shape.max_context) or None

    def hardware(
        self, plan: Plan, name: str, demand: Demand, drafter: Drafter | None, only: Sequence[Deployment] = ()
    ) -> Hardware | str:
        candidates = []
        for deployment in only or plan.deployments():
            if reason := self.timings.why_not(deployment.parallelism()):
                raise InputError(reason)
            own = Scenario.of(self.timings, deployment, demand, plan.objectives, drafter)
            if reason := own.why_not():
                return f"No fleet of {name} can be planned, because {reason}."
            # An order must not count on more KV cache than was seen in use.
            seen = [each.cache.blocks for each in own.alternatives()] if own.cache.blocks is None else []
            if blocks := min(filter(None, seen), default=None):
                deployment = deployment.model_copy(update={"kv_blocks": blocks})
                own = Scenario.of(self.timings, deployment, demand, plan.objectives, drafter)
            candidates.append(own)
        offer: Offer = plan.offers()[name]
        node_gpus = offer.gpus_per_node or USUAL_NODE_GPUS
        return Hardware(name, node_gpus, candidates, _router_only, partial(_cell_config, plan, name))

    def devices(self, hardware: Hardware) -> list[Row]:
        """The stamps of the fit have them."""
        return []


def _router_only(scenario: Scenario) -> Commands:
    return Commands(router_command=router_command(scenario.server, scenario.engine, "MODEL"))


def _cell_config(plan: Plan, name: str, scenario: Scenario) -> str:
    cell = {"timings": plan.timings} | scenario.demand.traffic.model_dump(mode="json", exclude_unset=True)
    cell |= scenario.deployment.stated() | plan.model_dump(include={"objectives"})
    cell = {key: value for key, value in cell.items() if value is not None}
    return json.dumps({"replay": {"cells": {name: cell}}}, ensure_ascii=False)
