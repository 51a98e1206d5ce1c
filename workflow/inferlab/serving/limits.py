"""The requests that a server turns away."""


def rejection(prompt: int, output: int, max_model_len: int, cache_tokens: float) -> str | None:
    if not prompt or not output:
        return "it has no prompt or no answer"
    if prompt + output > max_model_len:
        return "it is longer than max_model_len; raise that, or set cap_tokens"
    # The last token is never fed back, so it needs no room.
    if prompt + output - 1 > cache_tokens:
        return "it would not fit in the KV cache even alone; give the cache more memory, or set cap_tokens"
    return None
