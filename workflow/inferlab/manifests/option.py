"""A row of a plan's options, read as the pools that it runs."""

import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pandas as pd

from inferlab.architecture.gpus import GPUS
from inferlab.manifests.settings import Kubernetes
from inferlab.records.tables import Row
from inferlab.scenario.autoscale import Autoscale
from inferlab.scenario.pools import Prefill

UNKNOWN_LONGEST_S = 300
LEAST_DRAIN_S = 60


class Pool(NamedTuple):
    name: str
    """Of its Deployment, and its pods' label `app`."""
    role: str | None
    """`prefill` or `decode`, where there are both."""
    command: str | None
    replicas: int
    gpu: str
    replica_gpus: int
    node_gpus: int
    node_selector: dict[str, str]
    offload_gib: float

    def nodes(self) -> int:
        """Of one replica."""
        return math.ceil(self.replica_gpus / self.node_gpus)


@dataclass(frozen=True)
class Option:
    row: Row
    """What is missing is None."""
    timings: dict[str, Any]
    """Its entry of `timings`. Empty for a fitted server."""
    cell: dict[str, Any]
    autoscale: Autoscale | None
    kubernetes: Kubernetes

    @classmethod
    def of(cls, row: Row, kubernetes: Kubernetes) -> Self:
        row = {name: None if _is_missing(value) else value for name, value in row.items()}
        config = json.loads(row["config"])
        (cell,) = config["replay"]["cells"].values()
        timings = config.get("timings", {}).get(cell["timings"], {})
        autoscale = Autoscale.model_validate(cell["autoscale"]) if cell.get("autoscale") else None
        return cls(row, timings, cell, autoscale, kubernetes)

    @property
    def engine(self) -> str:
        return str(self.row["engine"])

    @property
    def routing(self) -> str:
        return str(self.row["routing"])

    def is_fitted(self) -> bool:
        """Its Deployment is then the user's own."""
        return self.row["command"] is None

    def prefill(self) -> Prefill | None:
        return Prefill.model_validate(self.cell["prefill"]) if self.row["prefill_replicas"] else None

    def pools(self) -> list[Pool]:
        """The one that decodes first."""
        row, prefill = self.row, self.prefill()
        offload_gib = row["kv_offload_gib"] or 0
        pool = Pool(
            name=self.kubernetes.name,
            role=None,
            command=row["command"],
            replicas=int(row["replicas"]),
            gpu=self.timings.get("gpu") or row["gpu"],
            replica_gpus=int(row["tensor_parallel"] * row["data_parallel"]),
            node_gpus=int(row["node_gpus"]),
            node_selector=self.kubernetes.node_selector,
            offload_gib=offload_gib,
        )
        if not prefill:
            return [pool]
        first = pool._replace(
            name=f"{pool.name}-prefill",
            role="prefill",
            command=row["prefill_command"],
            replicas=int(row["prefill_replicas"]),
            replica_gpus=int(row["prefill_gpus"] // row["prefill_replicas"]),
        )
        if prefill.gpu and prefill.gpu != pool.gpu:
            first = first._replace(gpu=prefill.gpu, node_gpus=GPUS[prefill.gpu].node_gpus, node_selector={})
        if own_nodes := self.kubernetes.prefill_node_selector:
            first = first._replace(node_selector=own_nodes)
        return [pool._replace(role="decode", offload_gib=0), first]

    def spans_nodes(self) -> bool:
        return any(pool.nodes() > 1 for pool in self.pools())

    def has_known_metrics(self) -> bool:
        """Whether a Deployment's pods serve the metrics of vLLM or SGLang, as a fitted server's are taken to."""
        is_deployment = self.routing != "dynamo_kv" and not self.spans_nodes()
        return is_deployment and self.engine in ("vllm", "sglang", "server")

    def scales_itself(self) -> bool:
        return self.autoscale is not None and self.has_known_metrics()

    def timing(self) -> Autoscale:
        """The cold start and the scrape interval, also of a fixed fleet."""
        stated = {"cold_start_s": seconds} if (seconds := self.row["cold_start_s"]) else {}
        return self.autoscale or Autoscale.model_validate(stated)

    def drain_s(self) -> int:
        """How long a pod that leaves may take to finish its requests. Real ones can outlast the replay's longest."""
        return max(LEAST_DRAIN_S, math.ceil(2 * (self.row["longest_e2e_s"] or UNKNOWN_LONGEST_S)))


def _is_missing(value: object) -> bool:
    return value is pd.NA or (isinstance(value, float) and math.isnan(value))
