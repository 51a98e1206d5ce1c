"""The ways in which weights are stored, and the bits that each really takes."""

from typing import Literal, NamedTuple

Weights = Literal["fp32", "bf16", "fp8", "nvfp4", "mxfp4", "int4"]
KvCache = Literal["fp32", "bf16", "fp8"]
KV_BITS = {"fp32": 32.0, "bf16": 16.0, "fp8": 8.0}
SCALE_BITS, USUAL_GROUP = 16, 128


class Scheme(NamedTuple):
    precision: str
    """One of `Weights`, `fp8_block`, or a name of another width such as `int8`."""
    bits: float
    group: int | None = None
    """The weights that share a scale. None is a whole row."""
    group_bits: float = 0
    """Of a group's scale and zero point."""
    input_bits: float = 0
    """Of what is stored for each input, such as GPTQ's index of its group."""

    def bits_a_weight(self, inputs: int, outputs: int) -> float:
        return self.bits + self.group_bits / (self.group or inputs) + self.input_bits / outputs


def integers(bits: int, group: int | None = USUAL_GROUP, has_zero_points: bool = True) -> Scheme:
    if not 1 <= bits <= 16:
        raise ValueError(f"{bits} bits is no width of a weight")
    return Scheme(f"int{bits}", bits, group, SCALE_BITS + (bits if has_zero_points else 0))


SCHEMES = {
    "fp32": Scheme("fp32", 32),
    "bf16": Scheme("bf16", 16),
    "fp8": Scheme("fp8", 8),
    "mxfp8": Scheme("fp8", 8, group=32, group_bits=8),
    "nvfp4": Scheme("nvfp4", 4, group=16, group_bits=8),
    "mxfp4": Scheme("mxfp4", 4, group=32, group_bits=8),
    "int4": integers(4),
}


def fp8_blocks(weights: int) -> Scheme:
    return Scheme("fp8_block", 8, group=weights, group_bits=32)


def family_of(precision: str) -> str:
    return precision.removesuffix("_block")
