"""A set of timings as the predictor study left it, from which other studies get a pricer."""

from typing import NamedTuple

import pandas as pd

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.link import Link
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.precision import KV_BITS
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.errors import InputError
from inferlab.predictors.step_cost import StepCostModel
from inferlab.records.tables import records
from inferlab.serving.engines import Engine
from inferlab.serving.overheads import Stepping
from inferlab.timings.operators.device import OTHER_ENGINE, OWN_ENGINE, TimedDevice
from inferlab.timings.operators.pricer import OperatorPricer
from inferlab.timings.pricer import Checked, Verdict
from inferlab.timings.settings import FrontEnd, Host


def model_or_refusal(cost_model: pd.DataFrame, tp: int) -> StepCostModel:
    if tp in set(cost_model["tp"]):
        return StepCostModel.from_table(cost_model, tp)
    return StepCostModel(tp, {}, "they are too few to fit")


class StoredTimings(NamedTuple):
    name: str
    shape: ModelShape
    cost_model: pd.DataFrame
    gate: pd.DataFrame
    gate_parts: pd.DataFrame
    sizing: Sizing | None = None
    gpu: Gpu | None = None
    memory_gib: float | None = None
    engine: str = OTHER_ENGINE

    def timed_on(
        self, device: TimedDevice, attention: pd.DataFrame, checkpoint: Sizing | None
    ) -> "StoredTimings":
        """inferlab's engine runs in one dtype, whatever the checkpoint's. Other tools' files do not tell theirs."""
        sizing = checkpoint
        if checkpoint and device.engine == OWN_ENGINE:
            weights = "fp32" if (attention["precision"] == "float32").any() else "bf16"
            sizing = checkpoint.stored_as(weights, KV_BITS[weights])._replace(origin="as in the profile")
        return self._replace(
            sizing=sizing, gpu=device.gpu(), memory_gib=device.memory_gib(), engine=device.engine
        )

    @property
    def speculates(self) -> bool:
        return False

    @property
    def host(self) -> Host:
        return Host(FrontEnd(), async_scheduling=False)

    def run_by(self, engine: Engine, stepping: Stepping) -> "StoredTimings":
        return self

    def with_sizing(self, sizing: Sizing) -> "StoredTimings":
        return self._replace(sizing=sizing)

    def of_model(self, shape: ModelShape, sizing: Sizing) -> None:
        return None

    def alternatives(self) -> tuple[()]:
        return ()

    def why_not(self, parallelism: Parallelism) -> str | None:
        degrees = sorted(self.gate["tp"].tolist())
        if parallelism.tensor not in degrees:
            return f"The timings {self.name} have no TP {parallelism.tensor}. They have {degrees}."
        if parallelism.expert > 1 or (parallelism.data > 1 and self.shape.experts):
            return (
                f"The timings {self.name} price experts only under tensor parallelism. For data_parallel or "
                "expert_parallel, use timings from the catalog, such as `gpu: h100_sxm`."
            )
        return None

    def link(self, parallelism: Parallelism, stated: Link | None) -> Link:
        return stated or (self.gpu.link(parallelism.tensor) if self.gpu else Link())

    def pricer(self, parallelism: Parallelism, link: Link | None = None) -> OperatorPricer:
        if reason := self.why_not(parallelism):
            raise InputError(reason)
        model = model_or_refusal(self.cost_model, parallelism.tensor)
        return OperatorPricer(
            model, self.shape, self.link(parallelism, link), self._verdict(parallelism.tensor)
        )

    def _verdict(self, tp: int) -> Verdict:
        (gate,) = records(self.gate[self.gate["tp"] == tp])
        checked = tuple(
            Checked(row["part"], row["passed"], row["error_pct"] if pd.notna(row["error_pct"]) else None)
            for row in records(self.gate_parts[self.gate_parts["tp"] == tp])
        )
        return Verdict(
            passed=gate["passed"],
            reason=gate["reason"],
            checked=checked,
            doubts=(gate["doubts"],) if pd.notna(gate["doubts"]) else (),
            refusal=gate["refusal"] if pd.notna(gate["refusal"]) else None,
        )
