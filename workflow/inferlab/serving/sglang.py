"""SGLang, as in 0.5.14."""

import json
import math

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import GIB, Budget
from inferlab.serving import sglang_memory
from inferlab.serving.engine import EVENT_ROUTERS, Engine, Keys
from inferlab.serving.launch import Drafting, Launch
from inferlab.serving.overheads import SGLANG_OVERHEADS, Overheads, Stepping, overlapped
from inferlab.serving.pool_order import PUSH
from inferlab.serving.sglang_memory import SglangPaging
from inferlab.serving.sglang_scheduler import SglangScheduler
from inferlab.serving.start import Start
from inferlab.serving.versions import CATALOG_VLLM
from inferlab.serving.vllm_flags import FIRST_NODE, valued

LEAST_DEFAULT_SEQUENCES = 2048  # it takes up to twice that, by the size of its cache
MOST_PREFILL_TOKENS = 16384  # --max-prefill-tokens, which also bounds a batch
UNKNOWN_GPU_GIB = 48  # which gives the defaults that it has where it cannot tell
ALGORITHMS = {"draft": "STANDALONE", "ngram": "NGRAM", "eagle": "EAGLE", "eagle3": "EAGLE3", "mtp": "NEXTN"}
_FLAGS = {
    "max_model_len": "--context-length",
    "memory_utilization": "--mem-fraction-static",
    "kv_tokens": "--max-total-tokens",
    "block_size": "--page-size",
    "role": "--disaggregation-mode",
}


class Sglang(Engine):
    name = kernels = "sglang"
    title = "SGLang"
    policy, order, fitted_overheads = SglangScheduler, PUSH, SGLANG_OVERHEADS
    caches_prefixes_when_decoding = False
    program = ("python", "-m", "sglang.launch_server", "--model-path")

    def default_limits(self, gpu: Gpu | None, sharing_ranks: int = 1) -> tuple[int, int]:
        tier = sglang_memory.tier_of(gpu.memory_gib if gpu else UNKNOWN_GPU_GIB)
        return LEAST_DEFAULT_SEQUENCES, max(1, tier.chunk_tokens // sharing_ranks)

    def most_running(self, start: Start) -> int:
        assert isinstance(start.paging, SglangPaging)
        return max(1, int(min(start.launch.max_num_seqs, start.paging.most_with_states(start.cache_bytes))))

    def balancing(self) -> str:
        return "in_turn"

    def graph_tokens(self, gpu: Gpu | None, replica_gpus: int, max_num_seqs: int, draft_tokens: int) -> int:
        batch = sglang_memory.graph_batch(gpu.memory_gib if gpu else UNKNOWN_GPU_GIB, replica_gpus)
        return batch * (1 + draft_tokens)

    def overheads(self, fitted: Overheads, family: str, stepping: Stepping) -> Overheads:
        return overlapped(fitted, stepping)

    def paging(self, launch: Launch, block_size: int, prefix_caching: bool) -> SglangPaging:
        return SglangPaging(
            launch, CATALOG_VLLM, block_size, prefix_caching, pads_groups=False, frees_windows=False
        )

    def why_not(self, keys: Keys) -> str | None:
        if keys.get("routing") == "vllm_balancer":
            return "vllm_balancer is part of vLLM, so choose another routing"
        if offload := keys.get("kv_offload"):
            least_gib = math.ceil(keys.get("cache_gib", 0))
            if offload["size_gib"] < least_gib:
                return (
                    f"its host cache must be larger than that on the GPUs, so raise size_gib to {least_gib}"
                )
        return super().why_not(keys)

    def reminders(self, launch: Launch) -> list[str]:
        if (nodes := launch.nodes()) == 1:
            return []
        return [f"a replica spans {nodes} nodes: start it on each with its own --node-rank"]

    def budget(self, launch: Launch) -> Budget:
        return sglang_memory.budget(launch)

    def program_for(self, keys: Keys) -> tuple[str, ...]:
        is_dynamo = keys.get("routing") == "dynamo_kv"
        return ("python", "-m", "dynamo.sglang", "--model-path") if is_dynamo else self.program

    def flags(self, keys: Keys) -> list[str]:
        """Under data-parallel attention, its GPUs and its limits count all ranks."""
        tensor, data = keys.get("tensor_parallel") or 1, keys.get("data_parallel", 1)
        sharing = data if keys.get("has_experts") else 1
        words = ["--tp-size", str(tensor * sharing)]
        if data > 1:
            words += ["--dp-size", str(data), *(["--enable-dp-attention"] if sharing > 1 else [])]
        if keys.get("expert_parallel", 1) > 1:
            words += ["--ep-size", str(keys["expert_parallel"])]
        if kv_cache := keys.get("kv_cache"):
            words += ["--kv-cache-dtype", "fp8_e4m3" if kv_cache == "fp8" else "bf16"]
        if sequences := keys.get("max_num_seqs"):
            words += ["--max-running-requests", str(sequences * data)]
        if tokens := keys.get("max_num_batched_tokens"):
            words += ["--chunked-prefill-size", str(tokens * sharing)]
            words += ["--max-prefill-tokens", str(tokens)] if tokens > MOST_PREFILL_TOKENS else []
        words += valued(keys, _FLAGS)
        if keys.get("prefix_caching") is False:
            words.append("--disable-radix-cache")
        if keys.get("async_scheduling") is False:
            words.append("--disable-overlap-schedule")
        if offload := keys.get("kv_offload"):
            gpu_gb = offload["size_gib"] * GIB / 1e9 / tensor / data
            words += ["--enable-hierarchical-cache", "--hicache-size", str(math.ceil(gpu_gb))]
        if keys.get("routing") in EVENT_ROUTERS:
            words += ["--kv-events-config", json.dumps({"publisher": "zmq"})]
        return words + (["--enable-metrics"] if str(keys.get("routing")).startswith("llm_d") else [])

    def launch_flags(self, launch: Launch) -> list[str]:
        if (nodes := launch.nodes()) == 1:
            return []
        return ["--nnodes", str(nodes), "--node-rank", "0", "--dist-init-addr", f"{FIRST_NODE}:20000"]

    def quantisation_flags(self, weights: str) -> list[str]:
        return ["--quantization", "fp8"] if weights == "fp8" else []

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        method, k, draft = drafting
        words = ["--speculative-algorithm", ALGORITHMS[method], "--speculative-num-draft-tokens", str(k + 1)]
        if method != "ngram":  # a chain, and no tree
            words += ["--speculative-num-steps", str(k), "--speculative-eagle-topk", "1"]
        if method not in ("ngram", "mtp"):
            words += ["--speculative-draft-model-path", draft or f"YOUR_{method.upper()}_CHECKPOINT"]
        return words

    def proxy_command(self, policy: str) -> str:
        return (
            f"python -m sglang_router.launch_router --pd-disaggregation --policy {policy} "
            "--prefill PREFILL_URL --decode DECODE_URL"
        )
