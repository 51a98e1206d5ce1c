from typing import TYPE_CHECKING

from inferlab.architecture.gpus import Gpu, GpuFigures
from inferlab.architecture.precision import KV_BITS, KvCache, Weights
from inferlab.settings import AnyCase, Settings, Text

if TYPE_CHECKING:
    from inferlab.architecture.sizing import Sizing


class Precisions(Settings):
    weights: AnyCase[Weights] | None = None
    kv_cache: AnyCase[KvCache] | None = None
    """Both are by default the checkpoint's."""

    def applied_to(self, sizing: "Sizing") -> "Sizing":
        return sizing.stored_as(self.weights, KV_BITS[self.kv_cache] if self.kv_cache else None)


class CatalogSource(GpuFigures, Precisions):
    gpu: Text

    def device(self) -> Gpu:
        return self.priced_gpu(self.gpu)
