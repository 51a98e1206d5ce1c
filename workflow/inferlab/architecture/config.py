"""Reading config.json through transformers' own classes, which know each family's defaults."""

import json
from pathlib import Path
from typing import Any

from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError

EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts")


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


def shape_of(config: Any) -> ModelShape:
    text = config.get_text_config(decoder=True)
    heads = getattr(text, "num_attention_heads", None)
    if not heads:
        raise InputError(f"A {text.model_type} model has no attention heads to time.")
    return ModelShape(
        family=text.model_type,
        layers=text.num_hidden_layers,
        hidden_size=text.hidden_size,
        q_heads=heads,
        kv_heads=getattr(text, "num_key_value_heads", None) or heads,
        head_dim=getattr(text, "head_dim", None) or text.hidden_size // heads,
        vocab_size=text.vocab_size,
        experts=max(getattr(text, name, None) or 0 for name in EXPERT_COUNTS),
        max_context=getattr(text, "max_position_embeddings", None),
    )


def count_parameters(config: Any) -> int:
    """Counted on the text model itself, built without memory. Tied weights count once."""
    import torch
    from transformers import AutoModelForCausalLM

    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config.get_text_config(decoder=True))
    return sum(parameter.numel() for parameter in model.parameters())
