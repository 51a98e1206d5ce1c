from typing import Annotated, Self

from pydantic import Field, model_validator

from inferlab.architecture.gpus import GpuFigures
from inferlab.architecture.link import Link
from inferlab.architecture.memory import Precisions
from inferlab.formats.settings import FileLayout
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.settings import Moment, Ranks, Speculation, Tokens
from inferlab.settings import Count, FilePath, Named, Positive, Sweep, Text

USUAL_GPUS = ("a100_sxm", "l40s", "h100_sxm", "h200_sxm", "b200_sxm")


class Offer(GpuFigures):
    """A GPU that could be used. Its name is one of the catalog's, or any other if it is described here."""

    price_per_gpu_hour: Positive | None = None
    """In any currency. Without prices, the options are ranked by their number of GPUs."""
    link: Link | None = None
    """Overrides the catalog's all-reduces, which belong to the box that NVIDIA timed."""


class Plan(Precisions):
    """Which GPUs, how many and which flags serve a model to some traffic. It needs no GPU."""

    model: Text
    trace: FilePath | None = None
    layout: FileLayout | None = None
    window_s: tuple[Moment, Moment] | None = None
    cap_tokens: Annotated[Tokens, Field(ge=2)] | None = None
    """These four are as in a cell."""
    prompt_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    """In place of a trace: Poisson arrivals, with lengths from half to one and a half times these."""
    rate_per_s: Annotated[Positive, Field(le=100_000)] | None = None
    """By default the trace's own."""
    objectives: Objectives = Field(default_factory=Objectives)
    gpus: Named[Offer] = Field(default={}, max_length=32)
    """By default `a100_sxm`, `l40s`, `h100_sxm`, `h200_sxm` and `b200_sxm`."""
    tensor_parallel: Sweep[Ranks] = [1, 2, 4, 8]
    """For a model with experts, as many GPUs are also tried with expert and with data parallelism."""
    max_num_seqs: Sweep[Count] = [32, 64, 128, 256, 512]
    max_num_batched_tokens: Sweep[Count] = [1024, 2048, 4096, 8192]
    max_gpus: Annotated[Count, Field(le=1024)] = 256
    """Of a fleet."""
    speculation: Speculation | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.trace and (self.prompt_tokens or self.output_tokens):
            raise ValueError("give a trace or typical lengths, not both")
        if not self.trace and not (self.prompt_tokens and self.output_tokens and self.rate_per_s):
            raise ValueError("give a trace, or else prompt_tokens, output_tokens and rate_per_s")
        if min(self.max_num_seqs) > max(self.max_num_batched_tokens):
            raise ValueError("vLLM needs a max_num_batched_tokens that is at least max_num_seqs")
        for name, offer in self.gpus.items():
            offer.priced_gpu(name)
        return self

    def offers(self) -> dict[str, Offer]:
        return self.gpus or {name: Offer() for name in USUAL_GPUS}

    def prices(self) -> dict[str, float | None]:
        return {offer.gpu_named(name).name: offer.price_per_gpu_hour for name, offer in self.offers().items()}

    def without_prices(self) -> "Plan":
        gpus = {
            name: offer.model_copy(update={"price_per_gpu_hour": None}) for name, offer in self.gpus.items()
        }
        return self.model_copy(update={"gpus": gpus})


def example_plan() -> Plan:
    return Plan(
        model="Qwen/Qwen3-32B-FP8",
        prompt_tokens=1000,
        output_tokens=200,
        rate_per_s=15,
        objectives=Objectives(ttft_s=1, tpot_s=0.05),
        gpus={name: Offer() for name in ("h100_sxm", "b200_sxm")},
    )
