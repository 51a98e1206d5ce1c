"""Reading a model's matrices off its skeleton. Their names say what they do, and so how ranks divide them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from torch import nn

from inferlab.architecture.matrix import ATTENTION_ROLES, MLP_ROLES, Matrix
from inferlab.architecture.operators import Role
from inferlab.architecture.quantisation import Quantisation

HEADS = ("lm_head", "embed_out")
ROUTERS = re.compile(r"\.(gate|router|shared_expert_gate)(\.\w+)?$")
REPEATED = re.compile(r"\.(q_a_proj|kv_a_proj_with_mqa|\w+_latent_proj|indexer\.\w+)$")
OUTPUTS = "o_proj out_proj down_proj c_proj dense dense_4h_to_h fc2 fc_out w2 wo output_linear".split()
MLPS = re.compile(r"\.(\w*mlp|feed_forward|ffn|shared_experts?|fc[12]|up_proj|down_proj)\b")


def _role(name: str, module: nn.Module) -> Role:
    leaf = name.rpartition(".")[2]
    if leaf in HEADS:
        return Role.HEAD
    if isinstance(module, nn.Embedding):
        return Role.EMBEDDING
    if ROUTERS.search(name):
        return Role.ROUTER
    if REPEATED.search(name):
        return Role.REPEATED
    if leaf == "kv_b_proj":
        return Role.KV_EXPANSION
    if leaf not in OUTPUTS:
        return Role.MLP_UP if MLPS.search(name) else Role.QKV
    if "shared" in name:
        return Role.SHARED_DOWN
    return Role.MLP_DOWN if MLPS.search(name) else Role.ATTENTION_OUTPUT


def _experts(module: nn.Module, hidden: int) -> Matrix:
    """Families stack their experts in one tensor or list them, with either side first."""
    stacked = [each for name, each in module.named_parameters() if each.dim() > 1 and "bias" not in name]
    down = stacked[-1]
    count = len(module) if isinstance(module, nn.ModuleList) else down.shape[0]
    inputs, width = down.shape[-2:]
    if width == hidden:
        inputs, width = width, inputs
    copies = sum(each.numel() for each in stacked) // (inputs * width)
    return Matrix(Role.EXPERTS, inputs, width, "bf16", 16, experts=count, copies=copies)


def _named_matrices(model: Any, hidden: int) -> Iterator[tuple[str, Matrix]]:
    stored = set[int]()
    for name, module in model.named_modules():
        weight = getattr(module, "weight", None)
        if name.endswith(".experts"):
            yield name, _experts(module, hidden)
        elif ".experts." not in name and isinstance(weight, nn.Parameter) and weight.dim() == 2:
            outputs, inputs = weight.shape
            if isinstance(module, nn.Embedding) or type(module).__name__ == "Conv1D":
                inputs, outputs = outputs, inputs
            kv_outputs = outputs if name.endswith((".k_proj", ".v_proj")) else 0
            copies = int(id(weight) not in stored)
            stored.add(id(weight))
            yield name, Matrix(_role(name, module), inputs, outputs, "bf16", 16, kv_outputs, copies=copies)


def matrices_of(model: Any, hidden: int, quantisation: Quantisation) -> tuple[Matrix, ...]:
    """A module's projections of one input are fused, as servers do. Like ones are counted together."""
    fused: dict[object, Matrix] = {}
    for name, matrix in _named_matrices(model, hidden):
        if matrix.role != Role.EMBEDDING and matrix.copies:
            is_usual = matrix.role in (*ATTENTION_ROLES, *MLP_ROLES, Role.EXPERTS)
            matrix = matrix.stored_as(quantisation.scheme_of(name, is_usual))
        key: object = name
        if matrix.role in (Role.QKV, Role.MLP_UP, Role.REPEATED):
            key = (name.rpartition(".")[0], matrix.role, matrix.inputs, matrix.precision)
        if earlier := fused.get(key):
            outputs = earlier.outputs + matrix.outputs
            matrix = matrix._replace(
                outputs=outputs,
                kv_outputs=earlier.kv_outputs + matrix.kv_outputs,
                bits=(earlier.bits * earlier.outputs + matrix.bits * matrix.outputs) / outputs,
            )
        fused[key] = matrix
    if not any(matrix.role == Role.HEAD for matrix in fused.values()):
        embedding = next(matrix for matrix in fused.values() if matrix.role == Role.EMBEDDING)
        fused["lm_head"] = Matrix(Role.HEAD, hidden, embedding.inputs, "bf16", 16, copies=0)
    return tuple(matrix._replace(layers=count) for matrix, count in Counter(fused.values()).items())
