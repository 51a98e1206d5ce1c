from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from inferlab.architecture.gpus import GpuFigures
from inferlab.architecture.link import Link
from inferlab.manifests.settings import Kubernetes
from inferlab.scenario.autoscale import Autoscale
from inferlab.scenario.deployment import Deployment, Deployments
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.traffic import Traffic
from inferlab.settings import AnyCase, Count, Name, Named, Positive, Real, Text

USUAL_GPUS = ("a100_sxm", "l40s", "h100_sxm", "h200_sxm", "b200_sxm")
MOST_GPUS = 1024  # of a fleet


class Offer(GpuFigures):
    """A GPU that a plan may order. Its name is one from docs/gpus.md, or any other if you give its specifications."""

    price_per_gpu_hour: Positive | None = None
    """The price, in any currency. Without prices, a plan lists its options and recommends none of them."""
    gpus_per_node: Annotated[Count, Field(le=256)] | None = None
    """The GPUs in one node. By default the usual number for that GPU, which is mostly 8."""
    link: Link | None = None
    """The interconnect of a replica's GPUs. By default all-reduces take as long as NVIDIA measured, or are estimated
    from the GPU's usual interconnect where it measured none."""


class Plan(Deployments, Traffic):
    """Which GPUs, how many and which flags serve a model's traffic within its latency objectives (SLOs). It needs no
    GPU. `replicas` is searched unless it is stated, and `max_model_len` is by default the longest context that
    fits."""

    usual_sweeps: ClassVar[dict[str, list[int]]] = {
        "tensor_parallel": [1, 2, 4, 8],
        "max_num_seqs": [32, 64, 128, 256, 512],
        "max_num_batched_tokens": [1024, 2048, 4096, 8192],
    }

    model: Text | None = None
    """The model to serve, of which only config.json is read. Give this or `timings`."""
    timings: Name | None = None
    """In place of `model`: an entry of `timings` with a `server`, a `log` or `prometheus`. The plan then finds how
    many such servers are needed, with the flags that they had. If the entry states its `model` and `gpu`, other
    `gpus`, parallelisms and precisions are extrapolated."""
    objectives: Objectives = Field(default_factory=Objectives)
    gpus: Named[Offer] = Field(default={}, max_length=32)
    """The GPUs to compare, with their prices. By default `a100_sxm`, `l40s`, `h100_sxm`, `h200_sxm` and `b200_sxm`,
    or with `timings` only that server. There, an entry that names no other GPU gives that server's price."""
    max_gpus: Annotated[Count, Field(le=MOST_GPUS)] = 256
    """The largest fleet to consider, in GPUs."""
    confidence_pct: Annotated[Real, Field(ge=50, le=99)] = 90.0
    """The minimum probability that the fleet meets the SLOs, given the latency model's measured error and the
    randomness of the traffic. 50 adds no safety margin."""
    survive: AnyCase[Literal["replica", "node"]] | None = None
    """Order enough to meet the SLOs in the busiest five minutes after losing one replica or one node. By default no
    spare is ordered."""
    whole_nodes: bool = False
    """Order whole nodes, and fill them with replicas."""
    frontier: bool | None = None
    """Also size the fleet with each SLO halved, doubled and removed, which takes up to three times as long. By
    default on in a study, and off in `inferlab plan` and the Python call."""
    compare: bool = True
    """Also estimate what a router, separate prefill and decode pools, and each other engine would save."""
    kubernetes: Kubernetes = Field(default_factory=Kubernetes)

    @model_validator(mode="wrap")
    @classmethod
    def _take_as_typed(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, dict) and isinstance(
            offers := data.get("gpus"), dict
        ):  # a driver's name has spaces
            data = data | {"gpus": {"-".join(str(name).split()): each for name, each in offers.items()}}
        return validate(data)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.model) == bool(self.timings):
            raise ValueError(
                "give a model, or else `timings`: a latency model from a server, a log or Prometheus"
            )
        has_load = self.rate_per_s or self.concurrency or self.daily or not self.prompt_tokens
        if not (self.states_requests() or self.timings) or not has_load:
            raise ValueError("give a trace, or else prompt_tokens, output_tokens and rate_per_s")
        self._check_autoscale()
        if self.states_replicas() and (self.survive or self.whole_nodes):
            raise ValueError("survive and whole_nodes add replicas, so leave replicas out")
        if self.states_replicas() and any(
            each.prefill and each.prefill.is_open() for each in self.deployments()
        ):
            raise ValueError(
                "with replicas, give prefill.replicas too, or leave both out to have them searched"
            )
        if self.timings:
            return self
        names = [offer.priced_gpu(name).name for name, offer in self.gpus.items()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(
                f"{twice[0]} is given twice, under different names: give it once, with one price"
            )
        return self

    def _check_autoscale(self) -> None:
        if not self.autoscalers():
            return
        if self.concurrency or not (
            self.trace or self.daily or (self.timings and not self.states_requests())
        ):
            raise ValueError(
                "autoscale needs traffic that rises and falls: give a trace, or typical lengths with "
                "`daily: {peak_per_s: 30, trough_per_s: 3}` (--daily 3 30)"
            )
        if self.states_replicas():
            raise ValueError("with autoscale, give its min_replicas and max_replicas in place of replicas")
        if self.survive or self.whole_nodes:
            raise ValueError(
                "survive and whole_nodes size a fixed fleet. With autoscale, give min_replicas for a spare at night"
            )

    def deployments(self) -> list[Deployment]:
        """Fixed fleets, which an autoscaler is tuned for afterwards."""
        fixed = (
            each.model_copy(update={"autoscale": None}) if each.autoscale else each
            for each in super().deployments()
        )
        return list({each.model_dump_json(): each for each in fixed}.values())

    def autoscalers(self) -> list[Autoscale]:
        stated = (each.autoscale for each in super().deployments() if each.autoscale)
        return list({each.model_dump_json(): each for each in stated}.values())

    def states_replicas(self) -> bool:
        return "replicas" in self.model_fields_set

    def lasting_traffic(self) -> Traffic:
        stated = self.model_dump(include=set(Traffic.model_fields), exclude_unset=True)
        own_rate = {} if self.is_lasting() or self.concurrency else {"traffic_scale": 1}
        return Traffic.model_validate(stated | own_rate)

    def offers(self) -> dict[str, Offer]:
        return self.gpus or {name: Offer() for name in ([self.timings] if self.timings else USUAL_GPUS)}

    def name_of(self, offer: str) -> str:
        """As the tables have it."""
        return offer if self.timings else self.offers()[offer].gpu_named(offer).name

    def cards_taken(self) -> list[str]:
        """A sentence for each GPU that was named in another way."""
        taken = (offer.card_taken(name) for name, offer in self.gpus.items())
        return [] if self.timings else [*filter(None, taken)]

    def prices(self) -> dict[str, float | None]:
        return {self.name_of(name): offer.price_per_gpu_hour for name, offer in self.offers().items()}

    def without_prices(self) -> dict[str, Any]:
        """What the user stated for the search, and all of the objectives."""
        unpriced: Any = {"gpus": {"__all__": {"price_per_gpu_hour"}}, "kubernetes": True}
        stated = self.model_dump(mode="json", exclude_unset=True, exclude=unpriced)
        return stated | self.model_dump(include={"objectives"})


def example_plan() -> Plan:
    return Plan(
        model="Qwen/Qwen3-32B-FP8",
        prompt_tokens=1000,
        output_tokens=200,
        rate_per_s=15,
        objectives=Objectives(ttft_s=1, tpot_s=0.05),
        gpus={name: Offer() for name in ("h100_sxm", "b200_sxm")},
    )
