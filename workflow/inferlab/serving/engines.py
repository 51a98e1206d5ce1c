"""The inference engines that a deployment can run. A new one is a class here, and its name in the setting `engine`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import Budget
from inferlab.serving import vllm_memory
from inferlab.serving.flat_memory import flat_budget
from inferlab.serving.launch import Drafting, Launch
from inferlab.serving.scheduler import Scheduler
from inferlab.serving.versions import CATALOG_VLLM, Version


class Engine:
    """A server of which only its requests are known: it is taken to schedule as vLLM does, and has no flags."""

    name = "server"
    title = "the server that was measured"
    policy = Scheduler
    version: Version | None = None
    has_prefix_cache = True
    program: tuple[str, ...] = ()
    """Its command, before the model."""

    def at(self, version: Version | None) -> "Engine":
        return self

    def default_limits(self, gpu: Gpu | None) -> tuple[int, int]:
        """`max_num_seqs` and `max_num_batched_tokens`."""
        return 256, 8192

    def budget(self, launch: Launch) -> Budget:
        return vllm_memory.budget(launch, self.version or CATALOG_VLLM)

    def cache_bytes(self, launch: Launch) -> float:
        """What is left for the KV cache on each GPU."""
        return self.budget(launch).cache_bytes()

    def flags(self, settings: Mapping[str, Any]) -> list[str]:
        """For one replica, from a deployment's keys. A key that is absent gets no flag."""
        return []

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        return []


def _valued(settings: Mapping[str, Any], flags: Mapping[str, str]) -> list[str]:
    stated = {flag: value for key, flag in flags.items() if (value := settings.get(key)) is not None}
    return [word for flag, value in stated.items() for word in (flag, str(value))]


_LIMITS = {
    key: f"--{key.replace('_', '-')}" for key in ("max_num_seqs", "max_num_batched_tokens", "max_model_len")
}


@dataclass(frozen=True)
class Vllm(Engine):
    version: Version = CATALOG_VLLM

    name = "vllm"
    title = "vLLM"
    program = ("vllm", "serve")
    catalog_folder, catalog_version = "vllm", (*CATALOG_VLLM, 0)

    def at(self, version: Version | None) -> "Vllm":
        return Vllm(version) if version else self

    def flags(self, settings: Mapping[str, Any]) -> list[str]:
        words = _valued(settings, {"tensor_parallel": "--tensor-parallel-size"})
        if settings.get("data_parallel", 1) > 1:
            words += ["--data-parallel-size", str(settings["data_parallel"])]
        if settings.get("expert_parallel", 1) > 1:
            words.append("--enable-expert-parallel")
        if kv_cache := settings.get("kv_cache"):
            words += ["--kv-cache-dtype", {"bf16": "bfloat16", "fp32": "auto"}.get(kv_cache, kv_cache)]
        memory = {"memory_utilization": "--gpu-memory-utilization", "kv_blocks": "--num-gpu-blocks-override"}
        words += _valued(settings, _LIMITS | memory | {"block_size": "--block-size"})
        if settings.get("prefix_caching") is False:
            words.append("--no-enable-prefix-caching")
        if settings.get("async_scheduling") is False:
            words.append("--no-async-scheduling")
        return words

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


class Inferlab(Engine):
    """The built-in engine, which a profile times and `inferlab serve` runs."""

    name = "inferlab"
    title = "inferlab's own engine"
    has_prefix_cache = False
    program = ("inferlab", "serve")

    def default_limits(self, gpu: Gpu | None) -> tuple[int, int]:
        return 128, 2048

    def budget(self, launch: Launch) -> Budget:
        return flat_budget(launch)

    def flags(self, settings: Mapping[str, Any]) -> list[str]:
        return _valued(settings, _LIMITS)

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        if drafting.method not in ("draft", "ngram"):  # it has no such head
            return []
        return ["--speculate", str(drafting.k), *(["--draft", drafting.draft] if drafting.draft else [])]


VLLM, INFERLAB = Vllm(), Inferlab()
ENGINES = {engine.name: engine for engine in (VLLM, INFERLAB, Engine())}
