"""What each layer keeps for a sequence, read off the cache that a pass of the skeleton leaves behind.

Field names differ from family to family, and the tensors do not.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache
from transformers.cache_utils import get_layer_types_and_kwargs
from transformers.utils import logging

from inferlab.architecture.config import (
    EXPERT_COUNTS,
    briefly,
    context_of,
    experts_a_token,
    has_mtp_head,
    setting,
)
from inferlab.architecture.quantisation import quantisation_of
from inferlab.architecture.sizing import CHECKPOINT, LayerCache, Sizing
from inferlab.architecture.skeleton import build_skeleton, parameters_of
from inferlab.architecture.tensors import matrices_of
from inferlab.errors import InputError

STATE_GROUPS = ("n_groups", "mamba_n_groups", "mamba_ngroups", "linear_num_key_heads")
RECURRENT_TYPES = {"linear_attention", "conv", "hybrid", "hybrid_sliding"}
KNOWN_TYPES = RECURRENT_TYPES | {
    "full_attention",
    "sliding_attention",
    "chunked_attention",
    "indexed_attention",
}
PROBE_TOKENS = 8
FP8_GROUP, FP8_SCALE_BYTES = 128, 4


class _Unrouted(nn.Module):
    """Routing depends on values, which meta tensors lack. Experts keep nothing between tokens."""

    def forward(self, hidden: Tensor, *_: object, **__: object) -> Tensor:
        return hidden


def _experts(model: Any) -> Iterator[tuple[str, nn.Module]]:
    return ((name, module) for name, module in list(model.named_modules()) if name.endswith(".experts"))


def _probe(model: Any) -> list[Any]:
    for name, _ in _experts(model):
        model.set_submodule(name, _Unrouted())
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # or it warns of slow kernels, in a pass that computes nothing
    try:
        with torch.no_grad():
            output = model(torch.zeros(1, PROBE_TOKENS, dtype=torch.long, device="meta"), use_cache=True)
        return list(next(value for value in output.values() if isinstance(value, Cache)).layers)
    except Exception as error:
        raise InputError(
            f"The cache of a {model.config.model_type} model cannot be worked out without its weights "
            f"({type(error).__name__}: {briefly(error)})."
        ) from error
    finally:
        logging.set_verbosity(verbosity)


def _tensors(cached: Any, *names: str) -> list[Tensor]:
    return [each for name in names for each in getattr(cached, name, {}).values() if isinstance(each, Tensor)]


def _latent(config: Any, kind: str, window: int | None) -> LayerCache:
    """Servers keep the latent, even for families whose code in transformers expands it."""
    heads, rope = config.num_attention_heads, config.qk_rope_head_dim
    expanded = heads * (config.qk_nope_head_dim + rope + config.v_head_dim)
    return LayerCache(f"latent {kind}", heads, 1, config.kv_lora_rank + rope, expanded, window)


def _layer(config: Any, kind: str, window: int | None, cached: Any) -> LayerCache:
    keys = getattr(cached, "keys", None)
    layer = LayerCache("no cache" if kind.endswith("attention") else kind)
    if keys is not None and keys.numel():
        heads, width = config.num_attention_heads, keys.shape[-1] + cached.values.shape[-1]
        layer = LayerCache(kind, heads, keys.shape[1], width, heads * width, window)
        if getattr(config, "kv_lora_rank", None):
            layer = _latent(config, kind, window)
        index = sum(each.numel() for each in _tensors(cached, "compressed_states")) // PROBE_TOKENS
        layer = layer._replace(head_values=layer.head_values + index // layer.kv_heads)
        if layer.kind == "latent indexed_attention":
            # vLLM's sparse kernels keep a scale for each group of the latent and the index, and RoPE in 16 bits.
            scales = (config.kv_lora_rank + index) // FP8_GROUP
            layer = layer._replace(fp8_extra_bytes=scales * FP8_SCALE_BYTES + config.qk_rope_head_dim)
    state_bytes = sum(each.nbytes for each in _tensors(cached, "conv_states", "recurrent_states"))
    return layer._replace(
        kind=kind if state_bytes else layer.kind.replace("dummy", "no cache"), state_bytes=state_bytes
    )


def sizing_of(config: Any) -> Sizing:
    text = config.get_text_config(decoder=True)
    if unknown := set(getattr(text, "layer_types", None) or ()) - KNOWN_TYPES - {"moe", "mlp"}:
        raise InputError(f"The layer type {min(unknown)} of this {text.model_type} model is not known.")
    model = build_skeleton(config)
    parameters, routed = parameters_of(model), sum(parameters_of(module) for _, module in _experts(model))
    experts, chosen = setting(text, *EXPERT_COUNTS), experts_a_token(text)
    idle = routed * (experts - chosen) // experts if isinstance(experts, int) and chosen else 0
    quantisation = quantisation_of(config)
    matrices = matrices_of(model, text.hidden_size, quantisation)

    try:
        kinds, options = get_layer_types_and_kwargs(text)
    except AttributeError as error:
        raise InputError(f"The layer types of this {text.model_type} config need {error.name}.") from error
    described = list(
        zip(text.per_layer_config, kinds, [each.get("sliding_window") for each in options], strict=False)
    )
    if setting(text, "kv_lora_rank") and set(kinds) == {"full_attention"}:
        layers = [_latent(*each) for each in described]
    else:
        layers = [_layer(*each, cached) for each, cached in zip(described, _probe(model), strict=False)]
    recurrent = sum(kind in RECURRENT_TYPES for kind in kinds)
    if recurrent != sum(layer.state_bytes > 0 for layer in layers) or not any(
        layer.kv_heads or layer.state_bytes for layer in layers
    ):
        raise InputError(f"A {text.model_type} model keeps its state in a way that is not known.")
    origin = CHECKPOINT
    if quantisation.unknown_method:
        origin = (
            f"which is too much, since the checkpoint's method {quantisation.unknown_method} is not known"
        )
    return Sizing(
        parameters=parameters,
        active_parameters=parameters - idle,
        layers=layers,
        matrices=matrices,
        kv_bits=quantisation.kv_bits,
        experts_per_token=chosen,
        max_context=context_of(text),
        origin=origin,
        has_other_parts=text is not config,
        has_own_code=bool(getattr(config, "auto_map", None)),
        has_mtp_head=has_mtp_head(text),
        is_from_modelopt=quantisation.is_from_modelopt,
        state_groups=(recurrent and setting(text, *STATE_GROUPS)) or 1,
    )
