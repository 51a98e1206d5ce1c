"""What a replay of one deployment rests on: its pricer, its KV blocks, and whether it may run at all."""

from typing import NamedTuple

import pandas as pd

from inferlab.architecture.memory import GIB
from inferlab.architecture.sizing import Sizing
from inferlab.records.tables import Row
from inferlab.scenario.drafter import Drafter, DraftMemory
from inferlab.scenario.settings import Deployment
from inferlab.scenario.tables import CONFIGURATION
from inferlab.scenario.traffic import rate_per_s
from inferlab.serving.server import Server
from inferlab.serving.cache_layout import CacheLayout
from inferlab.timings.pricer import StepPricer
from inferlab.timings.source import Timings


class Basis(NamedTuple):
    timings: Timings
    deployment: Deployment
    pricer: StepPricer
    kv_blocks: int | None
    skipped: str | None
    """Why nothing can be replayed, and what to do."""
    drafter: Drafter | None = None

    def server(self) -> Server:
        deployment, sizing, host = self.deployment, self.timings.sizing, self.timings.host
        # Without experts, data-parallel ranks share nothing.
        ranks = deployment.data_parallel if self.timings.shape and self.timings.shape.experts else 1
        cache = CacheLayout()
        if sizing and not deployment.kv_blocks:
            longest = min(deployment.max_model_len, sizing.max_context or deployment.max_model_len)
            cache = CacheLayout.of(sizing, deployment.tensor_parallel, longest)
        is_async = deployment.async_scheduling
        return Server(
            replicas=deployment.replicas * deployment.data_parallel // ranks,
            ranks=ranks,
            routing=deployment.routing,
            max_num_seqs=deployment.max_num_seqs,
            max_num_batched_tokens=deployment.max_num_batched_tokens,
            max_model_len=deployment.max_model_len,
            block_size=deployment.block_size,
            kv_blocks=self.kv_blocks,
            cache=cache,
            prefix_caching=deployment.prefix_caching,
            shared_prefix_tokens=deployment.shared_prefix_tokens,
            front_end=deployment.front_end or host.front_end,
            async_scheduling=host.async_scheduling if is_async is None else is_async,
            acceptance=self.drafter.acceptance if self.drafter else None,
        )

    def alternatives(self) -> list["Basis"]:
        others = []
        for timings in self.timings.alternatives():
            pricer = timings.pricer(self.deployment.parallelism())
            if self.drafter:
                pricer = self.drafter.pricer(pricer, timings, self.deployment.parallelism())
            others.append(self._replace(timings=timings, pricer=pricer))
        return others

    def without_speculation(self) -> "Basis":
        return basis_of(self.timings, self.deployment.model_copy(update={"speculation": None}))

    def columns(self, trace: pd.DataFrame) -> Row:
        deployment, timings, verdict = self.deployment, self.timings, self.pricer.verdict
        lengths = trace["prompt_tokens"] + trace["output_tokens"]
        context = (timings.shape and timings.shape.max_context) or deployment.max_model_len
        server = self.server()
        link = None
        if deployment.tensor_parallel * server.ranks > 1:
            link = timings.link(deployment.parallelism(), deployment.link)
        is_sized = timings.sizing is not None and not deployment.kv_blocks and self.kv_blocks is not None
        return {name: getattr(deployment, name) for name in CONFIGURATION.names} | {
            "timings": timings.name,
            "trace_duration_s": trace["arrival_s"].max() - trace["arrival_s"].min(),
            "trace_rate_per_s": rate_per_s(trace),
            "mean_prompt_tokens": trace["prompt_tokens"].mean(),
            "mean_output_tokens": trace["output_tokens"].mean(),
            "gate_passed": verdict.passed,
            "gate_reason": verdict.reason,
            "skipped": self.skipped,
            "kv_blocks": self.kv_blocks,
            "device_memory_gib": deployment.memory_gib(timings.gpu) if is_sized else None,
            "precision": timings.sizing.describe_precision() if timings.sizing and is_sized else None,
            "link_bandwidth_gb_per_s": link and link.bandwidth_gb_per_s,
            "link_latency_us": link and link.latency_us,
            "has_front_end": bool(
                verdict.seen or server.front_end.request_ms or server.front_end.prompt_token_us
            ),
            "estimated": "; ".join(verdict.estimated) or None,
            "doubts": "; ".join(verdict.doubts) or None,
            "speculation": self.drafter.describe() if self.drafter else None,
            "shared_prefix_tokens": deployment.shared_prefix_tokens or None,
            "past_model_context": int(lengths.between(context, deployment.max_model_len, "right").sum()),
        }


def _no_room(deployment: Deployment, sizing: Sizing, memory_gib: float) -> str:
    weights_gib = sizing.weight_bytes(deployment.parallelism()) / GIB
    return (
        f"the weights take {weights_gib:.3g} GiB on each GPU, which leaves no room for the KV cache in "
        f"{memory_gib:g} GiB (memory_utilization {deployment.memory_utilization:g}, "
        f"reserved_gib {deployment.reserved_gib:g}); raise tensor_parallel or device_memory_gib, or "
        "quantise the weights"
    )


def _no_room_for_draft(draft_bytes: float, left_bytes: float, memory_gib: float) -> str:
    return (
        f"the drafter does not fit beside its target: it takes {draft_bytes / GIB:.3g} GiB on each GPU, and the "
        f"target leaves {left_bytes / GIB:.3g} of {memory_gib:g} GiB for it and the KV cache; choose a smaller "
        "draft, or raise tensor_parallel or device_memory_gib"
    )


def _cache_blocks(
    deployment: Deployment, sizing: Sizing, memory_gib: float, drafter: Drafter | None
) -> tuple[int, str | None]:
    """With the reason, if there are none."""
    parallelism = deployment.parallelism()
    left_bytes = deployment.cache_bytes(sizing, parallelism, memory_gib)
    token_bytes = sizing.token_bytes(parallelism.tensor)
    if left_bytes < deployment.block_size * token_bytes:
        return 0, _no_room(deployment, sizing, memory_gib)
    draft = drafter.memory(sizing, parallelism) if drafter else DraftMemory(0, 0)
    blocks = int(
        (left_bytes - draft.weight_bytes) // (deployment.block_size * (token_bytes + draft.token_bytes))
    )
    if blocks < 1:
        return 0, _no_room_for_draft(draft.weight_bytes, left_bytes, memory_gib)
    return blocks, None


def basis_of(
    timings: Timings, deployment: Deployment, pricer: StepPricer | None = None, drafter: Drafter | None = None
) -> Basis:
    """`pricer` is one that was already made for the same timings, parallelism and link.

    A speculation that names a draft model, a server or the study needs its `drafter`.
    """
    if timings.host.limits:
        deployment = deployment.inheriting(timings.host.limits)
    parallelism = deployment.parallelism()
    if timings.sizing:
        timings = timings.with_sizing(deployment.applied_to(timings.sizing))
    pricer = pricer or timings.pricer(parallelism, deployment.link)
    if deployment.speculation and not drafter:
        drafter = Drafter.of(deployment.speculation)
    if drafter:
        pricer = drafter.pricer(pricer, timings, parallelism, deployment.link)
    sizing, memory_gib = timings.sizing, deployment.memory_gib(timings.gpu)
    kv_blocks = deployment.kv_blocks
    skipped = None
    if sizing and memory_gib and not kv_blocks:
        kv_blocks, skipped = _cache_blocks(deployment, sizing, memory_gib, drafter)
    verdict = pricer.verdict
    if verdict.refusal:
        skipped = f"its timings cannot price a step: {verdict.refusal}"
    elif not verdict.passed and not deployment.run_if_gate_fails:
        gate = "gate" if verdict.seen else "predictor gate"
        skipped = f"its timings fail the {gate} ({verdict.reason}); run_if_gate_fails overrides this"
    return Basis(timings, deployment, pricer, kv_blocks, skipped, drafter)
