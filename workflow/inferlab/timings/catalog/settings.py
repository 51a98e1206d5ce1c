from inferlab.architecture.gpus import Gpu, GpuFigures
from inferlab.architecture.memory import Precisions
from inferlab.settings import Text


class CatalogSource(GpuFigures, Precisions):
    gpu: Text

    def device(self) -> Gpu:
        return self.priced_gpu(self.gpu)
