"""The flags that switch speculation on."""

import json

VLLM_METHODS = {"draft": "draft_model"}


def vllm_flags(method: str, k: int, draft: str | None) -> list[str]:
    config: dict[str, str | int] = {"method": VLLM_METHODS.get(method, method), "num_speculative_tokens": k}
    if method == "ngram":  # the lengths that inferlab looks up
        config |= {"prompt_lookup_min": 2, "prompt_lookup_max": 3}
    elif method != "mtp":  # whose head is part of the checkpoint
        config["model"] = draft or f"YOUR_{method.upper()}_CHECKPOINT"
    return ["--speculative-config", json.dumps(config, ensure_ascii=False)]


def inferlab_flags(k: int, draft: str | None) -> list[str]:
    return ["--speculate", str(k), *(["--draft", draft] if draft else [])]
