"""Mean latencies of one replica under a fixed number of users, as serving benchmarks measure them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, ValidationError

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GpuFigures
from inferlab.architecture.link import Link
from inferlab.architecture.memory import Precisions
from inferlab.architecture.sizing import CHECKPOINT
from inferlab.errors import InputError
from inferlab.formats.traces import TRACE
from inferlab.records.tables import as_frame
from inferlab.scenario.basis import basis_of
from inferlab.scenario.settings import Deployment, Tokens
from inferlab.search.simulate import simulate
from inferlab.settings import Count, Natural, Settings, describe_mistakes
from inferlab.step import Chunk, Step
from inferlab.timings.catalog.overheads import TPOT_RATIO, TTFT_RATIO
from inferlab.timings.catalog.timings import CatalogTimings

REQUESTS_A_USER = 10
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

    def trace(self) -> pd.DataFrame:
        rng, count = np.random.default_rng(self.seed), self.requests or REQUESTS_A_USER * self.concurrency
        ranges = {"prompt_tokens": self.prompt_tokens, "output_tokens": self.output_tokens}
        lengths = {name: rng.integers(min(ends), max(ends) + 1, count) for name, ends in ranges.items()}
        return as_frame(pd.DataFrame(lengths).assign(arrival_s=0.0), TRACE)


@dataclass(frozen=True)
class LatencyEstimate:
    """Means over the requests, each with a 90% interval for what a real vLLM server would measure."""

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
    basis, trace = basis_of(timings, deployment), users.trace()
    if basis.skipped:
        raise InputError(f"The model does not fit on {timings.gpu.name}: {basis.skipped}.")
    outcome = simulate(trace, basis.server(), basis.pricer, users.concurrency)
    requests, verdict = outcome.requests, basis.pricer.verdict
    if len(rejected := requests["rejected"].dropna()):
        raise InputError(
            f"{len(rejected)} of the requests would be rejected, the first because {rejected.iloc[0]}."
        )
    notes = [*verdict.doubts, *verdict.estimated]
    if timings.sizing.origin != CHECKPOINT or timings.sizing.has_other_parts:
        notes.append(timings.sizing.describe_precision())
    if basis.columns(trace)["past_model_context"]:
        notes.append("some requests are longer than the model's context, and a server would reject them")

    prompt, output = round(trace["prompt_tokens"].mean()), round(trace["output_tokens"].mean())
    batch = min(-(-users.concurrency // deployment.data_parallel), deployment.max_num_seqs)
    prefill = basis.pricer.price(Step(prefills=[Chunk(min(prompt, deployment.max_num_batched_tokens), 0)]))
    decode = basis.pricer.price(Step(decodes=[prompt + output // 2] * batch))
    tpot_ratio = decode.high_ms / decode.ms
    ttft_ratio = TTFT_RATIO * prefill.high_ms / prefill.ms / TPOT_RATIO
    ttft_s, tpot_s = float(requests["ttft_s"].mean()), float(requests["tpot_s"].mean())
    return LatencyEstimate(
        ttft_s=ttft_s,
        ttft_low_s=ttft_s / ttft_ratio,
        ttft_high_s=ttft_s * ttft_ratio,
        tpot_s=tpot_s,
        tpot_low_s=tpot_s / tpot_ratio,
        tpot_high_s=tpot_s * tpot_ratio,
        output_tokens_per_s=float(
            trace["output_tokens"].sum() / (requests["arrival_s"] + requests["e2e_s"]).max()
        ),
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
    max_num_seqs: int = 256,
    max_num_batched_tokens: int = 8192,
    link: Link | dict[str, float] | None = None,
    seed: int = 0,
    **figures: Any,
) -> LatencyEstimate:
    """All users start at once, and each sends a request when their last has ended: ten each by default.

    Lengths are uniform in their ranges. Precisions are by default the checkpoint's. `figures` are
    `device_memory_gib` and the peaks of a GPU that is not listed, as an entry of `timings` names them.
    """
    try:
        device = GpuFigures(**figures).priced_gpu(gpu)
        precisions = Precisions.model_validate({"weights": weights, "kv_cache": kv_cache})
        lengths = {"prompt_tokens": prompt_tokens, "output_tokens": output_tokens}
        users = Users.model_validate(
            lengths | {"concurrency": concurrency, "requests": requests, "seed": seed}
        )
        deployment = Deployment(
            tensor_parallel=tensor_parallel,
            data_parallel=data_parallel,
            expert_parallel=expert_parallel,
            max_num_seqs=max_num_seqs,
            max_num_batched_tokens=max_num_batched_tokens,
            link=None if link is None else Link.model_validate(link),
        )
    except ValidationError as error:
        raise InputError(f"An argument is not valid:\n{describe_mistakes(error)}") from error
    shape, sizing = describe_model(model)
    return replay_users(
        CatalogTimings(device.name, shape, precisions.applied_to(sizing), device), deployment, users
    )
