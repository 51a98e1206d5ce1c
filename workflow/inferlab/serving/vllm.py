"""vLLM, at any version from 0.8."""

import json
from dataclasses import dataclass

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.sizing import Sizing
from inferlab.serving import vllm_flags, vllm_refusals
from inferlab.serving.engine import Engine, Keys
from inferlab.serving.launch import Drafting, Launch
from inferlab.serving.start import Start
from inferlab.serving.versions import CATALOG_VLLM, Version, in_text
from inferlab.serving.vllm_rules import Rule

LARGE_GPU_GIB, LARGEST_GPU_GIB = 70, 160


@dataclass(frozen=True)
class Vllm(Engine):
    version: Version = CATALOG_VLLM

    name = "vllm"
    title = "vLLM"
    program = ("vllm", "serve")

    def at(self, version: Version | None) -> "Vllm":
        return Vllm(version) if version else self

    def named(self) -> str:
        return f"{self.title} {in_text(self.version)}"

    def default_limits(self, gpu: Gpu | None, sharing_ranks: int = 1) -> tuple[int, int]:
        if gpu is None:
            return super().default_limits(gpu)
        if gpu.memory_gib >= LARGEST_GPU_GIB and Rule.LARGEST_GPU_DEFAULTS.holds(self.version):
            return 1024, 16384
        is_spared = gpu.name.lower().startswith("a100") and Rule.LARGE_GPU_DEFAULTS.holds(self.version)
        return (1024, 8192) if gpu.memory_gib >= LARGE_GPU_GIB and not is_spared else (256, 2048)

    def balancing(self) -> str:
        if Rule.BALANCER_MINDS_THE_CACHE.holds(self.version):
            return "vllm_cache_minded"
        return "vllm_rotating" if Rule.BALANCER_ROTATES.holds(self.version) else "vllm"

    def caches_prefixes(self, sizing: Sizing | None) -> bool:
        return not (sizing and sizing.state_bytes()) or Rule.NO_STATE_CACHING_BY_DEFAULT.has_ended(
            self.version
        )

    def async_scheduling(self, stated: bool | None, drafting: Drafting | None) -> bool | None:
        return False if stated is None and drafting and not drafting.is_head() else stated

    def drafting_tokens(self, launch: Launch) -> int:
        has_model = launch.drafting and launch.drafting.method == "draft"
        leaves_some = launch.max_num_batched_tokens > launch.max_num_seqs
        takes_budget = has_model and leaves_some and Rule.DRAFTS_TAKE_BUDGET.holds(self.version)
        return launch.max_num_seqs if takes_budget else 0

    def why_not(self, keys: Keys) -> str | None:
        if keys.get("kv_offload") and not Rule.KV_OFFLOADING.holds(self.version):
            return f"it offloads the KV cache only from {in_text(Rule.KV_OFFLOADING.since)}, so raise engine_version"
        if keys.get("role") and not Rule.NIXL_CONNECTOR.holds(self.version):
            return f"it has separate pools only from {in_text(Rule.NIXL_CONNECTOR.since)}, so raise engine_version"
        return super().why_not(keys)

    def refusals(self, start: Start) -> list[str]:
        return vllm_refusals.refusals(start, self.version)

    def reminders(self, launch: Launch) -> list[str]:
        return list(vllm_flags.reminders(launch, self.version))

    def program_for(self, keys: Keys) -> tuple[str, ...]:
        return (
            ("python", "-m", "dynamo.vllm", "--model") if keys.get("routing") == "dynamo_kv" else self.program
        )

    def flags(self, keys: Keys) -> list[str]:
        return vllm_flags.flags(keys, self.version)

    def launch_flags(self, launch: Launch) -> list[str]:
        return vllm_flags.launch_flags(launch, self.version)

    def quantisation_flags(self, weights: str) -> list[str]:
        return vllm_flags.quantisation_flags(weights, self.version)

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        method, k, draft = drafting
        config: dict[str, str | int] = {
            "method": "draft_model" if method == "draft" else method,
            "num_speculative_tokens": k,
        }
        if method == "ngram":  # the lengths that inferlab looks up
            config |= {"prompt_lookup_min": 2, "prompt_lookup_max": 3}
        elif method != "mtp":  # whose head is part of the checkpoint
            config["model"] = draft or f"YOUR_{method.upper()}_CHECKPOINT"
        return ["--speculative-config", json.dumps(config, ensure_ascii=False)]

    def proxy_command(self, policy: str) -> str:
        return f"vllm-router --vllm-pd-disaggregation --policy {policy} --prefill PREFILL_URL --decode DECODE_URL"
