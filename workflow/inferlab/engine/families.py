"""The architectures that the engine runs. Each is tested token for token against transformers."""

from typing import Any

from inferlab.errors import InputError

# These share one layer layout, which engine/llama.py runs with fewer operations.
LLAMA_LIKE = ("llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe")
FAMILIES = (
    *LLAMA_LIKE,
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt2",
    "gpt_neox",
    "gpt_oss",
    "granite",
    "olmo2",
    "phi",
    "phi3",
    "smollm3",
    "starcoder2",
)
# What these add to attention, which no kernel of torch has.
UNFUSED = {"gemma2": "capped scores", "gpt_oss": "sinks"}


def require_supported(config: Any, model: str) -> None:
    if reason := _why_unsupported(config):
        raise InputError(f"The engine cannot run {model} ({config.model_type}): {reason}.")


def _why_unsupported(config: Any) -> str | None:
    if config.model_type not in FAMILIES:
        return f"it runs only {', '.join(sorted(FAMILIES))}"
    if other := set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        return f"it has layers of type {', '.join(sorted(other))}"
    if getattr(config, "quantization_config", None):
        return "its weights are quantised; use the unquantised checkpoint"
    if getattr(config, "use_bidirectional_attention", False) or not getattr(config, "is_causal", True):
        return "its attention is not causal"
    rope = getattr(config, "rope_parameters", None) or {}
    for parameters in (rope, *rope.values()):
        if isinstance(parameters, dict) and parameters.get("rope_type") in ("dynamic", "longrope"):
            return f"{parameters['rope_type']} RoPE makes a token depend on the longest sequence in its batch"
    return None
