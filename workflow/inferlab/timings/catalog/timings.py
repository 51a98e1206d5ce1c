"""A model on a GPU of the catalog, as a source of timings."""

from typing import NamedTuple

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.link import Link
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.errors import InputError
from inferlab.records.files import sha256
from inferlab.records.schema import TEXT, columns
from inferlab.records.tables import Row
from inferlab.serving.engine import Engine
from inferlab.serving.engines import ENGINES
from inferlab.serving.overheads import VLLM_OVERHEADS, Overheads, Stepping
from inferlab.timings.catalog.collectives import is_timed
from inferlab.timings.catalog.errors import ENGINE_DOUBTS, ENGINE_RATIOS, EXTRAPOLATED
from inferlab.timings.catalog.files import require_catalog, table_path, with_borrowed_kernels
from inferlab.timings.catalog.pricer import CatalogPricer
from inferlab.timings.catalog.rank import RankKernels
from inferlab.timings.catalog.support import why_unsupported
from inferlab.timings.pricer import StepPricer, Verdict
from inferlab.timings.settings import FrontEnd, Host
from inferlab.timings.slower import Slower

CATALOG_TABLES = columns(family=TEXT, path=TEXT, sha256=TEXT)


class CatalogTimings(NamedTuple):
    name: str
    shape: ModelShape
    sizing: Sizing
    gpu: Gpu
    overheads: Overheads = VLLM_OVERHEADS
    step_time_scale: float = 1

    @property
    def memory_gib(self) -> float:
        return self.gpu.memory_gib

    @property
    def engine(self) -> str:
        return self.gpu.kernels

    @property
    def speculates(self) -> bool:
        return False

    @property
    def host(self) -> Host:
        front_end = FrontEnd(**{name: getattr(self.overheads, name) for name in FrontEnd.model_fields})
        return Host(front_end, self.overheads.async_scheduling)

    def run_by(self, engine: Engine, stepping: Stepping) -> "CatalogTimings":
        fitted = self.overheads if engine.kernels == self.gpu.kernels else engine.fitted_overheads
        overheads = engine.overheads(fitted, self.shape.family, stepping)
        return self._replace(gpu=self.gpu._replace(kernels=engine.kernels), overheads=overheads)

    def on(self, gpu: Gpu) -> "CatalogTimings":
        return self._replace(gpu=gpu._replace(kernels=self.gpu.kernels))

    def with_sizing(self, sizing: Sizing) -> "CatalogTimings":
        return self._replace(sizing=sizing)

    def of_model(self, shape: ModelShape, sizing: Sizing) -> "CatalogTimings":
        """A draft runs within its target's step, which is scheduled only once."""
        overheads = self.overheads._replace(step_us=0, sequence_us=0, admission_us=0)
        return self._replace(shape=shape, sizing=sizing, overheads=overheads)

    def alternatives(self) -> tuple[()]:
        return ()

    def why_not(self, parallelism: Parallelism) -> str | None:
        return why_unsupported(self.gpu, self.sizing) or self.sizing.why_not_split(parallelism)

    def link(self, parallelism: Parallelism, stated: Link | None) -> Link | None:
        if stated or is_timed(self.gpu, parallelism.gpus()):
            return stated
        return self.gpu.link(parallelism.gpus())

    def pricer(self, parallelism: Parallelism, link: Link | None = None) -> StepPricer:
        if reason := self.why_not(parallelism):
            raise InputError(reason)
        gpu, throttling = self.gpu, self.overheads.throttling_pct / 100
        kernels = RankKernels(gpu, self.shape.family, self.sizing, parallelism, link, throttling)
        reason, doubts = (
            f"it is built from NVIDIA's measurements of {ENGINES[gpu.kernels].title}'s kernels",
            [],
        )
        if not gpu.has_timings:
            reason = "it is estimated from the GPU's peaks"
            doubts.append(
                f"no kernel was timed on {gpu.name}, so this is a rougher estimate, from its {gpu.origin_of_peaks()}"
            )
        elif "custom_allreduce" in kernels.families and gpu.nvlink_gb_per_s is None:
            doubts.append(
                "all-reduces over PCIe were timed on NVIDIA's machine, and yours may be far slower; set link"
            )
        if gpu.kernels in ENGINE_DOUBTS:
            doubts.append(ENGINE_DOUBTS[gpu.kernels])
        if (scale := self.step_time_scale) != 1:
            doubts.append(
                f"{EXTRAPOLATED}: every step takes {scale:g} times the catalog's, as on a fitted server"
            )
        verdict = Verdict(
            True,
            reason,
            estimated=kernels.estimates(),
            doubts=tuple(doubts),
            first_token_ratio=ENGINE_RATIOS[gpu.kernels].ttft / ENGINE_RATIOS[gpu.kernels].tpot,
        )
        pricer = CatalogPricer(kernels, self.overheads, verdict)
        return pricer if scale == 1 else Slower(pricer, scale)

    def tables(self) -> list[Row]:
        """The catalog's files that may be read for this model."""
        families = RankKernels(self.gpu, self.shape.family, self.sizing, Parallelism(), None).families
        families.add("custom_allreduce")
        read = [(family, self.gpu) for family in sorted(families)]
        if (other := with_borrowed_kernels(self.gpu)) != self.gpu:
            read += [("moe", other)] if "moe" in families else []
            read += [("gemm", other), ("mla_context_module", other)] if "context_mla" in families else []
        return [
            {
                "family": family,
                "path": path.relative_to(require_catalog().folder).as_posix(),
                "sha256": sha256(path),
            }
            for family, gpu in read
            if (path := table_path(gpu, family))
        ]

    def device(self) -> Row:
        """For a stamp."""
        if not self.gpu.has_timings:
            return {"device": "described", "name": self.gpu.name}
        tables = {each["path"]: each["sha256"] for each in self.tables()}
        return {
            "device": "catalog",
            "name": self.gpu.name,
            "release": require_catalog().release,
            "tables": tables,
        }
