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
from inferlab.serving.engine import Engine
from inferlab.serving.overheads import Stepping
from inferlab.timings.operators.device import OTHER_ENGINE, OWN_ENGINE, TimedDevice
from inferlab.timings.operators.experts import expert_parts
from inferlab.timings.operators.pricer import OperatorPricer
from inferlab.timings.operators.spread import SpreadPricer
from inferlab.timings.pricer import Checked, Verdict
from inferlab.timings.settings import FrontEnd, Host


def model_or_refusal(cost_model: pd.DataFrame, tp: int) -> StepCostModel:
    if tp in set(cost_model["tp"]):
        return StepCostModel.from_table(cost_model, tp)
    return StepCostModel(tp, {}, "its profile has too few points to fit")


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

    def on(self, gpu: Gpu) -> None:
        return None

    def with_sizing(self, sizing: Sizing) -> "StoredTimings":
        return self._replace(sizing=sizing)

    def of_model(self, shape: ModelShape, sizing: Sizing) -> None:
        return None

    def alternatives(self) -> tuple[()]:
        return ()

    def why_not(self, parallelism: Parallelism) -> str | None:
        degrees = sorted(self.gate["tp"].tolist())
        if parallelism.tensor not in degrees:
            return f"The latency model {self.name} has no TP {parallelism.tensor}. It has {degrees}."
        if not self._spreads_experts(parallelism):
            return None
        experts, groups = self.shape.experts, parallelism.expert
        if not experts or experts % groups or parallelism.gpus() % groups:
            return (
                f"Expert parallelism {groups} must divide both the model's {experts} experts and the replica's "
                f"{parallelism.gpus()} GPUs (TP × DP)."
            )
        if not expert_parts(model_or_refusal(self.cost_model, parallelism.tensor)):
            return (
                f"The latency model {self.name} has no separate times for the experts. For data_parallel or "
                "expert_parallel, use a profile that has them, or the catalog, such as `gpu: h100_sxm`."
            )
        return None

    def _spreads_experts(self, parallelism: Parallelism) -> bool:
        return parallelism.expert > 1 or (parallelism.data > 1 and bool(self.shape.experts))

    def link(self, parallelism: Parallelism, stated: Link | None) -> Link:
        gpus = parallelism.gpus() if self.shape.experts else parallelism.tensor
        return stated or (self.gpu.link(gpus) if self.gpu else Link())

    def pricer(self, parallelism: Parallelism, link: Link | None = None) -> OperatorPricer | SpreadPricer:
        if reason := self.why_not(parallelism):
            raise InputError(reason)
        model, gate = model_or_refusal(self.cost_model, parallelism.tensor), self._verdict(parallelism.tensor)
        if self._spreads_experts(parallelism):
            return SpreadPricer(model, self.shape, parallelism, self.gpu, self.link(parallelism, link), gate)
        return OperatorPricer(model, self.shape, self.link(parallelism, link), gate)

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
