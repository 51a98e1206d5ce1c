"""The inference engines that a deployment can run, by their names in the setting `engine`."""

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.memory import Budget
from inferlab.architecture.sizing import Sizing
from inferlab.serving.engine import Engine, Keys
from inferlab.serving.flat_memory import flat_budget
from inferlab.serving.launch import Drafting, Launch
from inferlab.serving.paging import Paging
from inferlab.serving.sglang import Sglang
from inferlab.serving.trtllm import Trtllm
from inferlab.serving.versions import CATALOG_VLLM
from inferlab.serving.vllm import Vllm
from inferlab.serving.vllm_flags import LIMITS, valued


class Inferlab(Engine):
    """The built-in engine, which a profile times and `inferlab serve` runs."""

    name = "inferlab"
    title = "inferlab's own engine"
    program = ("inferlab", "serve")

    def default_limits(self, gpu: Gpu | None, sharing_ranks: int = 1) -> tuple[int, int]:
        return 128, 2048

    def caches_prefixes(self, sizing: Sizing | None) -> bool:
        return False

    def why_not(self, keys: Keys) -> str | None:
        if keys.get("role") or keys.get("kv_offload"):
            return "it has neither prefill and decode pools nor KV offload, so state another engine"
        return super().why_not(keys)

    def budget(self, launch: Launch) -> Budget:
        return flat_budget(launch)

    def paging(self, launch: Launch, block_size: int, prefix_caching: bool) -> Paging:
        return Paging(launch, CATALOG_VLLM, block_size, prefix_caching, pads_groups=False)

    def flags(self, keys: Keys) -> list[str]:
        return valued(keys, LIMITS)

    def speculation_flags(self, drafting: Drafting) -> list[str]:
        if drafting.is_head():  # it has no such head
            return []
        return ["--speculate", str(drafting.k), *(["--draft", drafting.draft] if drafting.draft else [])]


VLLM, SGLANG, TRTLLM, INFERLAB = Vllm(), Sglang(), Trtllm(), Inferlab()
ENGINES = {engine.name: engine for engine in (VLLM, SGLANG, TRTLLM, INFERLAB, Engine())}
