"""What a server says of itself. Only named facts are kept, since some routes also give away its key."""

import asyncio
import re
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from inferlab.client.client import Client
from inferlab.client.dialects import Json

MODEL_FACTS = ("id", "root", "owned_by", "max_model_len")
SGLANG_FACTS = (
    "version dtype quantization kv_cache_dtype tp_size dp_size context_length max_running_requests "
    "chunked_prefill_size max_total_num_tokens speculative_algorithm"
).split()
VLLM_CACHE_FACTS = ("block_size", "num_gpu_blocks", "cache_dtype", "enable_prefix_caching")
GENERATED = r"(?:vllm|sglang)[:_]generation_tokens_total|llamacpp:tokens_predicted_total"
RUNNING = (
    r"vllm:num_requests_(?:running|waiting)|sglang[:_]num_(?:running|queue)_reqs|llamacpp:requests_processing"
)
LONGEST_FACT = 300


@dataclass(frozen=True)
class Identity:
    facts: dict[str, str | int | float | bool] = field(default_factory=dict)
    """Nothing that changes when the server is only restarted."""

    def _count(self, *names: str) -> int | None:
        counts = (str(self.facts.get(name, "")) for name in names)
        return next((int(each) for each in counts if each.isdecimal() and int(each)), None)

    def max_model_len(self) -> int | None:
        return self._count("max_model_len", "slot_context", "context_length")

    def max_num_seqs(self) -> int | None:
        return self._count("total_slots", "max_running_requests")

    def max_num_batched_tokens(self) -> int | None:
        return self._count("chunked_prefill_size")

    def cache_tokens(self) -> int | None:
        blocks, block_size = self._count("num_gpu_blocks"), self._count("block_size")
        if not blocks:  # llama.cpp
            blocks, block_size = self._count("total_slots"), self._count("slot_context")
        return blocks * block_size if blocks and block_size else self._count("max_total_num_tokens")


def _at(document: Any, *path: str) -> Any:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _entry(listing: Any, key: str, names: tuple[str, ...]) -> Any:
    """The model's own, or else the only one: llama.cpp takes any name."""
    entries = listing if isinstance(listing, list) else []
    only = entries[0] if len(entries) == 1 else None
    return next((each for each in entries if _at(each, key) in names), only)


def _llama_cpp_facts(props: Any) -> Json:
    path = _at(props, "model_path")
    return {
        "version": _at(props, "build_info"),
        "model_file": PurePath(path).name if isinstance(path, str) else None,
        "total_slots": _at(props, "total_slots"),
        "slot_context": _at(props, "default_generation_settings", "n_ctx"),
    }


def _vllm_facts(metrics: str) -> Json:
    line = re.search(r"^vllm:cache_config_info\{(.*)\}", metrics, re.MULTILINE)
    labels = dict(re.findall(r'(\w+)="([^"]*)"', line[1])) if line else {}
    return {name: labels.get(name) for name in VLLM_CACHE_FACTS}


async def _own_facts(client: Client) -> list[Json]:
    flavor, model = client.server.flavor, client.server.model
    if flavor == "ollama":
        version, tags = await asyncio.gather(client.document("/api/version"), client.document("/api/tags"))
        entry = _entry(_at(tags, "models"), "name", (model, f"{model}:latest"))
        precision = _at(entry, "details", "quantization_level")
        return [
            {"version": _at(version, "version"), "digest": _at(entry, "digest"), "quantization": precision}
        ]
    found = []
    if flavor in ("vllm", "openai"):
        found.append({"version": _at(await client.document("/version"), "version")})
        found.append(_vllm_facts(await client.page("/metrics")))
    if flavor in ("llama.cpp", "openai"):
        found.append(_llama_cpp_facts(await client.document("/props")))
    if flavor == "sglang":
        info = await client.document("/get_server_info")
        found.append({name: _at(info, name) for name in SGLANG_FACTS})
    return found


async def identify(client: Client) -> Identity:
    entry = _entry(_at((await client.models(wait_s=30))[1], "data"), "id", (client.server.model,))
    listed = {name: _at(entry, name) for name in MODEL_FACTS} | {"weight_bytes": _at(entry, "meta", "size")}
    return Identity(
        {
            name: client.scrubbed(value)[:LONGEST_FACT] if isinstance(value, str) else value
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


def total(metrics: str, names: str) -> float | None:
    values = re.findall(
        rf"^(?:{names})(?:\{{.*\}})? +(\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)", metrics, re.MULTILINE
    )
    return sum(map(float, values)) if values else None


async def activity(client: Client) -> Activity:
    metrics = await client.page("/metrics")
    in_flight = total(metrics, RUNNING)
    if in_flight is None and isinstance(slots := await client.document("/slots"), list):
        in_flight = sum(bool(_at(slot, "is_processing")) for slot in slots)
    return Activity(in_flight, total(metrics, GENERATED))
