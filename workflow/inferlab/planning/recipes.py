"""An option as a command that starts it, and as the config that replays it."""

import json
import shlex
from pathlib import Path

from inferlab.architecture.sizing import Sizing
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.settings import Deployment, Workload
from inferlab.serving.speculation_flags import vllm_flags


def _served_model(plan: Plan, checkpoint: Sizing) -> list[str]:
    """vLLM quantises a 16-bit checkpoint to FP8 as it loads it. Any other change takes another checkpoint."""
    path, own = Path(plan.model), checkpoint.weights_precision()
    model = str(path.parent) if path.name == "config.json" else plan.model
    if model.startswith("-"):  # or vLLM would take it for a flag
        model = f"./{model}"
    if plan.weights in (None, own):
        return [model]
    if (own, plan.weights) == ("bf16", "fp8"):
        return [model, "--quantization", "fp8"]
    return [f"YOUR_{str(plan.weights).upper()}_CHECKPOINT"]


def serve_command(plan: Plan, checkpoint: Sizing, deployment: Deployment) -> str:
    """For one replica, with the flags of vLLM 0.24, whose kernels the catalog timed."""
    words = ["vllm", "serve", *_served_model(plan, checkpoint)]
    words += ["--tensor-parallel-size", str(deployment.tensor_parallel)]
    if deployment.data_parallel > 1:
        words += ["--data-parallel-size", str(deployment.data_parallel)]
    if deployment.expert_parallel > 1:
        words.append("--enable-expert-parallel")
    if plan.applied_to(checkpoint).kv_bits == 8:
        words += ["--kv-cache-dtype", "fp8"]
    elif checkpoint.kv_bits == 8:
        words += ["--kv-cache-dtype", "bfloat16"]
    words += ["--max-num-seqs", str(deployment.max_num_seqs)]
    words += ["--max-num-batched-tokens", str(deployment.max_num_batched_tokens)]
    words += ["--max-model-len", str(deployment.max_model_len)]
    words += ["--gpu-memory-utilization", f"{deployment.memory_utilization:g}"]
    if speculation := deployment.speculation:
        words += vllm_flags(speculation.chosen_method(), speculation.k, speculation.draft)
    return shlex.join(words)


def replay_config(plan: Plan, gpu: str, offer: Offer, workload: Workload, deployment: Deployment) -> str:
    """One line of JSON, which is YAML too."""
    timings = {"gpu": gpu} | plan.model_dump(include={"model", "weights", "kv_cache"}, exclude_none=True)
    timings |= offer.model_dump(exclude={"price_per_gpu_hour", "link"}, exclude_none=True)
    cell = {"timings": gpu}
    for part in (workload, deployment):
        cell |= part.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    cell |= plan.model_dump(include={"objectives"})
    return json.dumps({"timings": {gpu: timings}, "replay": {"cells": {gpu: cell}}}, ensure_ascii=False)
