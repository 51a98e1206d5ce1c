"""What differs between inference engines."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import Budget
from inferlab.architecture.sizing import Sizing
from inferlab.serving import vllm_memory
from inferlab.serving.launch import Drafting, Launch
from inferlab.serving.overheads import VLLM_OVERHEADS, Overheads, Stepping, vllm_overheads
from inferlab.serving.paging import Paging
from inferlab.serving.pool_order import PULL_AND_RERUN
from inferlab.serving.scheduler import Scheduler
from inferlab.serving.start import Start
from inferlab.serving.versions import CATALOG_VLLM, Version

Keys = Mapping[str, Any]
"""A deployment's keys, of which one that is absent gets no flag. Beside them may stand `role` (`prefill` or `decode`),
`gpu`, `kv_tokens`, `cache_gib`, `has_experts` and `caches_states`."""
# Routers whose index is built from the replicas' KV events.
EVENT_ROUTERS = ("llm_d_precise", "dynamo_kv")


class Engine:
    """A server of which only its requests are known: it is taken to schedule as vLLM does, and has no flags."""

    name = "server"
    title = "the server that was measured"
    policy = Scheduler
    order = PULL_AND_RERUN
    """Of its prefill and decode pools."""
    version: Version | None = None
    kernels = "vllm"
    """The catalog's folder of the kernels that stand for its own."""
    fitted_overheads = VLLM_OVERHEADS
    chunks_prefills = True
    """By default."""
    caches_prefixes_when_decoding = True
    """In a decode pool."""
    program: tuple[str, ...] = ()
    """Its command, before the model."""

    def at(self, version: Version | None) -> "Engine":
        return self

    def named(self) -> str:
        return self.title

    def default_limits(self, gpu: Gpu | None, sharing_ranks: int = 1) -> tuple[int, int]:
        """`max_num_seqs` and `max_num_batched_tokens` of each data-parallel rank."""
        return 256, 8192

    def most_running(self, start: Start) -> int:
        return start.launch.max_num_seqs

    def balancing(self) -> str:
        """One of `BALANCERS`."""
        return "vllm"

    def caches_prefixes(self, sizing: Sizing | None) -> bool:
        """By default."""
        return True

    def async_scheduling(self, stated: bool | None, drafting: Drafting | None) -> bool | None:
        """None leaves it to the timings."""
        return stated

    def graph_tokens(self, gpu: Gpu | None, replica_gpus: int, max_num_seqs: int, draft_tokens: int) -> int:
        """Of the largest step that runs as a CUDA graph."""
        return Stepping.of(None, max_num_seqs, draft_tokens).graph_tokens

    def overheads(self, fitted: Overheads, family: str, stepping: Stepping) -> Overheads:
        return vllm_overheads(fitted, self.version or CATALOG_VLLM, family, stepping)

    def drafting_tokens(self, launch: Launch) -> int:
        """Of each step's budget, set aside for the drafter."""
        return 0

    def paging(self, launch: Launch, block_size: int, prefix_caching: bool) -> Paging:
        return Paging(launch, self.version or CATALOG_VLLM, block_size, prefix_caching)

    def why_not(self, keys: Keys) -> str | None:
        """A part of a deployment that it does not have, so that there is nothing to replay."""
        if keys.get("chunked_prefill") is False:
            return "it is replayed with chunked prefill, so leave chunked_prefill out or choose trtllm"
        return None

    def refusals(self, start: Start) -> list[str]:
        """Why it would not start."""
        return []

    def reminders(self, launch: Launch) -> list[str]:
        """What its command leaves to the user."""
        return []

    def utilization(self, launch: Launch) -> float:
        """`memory_utilization`, as its own flag means it."""
        return self.budget(launch).utilization

    def budget(self, launch: Launch) -> Budget:
        return vllm_memory.budget(launch, self.version or CATALOG_VLLM)

    def cache_bytes(self, launch: Launch) -> float:
        """What is left for the KV cache on each GPU."""
        return self.budget(launch).cache_bytes()

    def command(
        self, model: Sequence[str], keys: Keys, drafting: Drafting | None, launch: Launch | None = None
    ) -> str:
        """For one replica, and of several nodes for its first. `model` is its name and any flags to convert it."""
        words = [*self.program_for(keys), *model, *self.flags(keys)]
        words += self.launch_flags(launch) if launch else []
        return shlex.join([*words, *(self.speculation_flags(drafting) if drafting else [])])

    def program_for(self, keys: Keys) -> tuple[str, ...]:
        return self.program

    def flags(self, keys: Keys) -> list[str]:
        return []

    def launch_flags(self, launch: Launch) -> list[str]:
        """Those that follow from the checkpoint and the nodes."""
        return []

    def quantisation_flags(self, weights: str) -> list[str]:
        """To convert a 16-bit checkpoint as it is loaded. Empty where it cannot."""
        return []

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        return []

    def proxy_command(self, policy: str) -> str | None:
        """Of what stands before its two pools. `policy` is `random`, `round_robin` or `cache_aware`."""
        return None
