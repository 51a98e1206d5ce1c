"""The language model built on torch's meta device: every module and shape, and no memory."""

from typing import Any

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_MAPPING, AutoModel, AutoModelForCausalLM

from inferlab.architecture.config import EXPERT_COUNTS, MAX_LAYERS, briefly, setting
from inferlab.errors import InputError

MAX_EXPERTS = 65_536


def build_skeleton(config: Any) -> Any:
    text = config.get_text_config(decoder=True)
    if config.is_encoder_decoder:
        raise InputError(f"A {config.model_type} model has an encoder. Only decoder-only models are sized.")
    if not 0 < (setting(text, "num_hidden_layers") or 0) <= MAX_LAYERS:
        raise InputError(f"num_hidden_layers of a {text.model_type} config must be from 1 to {MAX_LAYERS}.")
    if isinstance(experts := setting(text, *EXPERT_COUNTS), int) and experts > MAX_EXPERTS:
        raise InputError(f"{experts} experts are more than the limit of {MAX_EXPERTS}.")
    has_head, stored_as = type(text) in MODEL_FOR_CAUSAL_LM_MAPPING, text.dtype
    if not has_head and text is config:
        raise InputError(f"A {config.model_type} model is not a causal language model.")
    if not has_head and type(text) not in MODEL_MAPPING:
        raise InputError(f"transformers cannot build the language part of a {config.model_type} model alone.")
    try:
        with torch.device("meta"):
            builder = AutoModelForCausalLM if has_head else AutoModel
            model = builder.from_config(text, dtype=torch.bfloat16, trust_remote_code=False)
            # Some multimodal models keep the head outside their language model.
            if not has_head and not (
                setting(config, "tie_word_embeddings") or setting(text, "tie_word_embeddings")
            ):
                model.lm_head = torch.nn.Linear(text.hidden_size, text.vocab_size, bias=False)
    except Exception as error:  # each family fails in its own way
        raise InputError(f"This {text.model_type} config is malformed: {briefly(error)}") from error
    finally:
        text.dtype = stored_as  # from_config overwrites it
    return model.eval()


def parameters_of(module: Any) -> int:
    """Tied weights count once."""
    return sum(parameter.numel() for parameter in module.parameters())


def count_parameters(config: Any) -> int:
    return parameters_of(build_skeleton(config))
