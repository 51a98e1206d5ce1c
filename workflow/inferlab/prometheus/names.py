"""What is read, and its names in vLLM and SGLang. Of several names, the first that has a value counts."""

from typing import NamedTuple

MODEL = "model_name"
# Collectors that allow no colon, and SGLang itself for a time, write an underscore.
SEPARATORS = (":", "_")
# Each has a batch of its own.
RANK_LABELS = ("engine", "dp_rank")
# Series that differ only in these repeat each other: a server's other GPUs, or a second scrape of it.
COPY_LABELS = frozenset(
    "tp_rank pp_rank moe_ep_rank job service endpoint container prometheus prometheus_replica __replica__".split()
)
# Series that differ only in these add up.
PART_LABELS = frozenset("finished_reason is_streaming cache_source priority le engine_type".split())


class Names(NamedTuple):
    vllm: tuple[str, ...] = ()
    sglang: tuple[str, ...] = ()

    def of(self, prefix: str) -> list[str]:
        return [prefix + name for name in getattr(self, prefix[:-1])]


def _both(*names: str) -> Names:
    return Names(names, names)


def _part(histogram: Names, suffix: str) -> Names:
    return Names(*(tuple(f"{name}_{suffix}" for name in names) for names in histogram))


_TTFT, _E2E = _both("time_to_first_token_seconds"), _both("e2e_request_latency_seconds")
_GAPS = _both("inter_token_latency_seconds", "time_per_output_token_seconds")
_PREFILL = Names(("request_prefill_time_seconds",))
_PROMPTS = Names(("request_prompt_tokens",), ("prompt_tokens_histogram",))
_OUTPUTS = Names(("request_generation_tokens",), ("generation_tokens_histogram",))

COUNTERS = {
    "output_tokens": _both("generation_tokens_total"),
    "prompt_tokens": _both("prompt_tokens_total"),
    "finished": Names(("request_success_total",), ("num_requests_total",)),
    # vLLM's two counters of tokens move as the tokens are run, and these when their request finishes.
    "finished_prompt_tokens": Names(("request_prompt_tokens_sum",)),
    "finished_output_tokens": Names(("request_generation_tokens_sum",)),
    "cache_hits": Names(("prefix_cache_hits_total", "gpu_prefix_cache_hits_total"), ("cached_tokens_total",)),
    "cache_queries": Names(("prefix_cache_queries_total", "gpu_prefix_cache_queries_total")),
    **{
        column: _part(histogram, suffix)
        for stem, histogram in {"ttft": _TTFT, "itl": _GAPS, "e2e": _E2E, "prefill": _PREFILL}.items()
        for column, suffix in ((f"{stem}_sum_s", "sum"), (f"{stem}_count", "count"))
    },
}
GAUGES = {
    "running": Names(("num_requests_running",), ("num_running_reqs",)),
    "waiting": Names(("num_requests_waiting",), ("num_queue_reqs",)),
    "kv_usage": Names(("kv_cache_usage_perc", "gpu_cache_usage_perc"), ("token_usage",)),
}
# These hardly change, and are asked for as rarely as the histograms.
FACTS = {
    "kv_tokens": Names(("cache_config_info",), ("max_total_num_tokens",)),
    "accepted_tokens": Names(sglang=("spec_accept_length",)),
}
HISTOGRAMS = {
    name: _part(histogram, "bucket")
    for name, histogram in {"prompt": _PROMPTS, "output": _OUTPUTS, "ttft": _TTFT, "e2e": _E2E}.items()
}
PROBE = "output_tokens"
"""The counter by which servers are found."""
PREFIXES = tuple(engine + separator for engine in Names._fields for separator in SEPARATORS)


def spelled(names: Names, prefixes: tuple[str, ...] = PREFIXES) -> list[str]:
    return [name for prefix in prefixes for name in names.of(prefix)]


EVERY_NAME = frozenset(
    name for names in (COUNTERS | GAUGES | FACTS | HISTOGRAMS).values() for name in spelled(names)
)
