"""What a user states of how a server holds its model, and the KV cache that follows from it."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from inferlab.architecture.gpu_names import why_not_listed
from inferlab.architecture.gpus import recognised_gpu
from inferlab.architecture.memory import GIB, Memory, Precisions
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.precision import KvCache, Weights
from inferlab.errors import InputError
from inferlab.settings import Count, Positive, Text

if TYPE_CHECKING:
    from inferlab.architecture.sizing import Sizing


class Hosting(Precisions):
    weights: Weights = None
    """The precision of the server's weights. By default the checkpoint's. It changes only the estimated size of the
    KV cache."""
    kv_cache: KvCache = None
    """The precision of the server's KV cache. Its default and its effect are as for `weights`."""
    gpu: Text | None = None
    """The server's GPU. With `model`, it gives the size of the KV cache where the server does not report it and the
    requests do not show it."""
    device_memory_gib: Positive | None = None
    """The memory of each GPU, for one that docs/gpus.md does not list. By default that of `gpu`."""
    tensor_parallel: Annotated[Count, Field(le=256)] = 1
    """The server's tensor-parallel size."""
    speculates: bool = False
    """Whether the server uses speculative decoding. A log never shows that, and a server does not always report
    it."""

    @model_validator(mode="after")
    def _check_gpu(self) -> Self:
        if self.gpu and not self.memory_gib():
            raise ValueError(f"{why_not_listed(self.gpu)} For another, give device_memory_gib.")
        return self

    def memory_gib(self) -> float | None:
        return Memory(device_memory_gib=self.device_memory_gib).memory_gib(recognised_gpu(self.gpu or ""))

    def kv_tokens(self, checkpoint: "Sizing") -> int | None:
        """What vLLM would have room for. None without a memory, or for a model that caches no tokens."""
        from inferlab.serving.default_launch import BLOCK_SIZE, default_launch
        from inferlab.serving.engines import VLLM

        if not (memory_gib := self.memory_gib()):
            return None
        sizing, parallelism = self.applied_to(checkpoint), Parallelism(self.tensor_parallel)
        sizing.require_split(parallelism)
        gpu = recognised_gpu(self.gpu or "")
        launch = default_launch(VLLM, Memory(), sizing, parallelism, gpu, memory_gib)
        left_bytes = VLLM.cache_bytes(launch)
        token_bytes = VLLM.paging(launch, BLOCK_SIZE, prefix_caching=False).token_bytes()
        if left_bytes <= token_bytes:
            raise InputError(
                "The model does not fit on the server as it is described: with tensor_parallel "
                f"{self.tensor_parallel}, its weights take {sizing.weight_bytes(parallelism) / GIB:.3g} GiB on each "
                f"GPU, which leaves no room for the KV cache in {memory_gib:g} GiB. State the server's "
                "tensor_parallel and the precision of its weights, or correct gpu or device_memory_gib."
            )
        return int(left_bytes // token_bytes) if token_bytes else None
