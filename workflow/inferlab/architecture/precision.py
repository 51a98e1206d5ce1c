"""The ways in which weights are stored, and the bits that each really takes."""

import math
from typing import Annotated, Literal, NamedTuple

from inferlab.settings import spelled_as

# As vLLM, torch and model cards spell them. Formats that take the same memory and time share a name.
_FLOATS = {
    None: "auto",
    "fp32": "float32 f32 float",
    "bf16": "bfloat16 fp16 float16 f16 half",
    "fp8": "float8 fp8_e4m3 fp8_e5m2 fp8_e4m3fn fp8e4m3 fp8e5m2 e4m3 e5m2 float8_e4m3fn float8_e5m2 fp8_ds_mla fp8_inc",
}
_QUANTISED = {
    "fp8": f"{_FLOATS['fp8']} fp8_dynamic fp8_per_tensor fp8_per_channel w8a8_fp8 fbgemm_fp8 modelopt",
    "fp8_block": "fp8_per_block block_fp8",
    "nvfp4": "fp4 modelopt_fp4",
    "mxfp4": "gpt_oss_mxfp4",
    "int8": "w8a16 int8_per_channel_weight_only",
    "int4": "awq awq_marlin auto_awq gptq gptq_marlin auto_gptq w4a16 int4_awq awq_int4 gptq_int4 moe_wna16 4bit 4_bit",
}
Weights = Annotated[
    Literal["fp32", "bf16", "fp8", "fp8_block", "nvfp4", "mxfp4", "int8", "int4"] | None,
    spelled_as(_FLOATS | _QUANTISED),
]
KvCache = Annotated[Literal["fp32", "bf16", "fp8"] | None, spelled_as(_FLOATS)]
WEIGHT_ONLY = "_a16"
"""After a floating-point precision whose weights are widened to 16 bits for the product."""
KV_BITS = {"fp32": 32.0, "bf16": 16.0, "fp8": 8.0}
SCALE_BITS, USUAL_GROUP = 16, 128


class Scheme(NamedTuple):
    precision: str
    """One of `Weights`, perhaps `WEIGHT_ONLY`, or a name of another width such as `int3`."""
    bits: float
    group: int | None = None
    """The weights that share a scale. None is a whole row."""
    group_bits: float = 0
    """Of a group's scale and zero point."""
    input_bits: float = 0
    """Of what is stored for each input, such as GPTQ's index of its group."""

    def bits_a_weight(self, inputs: int, outputs: int) -> float:
        return self.bits + self.group_bits / (self.group or inputs) + self.input_bits / outputs

    def group_inputs(self) -> int:
        """The neighbouring inputs that share a scale. A block is square."""
        return math.isqrt(self.group or 0) if self.precision.startswith("fp8_block") else self.group or 0

    def weight_only(self) -> "Scheme":
        return self._replace(precision=self.precision + WEIGHT_ONLY)


def integers(bits: int, group: int | None = USUAL_GROUP, has_zero_points: bool = True) -> Scheme:
    if not 1 <= bits <= 16:
        raise ValueError(f"{bits} bits is no width of a weight")
    return Scheme(f"int{bits}", bits, group, SCALE_BITS + (bits if has_zero_points else 0))


def fp8_blocks(weights: int) -> Scheme:
    return Scheme("fp8_block", 8, group=weights, group_bits=32)


SCHEMES = {
    "fp32": Scheme("fp32", 32),
    "bf16": Scheme("bf16", 16),
    "fp8": Scheme("fp8", 8),
    "fp8_block": fp8_blocks(USUAL_GROUP**2),
    "mxfp8": Scheme("fp8", 8, group=32, group_bits=8),
    "nvfp4": Scheme("nvfp4", 4, group=16, group_bits=8),
    "mxfp4": Scheme("mxfp4", 4, group=32, group_bits=8),
    "int8": integers(8),
    "int4": integers(4),
}


def family_of(precision: str) -> str:
    return precision.removesuffix(WEIGHT_ONLY).removesuffix("_block")
