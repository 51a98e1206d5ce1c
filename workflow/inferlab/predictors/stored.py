"""A set of timings as the predictor study left it, from which other studies get a pricer."""

from typing import NamedTuple

import pandas as pd

from inferlab.architecture.link import Link
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.predictors.operator_pricer import OperatorPricer
from inferlab.predictors.step_cost import StepCostModel
from inferlab.pricing.pricer import Checked, Verdict
from inferlab.records.job import Job
from inferlab.records.tables import records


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

    @classmethod
    def of(cls, job: Job, name: str) -> "StoredTimings":
        gate, parts = job.read("gate"), job.read("gate_parts")
        return cls(
            name,
            ModelShape.of(job.read("shape")),
            job.read("cost_model"),
            gate[gate["timings"] == name],
            parts[parts["timings"] == name],
        )

    def degrees(self) -> list[int]:
        return sorted(self.gate["tp"].tolist())

    def pricer(self, tp: int, link: Link) -> OperatorPricer:
        if tp not in self.degrees():
            raise InputError(f"The timings {self.name} have no TP {tp}. They have {self.degrees()}.")
        return OperatorPricer(model_or_refusal(self.cost_model, tp), self.shape, link, self._verdict(tp))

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
