"""What a replay of one deployment rests on: its pricer, its KV blocks, and whether it may run at all."""

from typing import NamedTuple

import pandas as pd

from inferlab.architecture.sizing import Sizing
from inferlab.predictors.operator_pricer import OperatorPricer
from inferlab.predictors.stored import StoredTimings
from inferlab.records.job import Job
from inferlab.records.tables import Row
from inferlab.simulator.settings import Server
from inferlab.studies.replay.settings import SWEPT, Deployment

GIB = 2**30


class Basis(NamedTuple):
    timings: StoredTimings
    deployment: Deployment
    pricer: OperatorPricer
    kv_blocks: int | None
    skipped: str | None
    """Why nothing can be replayed, and what to do."""

    def server(self) -> Server:
        return self.deployment.server(self.kv_blocks)

    def columns(self, trace: pd.DataFrame) -> Row:
        deployment, verdict = self.deployment, self.pricer.verdict
        lengths = trace["prompt_tokens"] + trace["output_tokens"]
        context = self.timings.shape.max_context or deployment.max_model_len
        link = deployment.link if deployment.tensor_parallel > 1 else None
        return {name: getattr(deployment, name) for name in SWEPT} | {
            "timings": self.timings.name,
            "gate_passed": verdict.passed,
            "gate_reason": verdict.reason,
            "skipped": self.skipped,
            "kv_blocks": self.kv_blocks,
            "device_memory_gib": deployment.device_memory_gib,
            "link_bandwidth_gb_per_s": link and link.bandwidth_gb_per_s,
            "link_latency_us": link and link.latency_us,
            "has_front_end": bool(deployment.front_end.request_ms or deployment.front_end.prompt_token_us),
            "estimated": "; ".join(verdict.estimated) or None,
            "doubts": "; ".join(verdict.doubts) or None,
            "past_model_context": int(lengths.between(context, deployment.max_model_len, "right").sum()),
        }


def _no_room(deployment: Deployment, sizing: Sizing) -> str:
    weights_gib = sizing.weight_bytes(deployment.weight_bits, deployment.tensor_parallel) / GIB
    return (
        f"the weights take {weights_gib:.3g} GiB on each GPU, which leaves no room for the KV cache in "
        f"{deployment.device_memory_gib:g} GiB (memory_utilization {deployment.memory_utilization:g}, "
        f"reserved_gib {deployment.reserved_gib:g}); raise tensor_parallel or device_memory_gib, or lower "
        "weight_bits"
    )


def basis_of(timings: StoredTimings, sizing: Sizing | None, deployment: Deployment) -> Basis:
    """`sizing` is needed where the deployment states its memory."""
    tp, kv_blocks, skipped = deployment.tensor_parallel, deployment.kv_blocks, None
    pricer = timings.pricer(tp, deployment.link)
    if sizing is not None:
        block_bytes = deployment.block_size * sizing.token_bytes(deployment.kv_bits, tp)
        kv_blocks = deployment.how_many_fit(sizing, tp, block_bytes)
    verdict = pricer.verdict
    if verdict.refusal:
        skipped = f"its timings cannot price a step: {verdict.refusal}"
    elif not verdict.passed and not deployment.run_if_gate_fails:
        skipped = f"its timings fail the predictor gate ({verdict.reason}); run_if_gate_fails overrides this"
    elif sizing is not None and kv_blocks == 0:
        skipped = _no_room(deployment, sizing)
    return Basis(timings, deployment, pricer, kv_blocks, skipped)


def inputs_of(job: Job) -> tuple[StoredTimings, Sizing | None]:
    sizing = Sizing.of(job.read("sizing")) if job.input.get("sizing") else None
    return StoredTimings.of(job, job.spec["timings"]), sizing
