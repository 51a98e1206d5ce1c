"""A model's design and tensor shapes, read off its skeleton."""

from collections import Counter
from typing import Any

from torch import nn

from inferlab.architecture.config import EXPERT_COUNTS, context_of, experts_a_token, setting, shape_of
from inferlab.architecture.sizing import Sizing
from inferlab.records.tables import Row


def _position_encoding(model: Any) -> str:
    config, names = model.config, dict(model.named_modules())
    if setting(config, "alibi") or config.model_type in ("bloom", "mpt"):
        return "ALiBi"
    if any("Rotary" in type(module).__name__ for module in names.values()) or setting(config, "rotary_dim"):
        rope = setting(config, "rope_parameters") or {}
        variants = [each for each in rope.values() if isinstance(each, dict)] or [rope]
        details = [
            f"{each['rope_type']}, base {each['rope_theta']:,.0f}"
            for each in variants
            if "rope_theta" in each
        ]
        return "rotary" + (f" ({'; '.join(details)})" if details else "")
    tables = [name for name, module in names.items() if isinstance(module, nn.Embedding)]
    return "learned" if any("pos" in name or "wpe" in name for name in tables) else "none found"


def _feed_forward(model: Any) -> str:
    config, names = model.config, [name for name, _ in model.named_parameters()]
    activation = setting(
        config, "mlp_hidden_act", "hidden_activation", "hidden_act", "activation_function", "activation"
    )
    is_gated = any(
        word in name for name in names for word in ("gate_proj", "gate_up_proj", ".w3.", "input_linear")
    )
    variant = f"{'gated' if is_gated else 'ungated'} {activation or ''}".strip()
    variant = {"gated silu": "SwiGLU", "gated gelu": "GeGLU", "gated gelu_pytorch_tanh": "GeGLU"}.get(
        variant, variant
    )
    if any(".experts." in name for name in names):
        chosen = experts_a_token(config)
        return f"{variant}, {chosen or 'some'} of {setting(config, *EXPERT_COUNTS)} experts per token"
    has_mlp = any(word in name for name in names for word in ("mlp", "ffn", "feed_forward", "fc1"))
    return variant if has_mlp else "none found"


def _normalisation(model: Any) -> str:
    classes = {type(module).__name__ for module in model.modules()}
    kinds = [kind for kind in ("RMSNorm", "LayerNorm") if any(kind in name for name in classes)]
    return " and ".join(kinds) or "none found"


def facts(model: Any, sizing: Sizing) -> Row:
    attending = [layer for layer in sizing.layers if layer.kv_heads]
    gqa_ratio = None
    if attending and not attending[0].kind.startswith("latent"):
        gqa_ratio = sum(each.q_heads for each in attending) / sum(each.kv_heads for each in attending)
    return {
        "family": model.config.model_type,
        "max_context": context_of(model.config),
        "position_encoding": _position_encoding(model),
        "normalisation": _normalisation(model),
        "feed_forward": _feed_forward(model),
        "gqa_ratio": gqa_ratio,
        "dimensions": shape_of(model.config).dimensions() if attending else "no attention",
    }


def _shape(*sizes: object) -> str:
    return " × ".join(map(str, sizes))


def tensors(model: Any, sizing: Sizing, tokens: int | None) -> list[Row]:
    """From ids to logits, with each distinct kind of layer once."""
    length = tokens or "tokens"
    vocabulary, hidden = model.get_input_embeddings().weight.shape
    rows: list[Row] = [
        {"stage": "token ids", "output": _shape(length)},
        {"stage": "embedding", "weight": _shape(vocabulary, hidden), "output": _shape(length, hidden)},
    ]
    layers = max((each for each in model.modules() if isinstance(each, nn.ModuleList)), key=len)
    matrices: Counter[tuple[str, str, str | None]] = Counter()
    for layer in layers:
        for name, weight in layer.named_parameters():
            if weight.dim() > 1 and not name.endswith("bias"):
                owner = layer.get_submodule(name.rpartition(".")[0])
                width = setting(owner, "out_features", "nf")  # the second is GPT-2's name for it
                matrices[
                    name.removesuffix(".weight"), _shape(*weight.shape), width and _shape(length, width)
                ] += 1
    rows += [
        {"stage": name, "layers": count, "weight": weight, "output": output}
        for (name, weight, output), count in matrices.items()
    ]
    rows += [
        {"stage": f"keys and values, {layer.kind}", "layers": count}
        | {"output": _shape(layer.kv_heads, layer.tokens(tokens) if tokens else length, layer.head_values)}
        for layer, count in Counter(sizing.layers).items()
        if layer.kv_heads
    ]
    rows.append(
        {
            "stage": "logits of the last token",
            "weight": _shape(vocabulary, hidden),
            "output": _shape(vocabulary),
        }
    )
    return [row | {"position": position} for position, row in enumerate(rows)]
