"""A model's matrices as a server holds them: fused, quantised and divided between ranks."""

from typing import NamedTuple

import pyarrow as pa

from inferlab.architecture.operators import Role
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.precision import Scheme
from inferlab.records.schema import FLOAT, INT, TEXT, columns

MATRICES = pa.list_(
    pa.struct(
        columns(
            role=TEXT,
            inputs=INT,
            outputs=INT,
            precision=TEXT,
            bits=FLOAT,
            kv_outputs=INT,
            experts=INT,
            copies=INT,
            layers=INT,
            group_inputs=INT,
        )
    )
)
ATTENTION_ROLES = (Role.QKV, Role.KV_EXPANSION, Role.REPEATED, Role.ATTENTION_OUTPUT)
MLP_ROLES = (Role.MLP_UP, Role.MLP_DOWN, Role.SHARED_DOWN)
SPLIT_BY_INPUTS = (Role.EMBEDDING, Role.ATTENTION_OUTPUT, Role.MLP_DOWN, Role.SHARED_DOWN)
NOT_SPLIT = (Role.ROUTER, Role.REPEATED)


class Matrix(NamedTuple):
    role: Role
    inputs: int
    outputs: int
    """For experts, the width of one."""
    precision: str
    bits: float
    """Of a weight, with its share of the scales and zero points."""
    kv_outputs: int = 0
    """Those of the outputs that are keys and values."""
    experts: int = 0
    copies: int = 1
    """How many of this size a layer stores: two or three for each expert, and none for a tied head."""
    layers: int = 1
    group_inputs: int = 0
    """Those that share a scale, or 0 where all do."""

    def weights(self) -> int:
        return self.layers * self.copies * self.inputs * self.outputs

    def stored_as(self, scheme: Scheme) -> "Matrix":
        bits = scheme.bits_a_weight(self.inputs, self.outputs)
        return self._replace(precision=scheme.precision, bits=bits, group_inputs=scheme.group_inputs())

    def on_rank(self, parallelism: Parallelism, kv_heads: int) -> "Matrix":
        """Past one head per rank, the projections of keys and values are copied."""
        tp = parallelism.tensor
        if self.role in NOT_SPLIT:
            return self
        if self.role == Role.EXPERTS:
            return self._replace(
                outputs=-(-self.outputs // parallelism.expert_slices()),
                experts=self.experts // parallelism.expert,
                copies=self.copies // parallelism.expert,
            )
        if self.role in SPLIT_BY_INPUTS:
            return self._replace(inputs=-(-self.inputs // tp))
        kv_outputs = self.kv_outputs // min(tp, kv_heads or tp)
        return self._replace(outputs=-(-(self.outputs - self.kv_outputs) // tp) + kv_outputs)
