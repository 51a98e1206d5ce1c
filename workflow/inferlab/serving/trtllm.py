"""TensorRT-LLM's PyTorch backend, as in 1.3."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import GIB, Budget
from inferlab.architecture.sizing import Sizing
from inferlab.serving import vllm_memory
from inferlab.serving.engine import Engine, Keys
from inferlab.serving.launch import Drafting, Launch
from inferlab.serving.overheads import TRTLLM_OVERHEADS, Overheads, Stepping, overlapped
from inferlab.serving.paging import Paging
from inferlab.serving.pool_order import PULL
from inferlab.serving.trtllm_scheduler import TrtllmScheduler
from inferlab.serving.versions import CATALOG_VLLM
from inferlab.serving.vllm_flags import valued

FREE_SHARE = 0.9  # kv_cache_config.free_gpu_memory_fraction
MOST_GRAPH_BATCH = 512
DECODING_TYPES = {"draft": "DraftTarget", "ngram": "NGram", "eagle3": "Eagle", "mtp": "MTP"}
_FLAGS = {
    "gpus": ("--tp_size", "--tensor-parallel-size"),
    "expert_parallel": ("--ep_size", "--expert-parallel-size"),
    "max_num_seqs": ("--max_batch_size", "--max-batch-size"),
    "max_num_batched_tokens": ("--max_num_tokens", "--max-num-tokens"),
    "max_model_len": ("--max_seq_len", "--max-seq-len"),
}
"""Of `trtllm-serve`, and of Dynamo's worker."""


def _stated(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _speculative_config(drafting: Drafting) -> dict[str, Any]:
    method, k, draft = drafting
    config: dict[str, Any] = {"decoding_type": DECODING_TYPES.get(method, "Eagle")}
    config["num_nextn_predict_layers" if method == "mtp" else "max_draft_len"] = k
    if method not in ("ngram", "mtp"):
        config["speculative_model_dir"] = draft or f"YOUR_{method.upper()}_CHECKPOINT"
    return config


def _options(keys: Keys, drafting: Drafting | None) -> dict[str, Any]:
    """Unless they are padded, most sizes of batch have no CUDA graph."""
    offload, gpus = keys.get("kv_offload"), (keys.get("tensor_parallel") or 1) * keys.get("data_parallel", 1)
    cache = _stated(
        dtype={"fp8": "fp8", "bf16": "auto"}.get(str(keys.get("kv_cache"))),
        free_gpu_memory_fraction=keys.get("memory_utilization"),
        max_tokens=keys.get("kv_tokens"),
        tokens_per_block=keys.get("block_size"),
        enable_block_reuse=keys.get("prefix_caching"),
        host_cache_size=offload and int(offload["size_gib"] * GIB / gpus),
    )
    batch = min(keys.get("max_num_seqs") or MOST_GRAPH_BATCH, MOST_GRAPH_BATCH)
    return _stated(
        cuda_graph_config={"enable_padding": True, "max_batch_size": batch},
        enable_chunked_prefill=keys.get("chunked_prefill"),
        enable_attention_dp=keys.get("data_parallel", 1) > 1 or None,
        disable_overlap_scheduler=keys.get("async_scheduling") is False or None,
        kv_cache_config=cache or None,
        cache_transceiver_config=keys.get("role") and {"backend": "DEFAULT"},
        speculative_config=drafting and _speculative_config(drafting),
    )


class Trtllm(Engine):
    name = kernels = "trtllm"
    title = "TensorRT-LLM"
    policy, order, fitted_overheads = TrtllmScheduler, PULL, TRTLLM_OVERHEADS
    chunks_prefills = caches_prefixes_when_decoding = False
    program = ("trtllm-serve",)

    def default_limits(self, gpu: Gpu | None, sharing_ranks: int = 1) -> tuple[int, int]:
        return 2048, 8192

    def balancing(self) -> str:
        return "fewest_in_flight"

    def caches_prefixes(self, sizing: Sizing | None) -> bool:
        return not (sizing and sizing.state_bytes())

    def graph_tokens(self, gpu: Gpu | None, replica_gpus: int, max_num_seqs: int, draft_tokens: int) -> int:
        return min(max_num_seqs, MOST_GRAPH_BATCH) * (1 + draft_tokens)

    def overheads(self, fitted: Overheads, family: str, stepping: Stepping) -> Overheads:
        return overlapped(fitted, stepping)

    def paging(self, launch: Launch, block_size: int, prefix_caching: bool) -> Paging:
        """It frees blocks behind a window only where it is told each layer's."""
        return Paging(
            launch, CATALOG_VLLM, block_size, prefix_caching, pads_groups=False, frees_windows=False
        )

    def why_not(self, keys: Keys) -> str | None:
        tensor, data = keys.get("tensor_parallel", 1), keys.get("data_parallel", 1)
        if str(keys.get("gpu")).startswith("mi"):
            return "it runs only on NVIDIA's GPUs, so choose vllm or sglang"
        if data > 1 and not keys.get("has_experts"):
            return (
                "its data-parallel attention is for a mixture of experts, so use replicas for data_parallel"
            )
        if data > 1 and tensor > 1:
            return "its data-parallel attention has one GPU for each rank, so set tensor_parallel or data_parallel to 1"
        if keys.get("routing") == "vllm_balancer":
            return "vllm_balancer is part of vLLM, so choose another routing"
        if keys.get("routing") == "llm_d_precise":
            return "llm_d_precise needs the KV events of vLLM or SGLang, so choose dynamo_kv or cache_aware"
        if (keys.get("speculation") or {}).get("method") == "eagle":
            return "it runs EAGLE-3 heads and not EAGLE's, so state the method eagle3"
        return None

    def reminders(self, launch: Launch) -> list[str]:
        if (nodes := launch.nodes()) == 1:
            return []
        return [f"a replica spans {nodes} nodes: start it under MPI, through trtllm-llmapi-launch"]

    def utilization(self, launch: Launch) -> float:
        return launch.memory.memory_utilization or FREE_SHARE

    def budget(self, launch: Launch) -> Budget:
        """The cache is a share of what a trial step leaves free. That step is taken to need what vLLM's does."""
        like_vllm = vllm_memory.budget(launch, CATALOG_VLLM)
        others = dict(like_vllm.other_bytes)
        if "non_torch" in others:
            others["non_torch"] += vllm_memory.CONTEXT_GIB * GIB
        used_share = min(1, (like_vllm.weight_bytes + sum(others.values())) / GIB / launch.memory_gib)
        share = used_share + self.utilization(launch) * (1 - used_share)
        return like_vllm._replace(utilization=share, other_bytes=others)

    def command(
        self, model: Sequence[str], keys: Keys, drafting: Drafting | None, launch: Launch | None = None
    ) -> str:
        """Most of its settings go in a file."""
        file, words = f"{keys.get('role') or 'trtllm'}.yaml", self.flags(keys)
        if keys.get("routing") == "dynamo_kv":
            words += valued(keys, {"role": "--disaggregation-mode"})
            program = ["python", "-m", "dynamo.trtllm", "--model-path"]
            words += ["--publish-kv-events", "--extra-engine-args", file]
        else:
            program, words = list(self.program), [*words, "--extra_llm_api_options", file]
        options = shlex.quote(json.dumps(_options(keys, drafting), ensure_ascii=False))
        return f"printf %s {options} > {file} && {shlex.join([*program, *model, *words])}"

    def flags(self, keys: Keys) -> list[str]:
        gpus = (keys.get("tensor_parallel") or 1) * keys.get("data_parallel", 1)
        groups = keys.get("expert_parallel", 1)
        sizes = {**keys, "gpus": gpus, "expert_parallel": groups if groups > 1 else None}
        return valued(
            sizes, {key: names[keys.get("routing") == "dynamo_kv"] for key, names in _FLAGS.items()}
        )

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        return ["speculative_config:", json.dumps(_speculative_config(drafting), ensure_ascii=False)]

    def proxy_command(self, policy: str) -> str | None:
        if policy == "cache_aware":
            return None
        pools = {"context_servers": "PREFILL_HOST:PORT", "generation_servers": "DECODE_HOST:PORT"}
        config = {name: {"num_instances": 1, "urls": [url]} for name, url in pools.items()}
        return f"printf %s {shlex.quote(json.dumps(config))} > pools.yaml && trtllm-serve disaggregated -c pools.yaml"
