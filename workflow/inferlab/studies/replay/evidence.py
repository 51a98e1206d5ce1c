"""Whether a set of timings justifies a replay of a deployment, and with how many KV blocks."""

from typing import NamedTuple

import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.errors import InputError
from inferlab.predictors.step_cost import StepCostModel
from inferlab.records.job import Job
from inferlab.records.tables import Row, records
from inferlab.studies.replay.pricing import Pricing
from inferlab.studies.replay.settings import Deployment


class Basis(NamedTuple):
    """What a replay rests on. `pricing` is None when it must be skipped, and the row says why."""

    pricing: Pricing | None
    kv_blocks: int | None
    row: Row


class Evidence(NamedTuple):
    timings: str
    cost_model: pd.DataFrame
    gates: pd.DataFrame
    shape: ModelShape
    sizing: Sizing | None

    @classmethod
    def of(cls, job: Job) -> "Evidence":
        sizing = Sizing.of(job.read("sizing")) if job.input.get("sizing") else None
        shape = ModelShape.of(job.read("shape"))
        return cls(job.spec["timings"], job.read("cost_model"), job.read("gate"), shape, sizing)

    def basis(self, deployment: Deployment) -> Basis:
        tp = deployment.tensor_parallel
        gates = {row["tp"]: row for row in records(self.gates[self.gates["timings"] == self.timings])}
        if tp not in gates:
            raise InputError(f"The timings {self.timings} have no TP {tp}. They have {sorted(gates)}.")
        row: Row = {
            "timings": self.timings,
            "gate_passed": gates[tp]["passed"],
            "gate_reason": gates[tp]["reason"],
        }
        if not gates[tp]["passed"] and not deployment.run_if_gate_fails:
            why = f"its timings fail the predictor gate ({gates[tp]['reason']}); run_if_gate_fails overrides this"
            return Basis(None, None, row | {"skipped": why})
        if tp not in set(self.cost_model["tp"]):
            return Basis(None, None, row | {"skipped": "its timings are too few to fit"})
        model, blocks = StepCostModel.from_table(self.cost_model, tp), self._kv_blocks(deployment)
        if model.refusal:
            return Basis(None, None, row | {"skipped": f"its timings cannot price a step: {model.refusal}"})
        if blocks is not None and blocks < 1:
            return Basis(None, None, row | {"skipped": "the weights leave no device memory for the KV cache"})
        notes = list(model.estimates(model.parts))
        notes += ["all-reduces are worked out from the link's bandwidth and latency"] * (tp > 1)
        row |= {"kv_blocks": blocks, "estimated": "; ".join(notes) or None}
        return Basis(Pricing(model, self.shape, deployment.link), blocks, row)

    def _kv_blocks(self, deployment: Deployment) -> int | None:
        if self.sizing is None:
            return deployment.kv_blocks
        tp = deployment.tensor_parallel
        block_bytes = deployment.block_size * self.sizing.token_bytes(deployment.kv_bits, tp)
        return deployment.how_many_fit(self.sizing, tp, block_bytes)
