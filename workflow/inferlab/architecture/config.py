"""Reading config.json through transformers' own classes, which know each family's defaults."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from inferlab.architecture.model_files import quantisation_file
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError

EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
LAYER_COUNTS, MAX_LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers"), 1024
WINDOWS = ("sliding_window", "attention_chunk_size")
CONTEXTS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length")
# With these, the config's context is already the extended one.
SCALED_ROPE_TYPES, SCALED_FAMILY = ("su", "longrope", "llama3"), "gemma3"
MTP_LAYERS = ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules", "num_mtp_layers")
UNSTATED_MTP_FAMILIES = ("qwen3_next",)


def _read_object(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a JSON object.")
    return fields


def _family(path: Path, fields: dict[str, Any]) -> str:
    """Some models give a name of their own to a family that transformers knows, and name its class."""
    from transformers import CONFIG_MAPPING
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    if "model_type" not in fields:
        raise InputError(f"{path} is not a JSON object with a model_type.")
    if isinstance(family := fields["model_type"], str) and family in CONFIG_MAPPING:
        return family
    for other, name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.items():
        if fields.get("architectures") == [name]:
            return str(other)
    raise InputError(f"{path}: transformers does not know the model_type {family!r:.80}.")


def _require_few_layers(path: Path, fields: Any) -> None:
    """Before a config class lists them all."""
    if isinstance(fields, dict):
        for name in LAYER_COUNTS:
            if isinstance(count := fields.get(name), int) and count > MAX_LAYERS:
                raise InputError(f"{path}: {name} must be from 1 to {MAX_LAYERS}.")
        _require_few_layers(path, fields.get("text_config"))


def briefly(error: Exception) -> str:
    """Its start names the field, and its end often the value."""
    text = " ".join(str(error).split())
    return text if len(text) <= 300 else f"{text[:200]} … {text[-100:]}"


def read_config(location: Path) -> Any:
    """The transformers config in that folder or file. Code that comes with a model is never run."""
    from transformers import CONFIG_MAPPING

    path = location if location.is_file() else location / "config.json"
    fields = _read_object(path)
    _require_few_layers(path, fields)
    fields["model_type"] = _family(path, fields)
    if (beside := quantisation_file(path)).is_file():
        fields["hf_quant_config"] = _read_object(beside)
    is_tied = fields.get("tie_word_embeddings")
    inner = fields.get("text_config")
    is_inner_silent = isinstance(inner, dict) and "tie_word_embeddings" not in inner
    try:
        config = CONFIG_MAPPING[fields["model_type"]].from_dict(fields)
    except Exception as error:  # each config class validates in its own way
        raise InputError(f"{path} is malformed: {briefly(error)}") from error
    if is_tied is not None and is_inner_silent:  # or the language model would take its family's default
        config.get_text_config(decoder=True).tie_word_embeddings = is_tied
    return config


def setting(config: Any, *names: str) -> Any:
    """The first of these fields that the config sets. Where layers differ, the first layer's."""
    layer = config.per_layer_config[0] if getattr(config, "is_heterogeneous", False) else config
    return next((value for name in names if (value := getattr(layer, name, None))), None)


def experts_a_token(config: Any) -> int | None:
    """Some families list it by layer, and then it is the most."""
    chosen = setting(config, "num_experts_per_tok", "top_k_experts", "moe_topk", "moe_k")
    return chosen and int(np.max(chosen))


def has_mtp_head(text: Any) -> bool:
    return bool(setting(text, *MTP_LAYERS)) or text.model_type in UNSTATED_MTP_FAMILIES


def context_of(text: Any) -> int | None:
    """The longest request that vLLM allows (`_get_and_verify_max_len` in its config/model.py)."""
    stated = min(filter(None, (setting(text, name) for name in CONTEXTS)), default=None)
    context, factor = setting(text, "model_max_length") or stated, 1.0
    rope = getattr(text, "rope_parameters", None) or {}
    by_layer_type = [each for each in rope.values() if isinstance(each, dict)]
    for each in () if SCALED_FAMILY in text.model_type else by_layer_type or [rope]:
        if each.get("rope_type") not in SCALED_ROPE_TYPES:
            factor = each.get("factor") or factor
        if each.get("rope_type") == "yarn":
            context = each.get("original_max_position_embeddings") or context
    if context is None:
        return None
    if (
        not all(isinstance(each, int | float) for each in (context, factor))
        or not 1 <= context * factor < 2**62
    ):
        raise InputError(
            f"The context of this {text.model_type} model is malformed: {context!r:.40} tokens, with a RoPE scaling "
            f"factor of {factor!r:.40}."
        )
    return int(context * factor)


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
        max_context=context_of(text),
        mlp_width=int(np.max(width)) * (experts_a_token(text) or 1),  # some list it by layer
        short_layers=_short_layers(text),
        window=setting(text, *WINDOWS) if _short_layers(text) else None,
        experts_per_token=experts_a_token(text),
    )
