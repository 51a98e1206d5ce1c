"""The inference engines that a deployment can run. A new one is a class here, and its name in the setting `engine`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import Budget
from inferlab.architecture.sizing import Sizing
from inferlab.serving import vllm_flags, vllm_memory, vllm_refusals
from inferlab.serving.flat_memory import flat_budget
from inferlab.serving.launch import Drafting, Launch
from inferlab.serving.paging import Paging
from inferlab.serving.scheduler import Scheduler
from inferlab.serving.start import Start
from inferlab.serving.versions import CATALOG_VLLM, Version, in_text
from inferlab.serving.vllm_flags import LIMITS, valued
from inferlab.serving.vllm_rules import Rule

LARGE_GPU_GIB, LARGEST_GPU_GIB = 70, 160


class Engine:
    """A server of which only its requests are known: it is taken to schedule as vLLM does, and has no flags."""

    name = "server"
    title = "the server that was measured"
    policy = Scheduler
    version: Version | None = None
    program: tuple[str, ...] = ()
    """Its command, before the model."""

    def at(self, version: Version | None) -> "Engine":
        return self

    def named(self) -> str:
        return self.title

    def default_limits(self, gpu: Gpu | None) -> tuple[int, int]:
        """`max_num_seqs` and `max_num_batched_tokens`."""
        return 256, 8192

    def caches_prefixes(self, sizing: Sizing | None) -> bool:
        """By default."""
        return True

    def async_scheduling(self, stated: bool | None, drafting: Drafting | None) -> bool | None:
        """None leaves it to the timings."""
        return stated

    def drafting_tokens(self, launch: Launch) -> int:
        """Of each step's budget, set aside for the drafter."""
        return 0

    def paging(self, launch: Launch, block_size: int, prefix_caching: bool) -> Paging:
        return Paging(launch, self.version or CATALOG_VLLM, block_size, prefix_caching)

    def refusals(self, start: Start) -> list[str]:
        """Why it would not start."""
        return []

    def reminders(self, launch: Launch) -> list[str]:
        """What its command leaves to the user."""
        return []

    def budget(self, launch: Launch) -> Budget:
        return vllm_memory.budget(launch, self.version or CATALOG_VLLM)

    def cache_bytes(self, launch: Launch) -> float:
        """What is left for the KV cache on each GPU."""
        return self.budget(launch).cache_bytes()

    def flags(self, settings: Mapping[str, Any]) -> list[str]:
        """For one replica, from a deployment's keys. A key that is absent gets no flag."""
        return []

    def launch_flags(self, launch: Launch) -> list[str]:
        """Those that follow from the checkpoint and the nodes."""
        return []

    def quantisation_flags(self, weights: str) -> list[str]:
        """To convert a 16-bit checkpoint as it is loaded. Empty where it cannot."""
        return []

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        return []


@dataclass(frozen=True)
class Vllm(Engine):
    version: Version = CATALOG_VLLM

    name = "vllm"
    title = "vLLM"
    program = ("vllm", "serve")
    catalog_folder, catalog_version = "vllm", (*CATALOG_VLLM, 0)

    def at(self, version: Version | None) -> "Vllm":
        return Vllm(version) if version else self

    def named(self) -> str:
        return f"{self.title} {in_text(self.version)}"

    def default_limits(self, gpu: Gpu | None) -> tuple[int, int]:
        if gpu is None:
            return super().default_limits(gpu)
        if gpu.memory_gib >= LARGEST_GPU_GIB and Rule.LARGEST_GPU_DEFAULTS.holds(self.version):
            return 1024, 16384
        is_spared = gpu.name.lower().startswith("a100") and Rule.LARGE_GPU_DEFAULTS.holds(self.version)
        return (1024, 8192) if gpu.memory_gib >= LARGE_GPU_GIB and not is_spared else (256, 2048)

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

    def refusals(self, start: Start) -> list[str]:
        return vllm_refusals.refusals(start, self.version)

    def reminders(self, launch: Launch) -> list[str]:
        return list(vllm_flags.reminders(launch, self.version))

    def flags(self, settings: Mapping[str, Any]) -> list[str]:
        return vllm_flags.flags(settings, self.version)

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


class Inferlab(Engine):
    """The built-in engine, which a profile times and `inferlab serve` runs."""

    name = "inferlab"
    title = "inferlab's own engine"
    program = ("inferlab", "serve")

    def default_limits(self, gpu: Gpu | None) -> tuple[int, int]:
        return 128, 2048

    def caches_prefixes(self, sizing: Sizing | None) -> bool:
        return False

    def budget(self, launch: Launch) -> Budget:
        return flat_budget(launch)

    def paging(self, launch: Launch, block_size: int, prefix_caching: bool) -> Paging:
        return Paging(launch, CATALOG_VLLM, block_size, prefix_caching, pads_groups=False)

    def flags(self, settings: Mapping[str, Any]) -> list[str]:
        return valued(settings, LIMITS)

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        if drafting.is_head():  # it has no such head
            return []
        return ["--speculate", str(drafting.k), *(["--draft", drafting.draft] if drafting.draft else [])]


VLLM, INFERLAB = Vllm(), Inferlab()
ENGINES = {engine.name: engine for engine in (VLLM, INFERLAB, Engine())}
