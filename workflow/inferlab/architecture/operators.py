"""What one rank runs in a step, as typed operators. Sizes are those of one token, or of one row of logits."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from inferlab.architecture.shape import ModelShape

ACTIVATION_BYTES = 2
# What transformers' model classes do, which config.json does not say.
UNGATED_FAMILIES = frozenset(
    "bloom falcon gpt2 gpt_bigcode gpt_neo gpt_neox gptj mpt nemotron opt persimmon phi starcoder2".split()
)
UNROTATED_FAMILIES = frozenset("bloom gpt2 gpt_bigcode gpt_neo mpt opt".split())
QK_NORM_FAMILIES = frozenset("gemma3_text olmo2 olmo3 qwen3 qwen3_moe".split())


class Role(StrEnum):
    """The value is the operator's name in messages."""

    EMBEDDING = "the embedding"
    ATTENTION_NORM = "the norm before attention"
    QKV = "the QKV projection"
    QK_NORM = "the norm of queries and keys"
    ROPE = "the rotary embedding"
    REPEATED = "a projection that every rank repeats"
    KV_EXPANSION = "the expansion of the latent into keys and values"
    ATTENTION = "attention"
    ATTENTION_OUTPUT = "the attention's output projection"
    MLP_NORM = "the norm before the MLP"
    MLP_UP = "the MLP's up projection"
    MLP_ACTIVATION = "the MLP's activation"
    MLP_DOWN = "the MLP's down projection"
    ROUTER = "the router"
    EXPERTS = "the experts"
    SHARED_DOWN = "the shared expert's down projection"
    ALL_REDUCE = "an all-reduce"
    FINAL_NORM = "the final norm"
    HEAD = "the output head"
    SAMPLER = "the sampler"


@dataclass(frozen=True)
class MatMul:
    role: Role
    inputs: int
    outputs: int
    weight_bits: float
    is_split = True

    @property
    def weights(self) -> int:
        return self.inputs * self.outputs


@dataclass(frozen=True)
class Experts:
    count: int
    per_token: int | None
    weights: int
    """Of the experts that one token goes through."""
    weight_bits: float
    role = Role.EXPERTS
    is_split = True


@dataclass(frozen=True)
class Elementwise:
    role: Role
    values: int
    """Read and written."""
    is_split: bool = False
    """Whether its work shrinks with more ranks."""


@dataclass(frozen=True)
class Attention:
    q_heads: int
    kv_heads: int
    head_dim: int
    window: int | None
    role = Role.ATTENTION
    is_split = True


@dataclass(frozen=True)
class AllReduce:
    values: int
    ranks: int
    role = Role.ALL_REDUCE
    is_split = False


Operator = MatMul | Experts | Elementwise | Attention | AllReduce


class Group(NamedTuple):
    """Operators that run together, such as those of like layers."""

    calls: int
    sized_by: str
    """`tokens`, or `sequences` for rows of logits."""
    operators: tuple[Operator, ...]


def _feed_forward(shape: ModelShape, tp: int, bits: float) -> list[Operator]:
    hidden = shape.hidden_size
    width = -(-(shape.mlp_width or 4 * hidden) // tp)  # GPT-2's config leaves it out
    up_width = width if shape.family in UNGATED_FAMILIES else 2 * width
    if shape.experts:
        return [Experts(shape.experts, shape.experts_per_token, hidden * (up_width + width), bits)]
    return [
        MatMul(Role.MLP_UP, hidden, up_width, bits),
        Elementwise(Role.MLP_ACTIVATION, up_width + width, is_split=True),
        MatMul(Role.MLP_DOWN, width, hidden, bits),
    ]


def _layer(shape: ModelShape, tp: int, bits: float, window: int | None) -> tuple[Operator, ...]:
    rank, hidden = shape.on_rank(tp), shape.hidden_size
    queries, keys = rank.q_heads * rank.head_dim, rank.kv_heads * rank.head_dim
    all_reduce = [AllReduce(hidden, tp)] if tp > 1 else []
    operators: list[Operator] = [
        Elementwise(Role.ATTENTION_NORM, 2 * hidden),
        MatMul(Role.QKV, hidden, queries + 2 * keys, bits),
    ]
    if shape.family in QK_NORM_FAMILIES:
        operators.append(Elementwise(Role.QK_NORM, 2 * (queries + keys), is_split=True))
    if shape.family not in UNROTATED_FAMILIES:
        operators.append(Elementwise(Role.ROPE, 2 * (queries + keys), is_split=True))
    return (
        *operators,
        Attention(rank.q_heads, rank.kv_heads, rank.head_dim, window),
        MatMul(Role.ATTENTION_OUTPUT, queries, hidden, bits),
        *all_reduce,
        Elementwise(Role.MLP_NORM, 2 * hidden),
        *_feed_forward(shape, tp, bits),
        *all_reduce,
    )


def operator_groups(shape: ModelShape, tp: int = 1, weight_bits: float = 16) -> list[Group]:
    """The embedding and the head stay at 16 bits, as quantised checkpoints keep them."""
    hidden, vocabulary = shape.hidden_size, shape.on_rank(tp).vocab_size
    ends = (Elementwise(Role.EMBEDDING, 2 * hidden), Elementwise(Role.FINAL_NORM, 2 * hidden))
    head = (MatMul(Role.HEAD, hidden, vocabulary, 16), Elementwise(Role.SAMPLER, shape.vocab_size))
    groups = [
        Group(shape.layers - shape.short_layers, "tokens", _layer(shape, tp, weight_bits, None)),
        Group(shape.short_layers, "tokens", _layer(shape, tp, weight_bits, shape.window)),
        Group(1, "tokens", ends),
        Group(1, "sequences", head),
    ]
    return [group for group in groups if group.calls]


class Use(NamedTuple):
    operator: MatMul | Experts | Elementwise
    calls: int
    sized_by: str


def dense_operators(shape: ModelShape, tp: int) -> dict[Role, Use]:
    """Those whose time depends on one size alone, each with its calls in a step."""
    uses: dict[Role, Use] = {}
    for calls, sized_by, operators in operator_groups(shape, tp):
        for operator in operators:
            if not isinstance(operator, Attention | AllReduce):
                earlier = uses[operator.role].calls if operator.role in uses else 0
                uses[operator.role] = Use(operator, earlier + calls, sized_by)
    return uses
