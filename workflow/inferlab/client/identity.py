"""What a server says of itself. Only named facts are kept, since some routes also give away its key."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from inferlab.client.client import Client
from inferlab.client.dialects import Json
from inferlab.client.metrics import samples, total

MODEL_FACTS = ("id", "root", "owned_by", "max_model_len")
SGLANG_FACTS = (
    "version dtype quantization kv_cache_dtype tp_size dp_size context_length max_running_requests "
    "chunked_prefill_size max_total_num_tokens speculative_algorithm"
).split()
CACHE_TOKENS = "kv_cache_size_tokens"  # with windows or recurrent layers, blocks × their size is not that
VLLM_CACHE_FACTS = ("block_size", "num_gpu_blocks", "cache_dtype", "enable_prefix_caching", CACHE_TOKENS)
GENERATED = (
    "vllm:generation_tokens_total vllm_generation_tokens_total sglang:generation_tokens_total "
    "sglang_generation_tokens_total llamacpp:tokens_predicted_total"
).split()
RUNNING = (
    "vllm:num_requests_running vllm:num_requests_waiting sglang:num_running_reqs sglang_num_running_reqs "
    "sglang:num_queue_reqs sglang_num_queue_reqs llamacpp:requests_processing"
).split()
# vLLM and SGLang size their KV cache by the memory that is free as they start.
CACHE_SIZES, SIZES_PER_DOUBLING = ("num_gpu_blocks", "max_total_num_tokens"), 4
SPECULATES = "speculates"
# SGLang's cap is worked out as it starts, and its cache is that of one data-parallel rank.
SEQUENCE_CAP, RANKS = "effective_max_running_requests_per_dp", "schedulers"
# With no -np, llama.cpp has four slots that share one cache, and its pages do not show that.
SHARED_CACHE, AUTO_SLOTS = "kv_unified", 4
# Measurements that were stored without these facts must still be found.
NOT_IN_KEY = (SPECULATES, CACHE_TOKENS, SEQUENCE_CAP, RANKS, SHARED_CACHE)
LONGEST_FACT = 300
Facts = dict[str, str | int | float | bool]


@dataclass(frozen=True)
class Identity:
    facts: Facts = field(default_factory=dict)

    def key_facts(self) -> Facts:
        """Those that tell this server from another, and that a restart with the same flags leaves alone.

        A KV cache's size is rounded, not dropped, since it is all that shows of the flags that divide memory.
        """
        facts = {name: value for name, value in self.facts.items() if name not in NOT_IN_KEY}
        for name in CACHE_SIZES:
            if size := self._count(name):
                facts[name] = round(2 ** (round(SIZES_PER_DOUBLING * math.log2(size)) / SIZES_PER_DOUBLING))
        if "digest" in facts:  # whether Ollama's listing gives these depends on which other models it has
            return {name: value for name, value in facts.items() if name not in MODEL_FACTS}
        return facts

    def _count(self, *names: str) -> int | None:
        counts = (str(self.facts.get(name, "")) for name in names)
        return next((int(each) for each in counts if each.isdecimal() and int(each)), None)

    def _ranks(self) -> int:
        return self._count(RANKS) or 1

    def max_model_len(self) -> int | None:
        return self._count("max_model_len", "slot_context", "context_length")

    def max_num_seqs(self) -> int | None:
        if cap := self._count(SEQUENCE_CAP):
            return cap * self._ranks()
        return self._count("total_slots", "max_running_requests")

    def max_num_batched_tokens(self) -> int | None:
        return (tokens := self._count("chunked_prefill_size")) and tokens * self._ranks()

    def speculates(self) -> bool:
        algorithm = str(self.facts.get("speculative_algorithm", ""))
        return bool(self.facts.get(SPECULATES)) or algorithm.lower() not in ("", "none")

    def may_share_cache(self) -> bool:
        """Whether llama.cpp's slots are only taken to share one, which is the smaller of the two sizes."""
        return SHARED_CACHE not in self.facts and self._count("total_slots") == AUTO_SLOTS

    def cache_tokens(self) -> int | None:
        """Of all data-parallel ranks. vLLM's count of blocks is their sum already."""
        if tokens := self._count(CACHE_TOKENS, "max_total_num_tokens"):
            return tokens * self._ranks()
        blocks, block_size = self._count("num_gpu_blocks"), self._count("block_size")
        if not blocks:  # llama.cpp
            is_shared = self.facts.get(SHARED_CACHE) or self.may_share_cache()
            blocks, block_size = 1 if is_shared else self._count("total_slots"), self._count("slot_context")
        return blocks * block_size if blocks and block_size else None


def _document(page: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(page)
    return None


def _at(document: Any, *path: str) -> Any:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _entry(listing: Any, key: str, names: tuple[str, ...]) -> Any:
    """The model's own, or else the only one: llama.cpp takes any name."""
    entries = listing if isinstance(listing, list) else []
    only = entries[0] if len(entries) == 1 else None
    return next((each for each in entries if _at(each, key) in names), only)


def _shares_cache(launch: Sequence[str]) -> bool | None:
    """None where llama.cpp's flags do not say."""
    words = re.split(r"""[\s='"]+""", " ".join(launch))
    slots = [value for flag, value in pairwise(words) if flag in ("-np", "--parallel")]
    if not slots or not slots[-1].isdecimal():
        return None
    said = [word for word in words if word in ("-kvu", "--kv-unified", "-no-kvu", "--no-kv-unified")]
    return bool(said) and "no-" not in said[-1]


def _llama_cpp_facts(props: Any, launch: Sequence[str]) -> Json:
    path = _at(props, "model_path")
    return {
        SHARED_CACHE: _shares_cache(launch) if _at(props, "total_slots") else None,
        "version": _at(props, "build_info"),
        "model_file": PurePath(path).name if isinstance(path, str) else None,
        "total_slots": _at(props, "total_slots"),
        "slot_context": _at(props, "default_generation_settings", "n_ctx"),
    }


def _vllm_facts(metrics: str) -> Json:
    ranks = [sample.labels for sample in samples(metrics, "vllm:cache_config_info")]
    labels = ranks[0] if ranks else {}
    # The first counter exists only where vLLM speculates. Versions without it show that once they have drafted.
    counts_drafts = total(metrics, "vllm:spec_decode_num_drafts_total") is not None
    speculates = counts_drafts or bool(total(metrics, "vllm:spec_decode_num_draft_tokens_total"))
    others = {SPECULATES: speculates or None, RANKS: len(ranks) if len(ranks) > 1 else None}
    return {name: labels.get(name) for name in VLLM_CACHE_FACTS} | others


def _sglang_facts(info: Any) -> Json:
    ranks = states if isinstance(states := _at(info, "internal_states"), list) else []
    others = {
        SEQUENCE_CAP: _at(ranks[0] if ranks else info, SEQUENCE_CAP),
        RANKS: len(ranks) if len(ranks) > 1 else None,
    }
    return {name: _at(info, name) for name in SGLANG_FACTS} | others


def _slot_facts(slots: Any) -> Json:
    speculates = isinstance(slots, list) and any(_at(slot, "speculative") is True for slot in slots)
    return {SPECULATES: speculates or None}


async def _own_facts(client: Client) -> list[Json]:
    flavor, model = client.server.flavor, client.server.model
    if flavor == "ollama":
        version, tags = (
            _document(await client.page("/api/version")),
            _document(await client.page("/api/tags")),
        )
        entry = _entry(_at(tags, "models"), "name", (model, f"{model}:latest"))
        precision = _at(entry, "details", "quantization_level")
        return [
            {"version": _at(version, "version"), "digest": _at(entry, "digest"), "quantization": precision}
        ]
    found = []
    if flavor in ("vllm", "openai"):
        found.append({"version": _at(_document(await client.page("/version")), "version")})
        found.append(_vllm_facts(await client.page("/metrics")))
    if flavor in ("llama.cpp", "openai"):
        found.append(_llama_cpp_facts(_document(await client.page("/props")), client.server.launch or ()))
        if found[-1]["total_slots"]:  # /slots waits for the running step, and may be switched off
            found.append(_slot_facts(_document(await client.page_if_quick("/slots"))))
    if flavor == "sglang":
        info = await client.page("/get_server_info") or await client.page("/server_info")  # its newer name
        found.append(_sglang_facts(_document(info)))
    return found


async def identify(client: Client) -> Identity:
    entry = _entry(_at(_document(await client.page("/models")), "data"), "id", (client.server.model,))
    listed = {name: _at(entry, name) for name in MODEL_FACTS} | {"weight_bytes": _at(entry, "meta", "size")}
    listed[SPECULATES] = _at(entry, SPECULATES) is True or None  # as inferlab's own server lists it
    return Identity(
        {
            name: client.scrubbed_fact(value)[:LONGEST_FACT] if isinstance(value, str) else value
            for found in (listed, *await _own_facts(client))
            for name, value in found.items()
            if isinstance(value, str | int | float)
        }
    )


@dataclass(frozen=True)
class Activity:
    """Of all the server's clients. None where it does not tell."""

    in_flight: float | None
    generated_tokens: float | None


async def activity(client: Client) -> Activity:
    metrics = await client.page_if_quick("/metrics")
    in_flight = total(metrics, *RUNNING)
    if in_flight is None and isinstance(slots := _document(await client.page_if_quick("/slots")), list):
        in_flight = sum(bool(_at(slot, "is_processing")) for slot in slots)
    return Activity(in_flight, total(metrics, *GENERATED))
