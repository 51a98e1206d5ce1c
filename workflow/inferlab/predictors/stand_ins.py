"""Estimates for the operators that a model runs and its timings lack, so that none is priced at 0."""

from dataclasses import replace

from inferlab.architecture.operators import (
    ACTIVATION_BYTES,
    Elementwise,
    MatMul,
    Role,
    Use,
    dense_operators,
)
from inferlab.architecture.shape import ModelShape
from inferlab.formats.operator_names import roles_by_name
from inferlab.predictors.fitted import Fitted
from inferlab.predictors.parts import Part

INTERVAL = (0.5, 2.0)  # assumed, since nothing was timed to hold a stand-in against
SMALLEST_KERNEL_MS = 0.002  # what a norm of one token takes in published kernel timings
# A norm is the most like the others. A gather or a sampler does more than pass over its values.
DONORS = (Role.ATTENTION_NORM, Role.MLP_NORM, Role.FINAL_NORM, Role.MLP_ACTIVATION, Role.ROPE)


def _head(head: MatMul, qkv: MatMul, fitted: Fitted) -> Fitted:
    ratio = head.outputs / qkv.outputs
    return replace(fitted, weights={formula: weight * ratio for formula, weight in fitted.weights.items()})


def _like_another(operator: Elementwise, donor: Elementwise, fitted: Fitted) -> Fitted:
    """The same launch, and the rest in proportion to the values."""
    ratio = operator.values / donor.values
    weights = {
        formula: weight if formula == "1" else weight * ratio for formula, weight in fitted.weights.items()
    }
    return Fitted(weights, INTERVAL, fitted.ranges)


def _at_memory_speed(operator: Elementwise, product: MatMul, fitted: Fitted) -> Fitted:
    """A product of few tokens takes as long as reading its weights, which gives the memory's speed."""
    reading_ms, _ = fitted.scalar()(size=1)
    ms_a_byte = reading_ms / (product.weights * product.weight_bits / 8)
    weights = {"1": SMALLEST_KERNEL_MS, "size": operator.values * ACTIVATION_BYTES * ms_a_byte}
    return Fitted(weights, INTERVAL, fitted.ranges)


def _stand_in(use: Use, uses: dict[Role, Use], timed: dict[Role, Fitted]) -> tuple[Fitted, str] | None:
    """A fit, and how it was made."""
    operator, qkv = use.operator, uses[Role.QKV].operator
    if isinstance(operator, MatMul) and operator.role == Role.HEAD:
        if Role.QKV in timed and isinstance(qkv, MatMul):
            return _head(operator, qkv, timed[Role.QKV]), "from the QKV projection by width"
    elif isinstance(operator, Elementwise):
        for role in DONORS:
            if role in timed and isinstance(donor := uses[role].operator, Elementwise):
                return _like_another(operator, donor, timed[role]), f"from {role} by size"
        for role in (Role.HEAD, Role.MLP_UP, Role.QKV):
            if role in timed and isinstance(product := uses[role].operator, MatMul):
                return _at_memory_speed(operator, product, timed[role]), "from the speed of memory"
    return None


def stand_ins(parts: dict[str, Part], shape: ModelShape, tp: int) -> tuple[dict[str, Part], list[Role]]:
    """The estimated parts by name, and the operators for which no estimate can be made."""
    uses, roles = dense_operators(shape, tp), roles_by_name(parts)
    covered = {role for each in roles.values() for role in each}
    timed = {each[0]: parts[name].fitted for name, each in roles.items() if each and each[0] in uses}
    if "layer" in parts:  # a whole layer tells the time of none of its operators
        del timed[roles["layer"][0]]
    found = {role: _stand_in(use, uses, timed) for role, use in uses.items() if role not in covered}
    estimated = {}
    for role, stand_in in found.items():
        if stand_in:
            fitted, how = stand_in
            alike = [other for other, each in found.items() if each and each[1] == how]
            note = f"the time of {' and '.join(alike)} is estimated {how}"
            name = "lm_head" if role == Role.HEAD else f"estimated_{role.name.lower()}"
            estimated[name] = Part(fitted, uses[role].sized_by, uses[role].calls, (note,))
    # A small operator lacks an estimate only when a product is missing too, which is the one to name.
    lacking = [role for role in found if not found[role] and not isinstance(uses[role].operator, Elementwise)]
    return estimated, lacking
