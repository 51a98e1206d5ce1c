"""Reading config.json through transformers' own classes, which know each family's defaults."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError

EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
WINDOWS = ("sliding_window", "attention_chunk_size")


def read_config(folder: Path) -> Any:
    """The model's transformers config. Code that comes with a model is never run."""
    from transformers import CONFIG_MAPPING

    path = folder / "config.json"
    try:
        fields = json.loads(path.read_bytes())
        family = fields["model_type"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON object with a model_type: {error}") from error
    if not isinstance(family, str) or family not in CONFIG_MAPPING:
        raise InputError(f"{path}: transformers does not know the model_type {family!r}.")
    try:
        return CONFIG_MAPPING[family].from_dict(fields)
    except Exception as error:  # each config class validates in its own way
        raise InputError(f"{path} is malformed: {' '.join(str(error).split())}") from error


def setting(config: Any, *names: str) -> Any:
    """The first of these fields that the config sets. Where layers differ, the first layer's."""
    layer = config.per_layer_config[0] if getattr(config, "is_heterogeneous", False) else config
    return next((value for name in names if (value := getattr(layer, name, None))), None)


def experts_a_token(config: Any) -> int | None:
    """Some families list it by layer, and then it is the most."""
    chosen = setting(config, "num_experts_per_tok", "top_k_experts", "moe_topk", "moe_k")
    return chosen and int(np.max(chosen))


def _short_layers(text: Any) -> int:
    window = setting(text, *WINDOWS) or math.inf
    is_binding = window < (setting(text, "max_position_embeddings") or math.inf)
    kinds = getattr(text, "layer_types", None)
    if not kinds:
        return text.num_hidden_layers if is_binding else 0
    whole = {"full_attention", "hybrid"} | (
        set() if is_binding else {"sliding_attention", "chunked_attention"}
    )
    return sum(kind not in whole for kind in kinds)


def shape_of(config: Any) -> ModelShape:
    text = config.get_text_config(decoder=True)
    heads = setting(text, "num_attention_heads")
    if not heads:
        raise InputError(f"A {text.model_type} model has no attention heads to time.")
    width = setting(text, "moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim") or 0
    return ModelShape(
        family=text.model_type,
        layers=text.num_hidden_layers,
        hidden_size=text.hidden_size,
        q_heads=heads,
        kv_heads=setting(text, "num_key_value_heads") or heads,
        head_dim=setting(text, "head_dim") or text.hidden_size // heads,
        vocab_size=text.vocab_size,
        experts=setting(text, *EXPERT_COUNTS) or 0,
        max_context=setting(text, "max_position_embeddings"),
        mlp_width=int(np.max(width)) * (experts_a_token(text) or 1),  # some list it by layer
        short_layers=_short_layers(text),
        window=setting(text, *WINDOWS) if _short_layers(text) else None,
        experts_per_token=experts_a_token(text),
    )
