import pytest
from transformers import CONFIG_MAPPING

from inferlab.architecture.config import shape_of
from inferlab.architecture.operators import (
    AllReduce,
    Attention,
    Experts,
    MatMul,
    Role,
    dense_operators,
    operator_groups,
)
from inferlab.architecture.skeleton import build_skeleton

FAMILIES = "llama qwen2 qwen3 mistral gemma2 gemma3_text gpt2 gpt_neox phi phi3 starcoder2 olmo2 opt mixtral qwen3_moe"


@pytest.mark.parametrize("family", FAMILIES.split())
def test_the_operators_hold_the_matrices_and_norms_of_transformers_own_model(family):
    config = CONFIG_MAPPING[family]()
    parameters = dict(build_skeleton(config).named_parameters())
    in_layers = {name: each for name, each in parameters.items() if any(map(str.isdigit, name.split(".")))}
    matrices = sum(
        each.numel() for name, each in in_layers.items() if each.dim() > 1 and ".gate." not in name
    )
    uses = dense_operators(shape_of(config), 1)
    ours = 0
    for role, (operator, calls, _) in uses.items():
        if isinstance(operator, Experts):
            ours += calls * operator.weights * operator.count // operator.per_token
        elif isinstance(operator, MatMul) and role != Role.HEAD:
            ours += calls * operator.weights
    assert ours == matrices
    assert (Role.QK_NORM in uses) == any("q_norm" in name for name in parameters)


def test_ranks_split_the_products_and_add_two_all_reduces_a_layer():
    shape = shape_of(CONFIG_MAPPING["llama"]())
    whole, quarter = dense_operators(shape, 1), dense_operators(shape, 4)
    for role, use in whole.items():
        assert (quarter[role] != use) == use.operator.is_split
        if isinstance(use.operator, MatMul):
            assert 4 * quarter[role].operator.weights == use.operator.weights
    for tp, count in ((1, 0), (4, 2)):
        assert sum(isinstance(each, AllReduce) for each in operator_groups(shape, tp)[0].operators) == count


def test_layers_with_a_window_are_a_group_of_their_own():
    groups = operator_groups(shape_of(CONFIG_MAPPING["gemma2"]()))
    found = [
        (group.calls, each.window)
        for group in groups
        for each in group.operators
        if isinstance(each, Attention)
    ]
    assert found == [(13, None), (13, 4096)]
