from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from inferlab.architecture.gpus import GpuFigures
from inferlab.architecture.link import Link
from inferlab.scenario.deployment import Deployments
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.traffic import Traffic
from inferlab.settings import Count, Named, Positive, Text

USUAL_GPUS = ("a100_sxm", "l40s", "h100_sxm", "h200_sxm", "b200_sxm")


class Offer(GpuFigures):
    """A GPU that could be used. Its name is one of the catalog's, or any other if it is described here."""

    price_per_gpu_hour: Positive | None = None
    """In any currency. Without prices, the options are ranked by their number of GPUs."""
    link: Link | None = None
    """Overrides the catalog's all-reduces, which belong to the box that NVIDIA timed."""


class Plan(Deployments, Traffic):
    """Which GPUs, how many and which flags serve a model to some traffic. It needs no GPU. For a model with experts,
    each `tensor_parallel` is also tried as expert and as data parallelism, unless either is stated. `replicas` is
    searched unless it is stated, and `max_model_len` is by default what the longest request needs."""

    usual_sweeps: ClassVar[dict[str, list[int]]] = {
        "tensor_parallel": [1, 2, 4, 8],
        "max_num_seqs": [32, 64, 128, 256, 512],
        "max_num_batched_tokens": [1024, 2048, 4096, 8192],
    }

    model: Text
    objectives: Objectives = Field(default_factory=Objectives)
    gpus: Named[Offer] = Field(default={}, max_length=32)
    """By default `a100_sxm`, `l40s`, `h100_sxm`, `h200_sxm` and `b200_sxm`."""
    max_gpus: Annotated[Count, Field(le=1024)] = 256
    """Of a fleet."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_load = self.rate_per_s or self.concurrency or not self.prompt_tokens
        if not self.states_requests() or not has_load:
            raise ValueError("give a trace, or else prompt_tokens, output_tokens and rate_per_s")
        for name, offer in self.gpus.items():
            offer.priced_gpu(name)
        return self

    def lasting_traffic(self) -> Traffic:
        stated = self.model_dump(include=set(Traffic.model_fields), exclude_unset=True)
        own_rate = {} if self.is_lasting() or self.concurrency else {"traffic_scale": 1}
        return Traffic.model_validate(stated | own_rate)

    def offers(self) -> dict[str, Offer]:
        return self.gpus or {name: Offer() for name in USUAL_GPUS}

    def prices(self) -> dict[str, float | None]:
        return {offer.gpu_named(name).name: offer.price_per_gpu_hour for name, offer in self.offers().items()}

    def without_prices(self) -> dict[str, Any]:
        """What the user stated, and all of the objectives."""
        unpriced = {"gpus": {"__all__": {"price_per_gpu_hour"}}}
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
