"""Mean latencies of one replica under a fixed number of users, as serving benchmarks measure them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, ValidationError

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GpuFigures
from inferlab.architecture.link import Link
from inferlab.architecture.sizing import CHECKPOINT
from inferlab.errors import InputError
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.description import columns_of, doubts_of
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.sources import stated_drafter
from inferlab.scenario.traffic import REQUESTS_A_USER, Tokens, Traffic
from inferlab.search.evaluate import evaluate
from inferlab.serving.load import Load
from inferlab.settings import Count, Natural, Settings, describe_mistakes
from inferlab.step import Chunk, Step
from inferlab.timings.catalog.errors import ENGINE_RATIOS
from inferlab.timings.catalog.timings import CatalogTimings

Range = Annotated[
    tuple[Tokens, Tokens],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value)),
]


class Users(Settings):
    concurrency: Annotated[Count, Field(le=100_000)]
    requests: Annotated[Count, Field(le=1_000_000)] | None = None
    prompt_tokens: Range
    output_tokens: Range
    seed: Natural = 0

    def demand(self) -> Demand:
        rng, count = np.random.default_rng(self.seed), self.requests or REQUESTS_A_USER * self.concurrency
        ranges = {"prompt_tokens": self.prompt_tokens, "output_tokens": self.output_tokens}
        lengths = {name: rng.integers(min(ends), max(ends) + 1, count) for name, ends in ranges.items()}
        load = Load(np.zeros(count), lengths["prompt_tokens"], lengths["output_tokens"])
        return Demand(load, Traffic(concurrency=self.concurrency), "the users' requests")


@dataclass(frozen=True)
class LatencyEstimate:
    """Means over the requests, each with a 90% interval for what a real server would measure."""

    ttft_s: float
    ttft_low_s: float
    ttft_high_s: float
    tpot_s: float
    tpot_low_s: float
    tpot_high_s: float
    output_tokens_per_s: float
    notes: tuple[str, ...]
    """What was estimated, and whatever else weakens the answer."""


def replay_users(timings: CatalogTimings, deployment: Deployment, users: Users) -> LatencyEstimate:
    scenario = Scenario.of(
        timings, deployment, users.demand(), drafter=stated_drafter(deployment.speculation)
    )
    if reason := scenario.why_not():
        raise InputError(f"The model does not fit on {timings.gpu.name}: {reason}.")
    evaluation, server, pricer = evaluate(scenario), scenario.server, scenario.pricer
    requests, sizing = evaluation.requests, deployment.applied_to(timings.sizing)
    if len(rejected := requests["rejected"].dropna()):
        raise InputError(
            f"{len(rejected)} of the requests would be rejected, the first because {rejected.iloc[0]}."
        )
    notes = [*doubts_of(scenario), *pricer.verdict.estimated]
    if sizing.origin != CHECKPOINT or sizing.has_other_parts:
        notes.append(sizing.describe_precision())
    if columns_of(scenario)["past_model_context"]:
        notes.append("some requests are longer than the model's context, and a server would reject them")

    prompt, output = round(requests["prompt_tokens"].mean()), round(requests["output_tokens"].mean())
    batch = min(-(-users.concurrency // (server.replicas * server.ranks)), server.max_num_seqs)
    prefill = pricer.price(Step(prefills=[Chunk(min(prompt, server.max_num_batched_tokens), 0)]))
    decode = pricer.price(Step(decodes=[prompt + output // 2] * batch))
    tpot_ratio = decode.high_ms / decode.ms
    ratios = ENGINE_RATIOS[scenario.engine.kernels]
    ttft_ratio = ratios.ttft * prefill.high_ms / prefill.ms / ratios.tpot
    ttft_s, tpot_s = float(requests["ttft_s"].mean()), float(requests["tpot_s"].mean())
    return LatencyEstimate(
        ttft_s=ttft_s,
        ttft_low_s=ttft_s / ttft_ratio,
        ttft_high_s=ttft_s * ttft_ratio,
        tpot_s=tpot_s,
        tpot_low_s=tpot_s / tpot_ratio,
        tpot_high_s=tpot_s * tpot_ratio,
        output_tokens_per_s=float(requests["output_tokens"].sum() / evaluation.end_s()),
        notes=tuple(notes),
    )


def estimate(
    model: str | Path,
    gpu: str,
    *,
    prompt_tokens: int | tuple[int, int],
    output_tokens: int | tuple[int, int],
    concurrency: int = 1,
    requests: int | None = None,
    tensor_parallel: int = 1,
    data_parallel: int = 1,
    expert_parallel: int = 1,
    weights: str | None = None,
    kv_cache: str | None = None,
    max_num_seqs: int | None = None,
    max_num_batched_tokens: int | None = None,
    link: Link | dict[str, float] | None = None,
    seed: int = 0,
    **others: Any,
) -> LatencyEstimate:
    """All users start at once, and each sends a request when their last has ended: ten each by default.

    Lengths are uniform in their ranges. Precisions are by default the checkpoint's. `others` are any further keys of a
    cell's deployment, and `device_memory_gib` and the peaks of a GPU that is not listed.
    """
    figures = {name: others.pop(name) for name in GpuFigures.model_fields if name in others}
    try:
        described = GpuFigures(**figures)
        device = described.priced_gpu(gpu)
        lengths = {"prompt_tokens": prompt_tokens, "output_tokens": output_tokens}
        users = Users.model_validate(
            lengths | {"concurrency": concurrency, "requests": requests, "seed": seed}
        )
        stated = {
            "tensor_parallel": tensor_parallel,
            "data_parallel": data_parallel,
            "expert_parallel": expert_parallel,
            "weights": weights,
            "kv_cache": kv_cache,
            "max_num_seqs": max_num_seqs,
            "max_num_batched_tokens": max_num_batched_tokens,
            "link": link,
            "seed": seed,
        }
        deployment = Deployment.model_validate(stated | others)
    except ValidationError as error:
        raise InputError(f"An argument is not valid:\n{describe_mistakes(error)}") from error
    found = replay_users(CatalogTimings(device.name, *describe_model(model), device), deployment, users)
    return replace(found, notes=tuple(filter(None, (described.card_taken(gpu), *found.notes))))
