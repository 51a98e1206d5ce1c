"""A model's memory: its weights, and what its layers keep for each sequence."""

import math
from collections import Counter
from typing import Any, NamedTuple

from inferlab.architecture.matrix import ATTENTION_ROLES, MATRICES, MLP_ROLES, Matrix
from inferlab.architecture.operators import Role
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.precision import SCHEMES, family_of
from inferlab.architecture.shape import heads_split
from inferlab.errors import InputError
from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable

_OF_THE_MODEL = columns(
    parameters=INT,
    active_parameters=INT,
    kv_bits=FLOAT,
    experts_per_token=nullable(INT),
    max_context=nullable(INT),
    origin=TEXT,
    has_other_parts=BOOL,
    has_own_code=BOOL,
    has_mtp_head=BOOL,
    is_from_modelopt=BOOL,
    state_groups=INT,
    matrices=MATRICES,
)
# A row for each group of like layers.
SIZING = columns(
    _OF_THE_MODEL,
    layers=INT,
    kind=TEXT,
    q_heads=INT,
    kv_heads=INT,
    head_values=INT,
    multi_head_values=INT,
    window=nullable(INT),
    state_bytes=INT,
    fp8_extra_bytes=INT,
)
ONE_GPU = Parallelism()
CHECKPOINT = "as the checkpoint states"


class LayerCache(NamedTuple):
    kind: str
    q_heads: int = 0
    kv_heads: int = 0
    """One for a latent, which every rank holds whole."""
    head_values: int = 0
    """Keys and values of one head for one token."""
    multi_head_values: int = 0
    """What a token would take if every query head had its own."""
    window: int | None = None
    state_bytes: int = 0
    """A recurrent layer's, whatever the length."""
    fp8_extra_bytes: int = 0
    """What a token takes in an FP8 cache beyond a byte for each value."""

    def tokens(self, context: int) -> int:
        return min(context, self.window or context)

    def token_bytes(self, bits: float, tp: int) -> float:
        """Past one head per rank, heads are copied."""
        extra = self.fp8_extra_bytes if bits == 8 else 0
        return -(-self.kv_heads // tp) * self.head_values * bits / 8 + extra


class Sizing(NamedTuple):
    """Bytes are those of one rank."""

    parameters: int
    active_parameters: int
    layers: list[LayerCache]
    matrices: tuple[Matrix, ...]
    kv_bits: float = 16
    experts_per_token: int | None = None
    max_context: int | None = None
    origin: str = CHECKPOINT
    """Where the weights' precision comes from."""
    has_other_parts: bool = False
    """Such as a vision tower."""
    has_own_code: bool = False
    has_mtp_head: bool = False
    """For multi-token prediction."""
    is_from_modelopt: bool = False
    state_groups: int = 1
    """Of a recurrent layer's heads. Ranks divide them, unless there is only one."""

    def experts(self) -> int:
        return max(matrix.experts for matrix in self.matrices)

    def weights_precision(self) -> str:
        """That of most of the layers' weights."""
        weights = Counter[str]()
        for matrix in self.matrices:
            if matrix.role not in (Role.EMBEDDING, Role.HEAD):
                weights[family_of(matrix.precision)] += matrix.weights()
        return max(weights, key=weights.__getitem__)

    def is_stored_as(self, weights: str) -> bool:
        """FP8 may have block scales or not, unless they are asked for."""
        has_it = any(matrix.precision.startswith(weights) for matrix in self.matrices)
        return has_it and self.weights_precision() == family_of(weights)

    def stored_as(self, weights: str | None = None, kv_bits: float | None = None) -> "Sizing":
        """As a checkpoint of that precision would hold it. None leaves it as it is."""
        sizing = self._replace(kv_bits=kv_bits or self.kv_bits)
        if weights is None:
            return sizing
        scheme = SCHEMES[weights]
        if scheme.bits < 16 and self.is_stored_as(weights):
            return sizing
        roles = [*MLP_ROLES, Role.EXPERTS]
        if scheme.bits >= 16:
            roles = list(Role)
        elif not self.experts() or not scheme.precision.endswith("fp4"):  # as most such checkpoints have it
            roles += ATTENTION_ROLES
        matrices = tuple(
            each.stored_as(scheme if each.role in roles else SCHEMES["bf16"]) for each in self.matrices
        )
        if matrices == self.matrices:
            return sizing
        origin = "as was asked, not as the checkpoint states"
        return sizing._replace(matrices=matrices, origin=origin, is_from_modelopt=False)

    def on_rank(self, parallelism: Parallelism) -> list[Matrix]:
        kv_heads = max(layer.kv_heads for layer in self.layers)
        return [matrix.on_rank(parallelism, kv_heads) for matrix in self.matrices]

    def weight_bytes(self, parallelism: Parallelism = ONE_GPU) -> int:
        norms_and_biases = self.parameters - sum(matrix.weights() for matrix in self.matrices)
        bits = sum(matrix.weights() * matrix.bits for matrix in self.on_rank(parallelism))
        widest = max(16, *(matrix.bits for matrix in self.matrices))
        return math.ceil((bits + norms_and_biases * widest / parallelism.tensor) / 8)

    def kv_bytes(self, context: int, tp: int = 1) -> int:
        """Of one sequence."""
        return math.ceil(
            sum(each.tokens(context) * each.token_bytes(self.kv_bits, tp) for each in self.layers)
        )

    def token_bytes(self, tp: int = 1) -> int:
        """Of a token that is still within every window."""
        return self.kv_bytes(1, tp)

    def multi_head_bytes(self, context: int) -> int:
        """The same layers with no shared heads, latents or windows, on one device."""
        return math.ceil(context * sum(each.multi_head_values for each in self.layers) * self.kv_bits / 8)

    def state_bytes(self, tp: int = 1) -> int:
        return -(-sum(each.state_bytes for each in self.layers) // tp)

    def describe_precision(self) -> str:
        weights, bits = Counter[str](), Counter[str]()
        for matrix in self.matrices:
            weights[family_of(matrix.precision)] += matrix.weights()
            bits[family_of(matrix.precision)] += round(matrix.weights() * matrix.bits)
        shares = [
            f"{100 * count / weights.total():.1f}% of the weights are {name} at {bits[name] / count:.3g} bits each"
            for name, count in weights.most_common()
            if count
        ]
        if len(shares) == 1:
            stored = f"all weights are {self.weights_precision()}"
        else:
            stored = f"{' and '.join(shares)}, scales included"
        assumed = f"{stored}, {self.origin}; the KV cache has {self.kv_bits:g} bits"
        return f"{assumed}; only the language model is loaded" if self.has_other_parts else assumed

    def why_not_split(self, parallelism: Parallelism) -> str | None:
        tp, ep, experts = parallelism.tensor, parallelism.expert, self.experts()
        attending = {(layer.q_heads, layer.kv_heads) for layer in self.layers if layer.kv_heads}
        for q_heads, kv_heads in sorted(attending):
            if not heads_split(q_heads, kv_heads, tp):
                working = [
                    degree
                    for degree in range(1, q_heads + 1)
                    if all(heads_split(*each, degree) for each in attending)
                ]
                return (
                    f"Tensor parallelism {tp} does not divide {q_heads} query heads and {kv_heads} KV heads. "
                    f"The nearest that does is {min(working, key=lambda degree: abs(degree - tp))}."
                )
        if ep > 1 and not experts:
            return f"Expert parallelism {ep} needs experts, and this model has none. Use 1."
        if experts % ep or parallelism.gpus() % ep:
            shared = math.gcd(experts, parallelism.gpus())
            working = [degree for degree in range(1, shared + 1) if shared % degree == 0]
            return (
                f"Expert parallelism {ep} must divide both the {experts} experts and the replica's "
                f"{parallelism.gpus()} GPUs (TP × DP). The nearest that does is "
                f"{min(working, key=lambda degree: abs(degree - ep))}."
            )
        return None

    def require_split(self, parallelism: Parallelism) -> None:
        if reason := self.why_not_split(parallelism):
            raise InputError(reason)

    def rows(self) -> list[dict[str, Any]]:
        shared = {name: getattr(self, name) for name in _OF_THE_MODEL.names}
        shared["matrices"] = [matrix._asdict() | {"role": matrix.role.name} for matrix in self.matrices]
        return [shared | {"layers": count} | layer._asdict() for layer, count in Counter(self.layers).items()]

    @classmethod
    def of(cls, table: Any) -> "Sizing":
        rows, layers = table.to_dict("records"), []
        for row in rows:
            for name in ("window", "experts_per_token", "max_context"):
                row[name] = None if math.isnan(row[name]) else int(row[name])
            layers += [LayerCache(*(row[name] for name in LayerCache._fields))] * row["layers"]
        shared = {name: rows[0][name] for name in _OF_THE_MODEL.names if name in rows[0]}
        shared["matrices"] = tuple(
            Matrix(**each | {"role": Role[each["role"]]}) for each in shared["matrices"]
        )
        return cls(layers=layers, **shared)
