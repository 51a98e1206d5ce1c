"""The flags of `vllm serve`, as each version spells them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from inferlab.architecture.memory import GIB
from inferlab.serving.engine import EVENT_ROUTERS
from inferlab.serving.launch import Launch
from inferlab.serving.versions import Version
from inferlab.serving.vllm_rules import Rule

LIMITS = {
    key: f"--{key.replace('_', '-')}" for key in ("max_num_seqs", "max_num_batched_tokens", "max_model_len")
}
_CACHE = {
    "memory_utilization": "--gpu-memory-utilization",
    "kv_blocks": "--num-gpu-blocks-override",
    "block_size": "--block-size",
}
MEDIA = ("image", "video", "audio")
FIRST_NODE = "FIRST_NODE_ADDRESS"


def valued(settings: Mapping[str, Any], flags: Mapping[str, str]) -> list[str]:
    stated = {flag: value for key, flag in flags.items() if (value := settings.get(key)) is not None}
    return [word for flag, value in stated.items() for word in (flag, str(value))]


def _cache_dtype(kv_cache: str, version: Version) -> str:
    """Until a checkpoint could set it, `auto` meant the activations' precision."""
    if kv_cache == "bf16" and Rule.CHECKPOINT_SETS_THE_CACHE.holds(version):
        return "bfloat16"
    return "fp8" if kv_cache == "fp8" else "auto"


def flags(settings: Mapping[str, Any], version: Version) -> list[str]:
    words = valued(settings, {"tensor_parallel": "--tensor-parallel-size"})
    if settings.get("data_parallel", 1) > 1:
        words += ["--data-parallel-size", str(settings["data_parallel"])]
    if settings.get("expert_parallel", 1) > 1:
        words.append("--enable-expert-parallel")
    if kv_cache := settings.get("kv_cache"):
        words += ["--kv-cache-dtype", _cache_dtype(kv_cache, version)]
    words += valued(settings, LIMITS | _CACHE)
    if (is_caching := settings.get("prefix_caching")) is not None:
        words.append("--enable-prefix-caching" if is_caching else "--no-enable-prefix-caching")
    if settings.get("caches_states") and Rule.A_STATE_FOR_EVERY_BLOCK.holds(version):
        words += ["--mamba-cache-mode", "align"]
    if settings.get("async_scheduling"):
        words.append("--async-scheduling")
    elif settings.get("async_scheduling") is False and Rule.ASYNC_BY_DEFAULT.holds(version):
        words.append("--no-async-scheduling")
    return words + _fleet_flags(settings)


def _fleet_flags(settings: Mapping[str, Any]) -> list[str]:
    """`--kv-offloading-size` replaces any other connector, so beside a pool's the two are listed."""
    words, role, routing = [], settings.get("role"), settings.get("routing")
    offloaded_gib = (settings.get("kv_offload") or {}).get("size_gib", 0) / settings.get("data_parallel", 1)
    if role:
        connector: dict[str, Any] = {"kv_connector": "NixlConnector", "kv_role": "kv_both"}
        if offloaded_gib:
            offloading = connector | {
                "kv_connector": "OffloadingConnector",
                "kv_connector_extra_config": {"cpu_bytes_to_use": int(offloaded_gib * GIB)},
            }
            both = {"connectors": [connector, offloading]}
            connector = connector | {"kv_connector": "MultiConnector", "kv_connector_extra_config": both}
        words += ["--kv-transfer-config", json.dumps(connector)]
        words += ["--disaggregation-mode", role] if routing == "dynamo_kv" else []
    elif offloaded_gib:
        words += ["--kv-offloading-size", f"{offloaded_gib:g}"]
    if routing in EVENT_ROUTERS:
        words += ["--kv-events-config", json.dumps({"enable_kv_cache_events": True, "publisher": "zmq"})]
    return words


def quantisation_flags(weights: str, version: Version) -> list[str]:
    if weights == "fp8_block" and Rule.FP8_BLOCKS_ON_LOADING.holds(version):
        return ["--quantization", "fp8_per_block"]
    return ["--quantization", "fp8"] if weights == "fp8" else []


def _node_flags(launch: Launch, version: Version) -> list[str]:
    nodes, ranks = launch.nodes(), launch.parallelism.data
    if Rule.NODES_BY_FLAGS.holds(version):
        return ["--nnodes", str(nodes), "--node-rank", "0", "--master-addr", FIRST_NODE]
    if ranks == 1:
        return ["--distributed-executor-backend", "ray"]
    return ["--data-parallel-backend", "ray", "--data-parallel-size-local", str(max(1, ranks // nodes))]


def launch_flags(launch: Launch, version: Version) -> list[str]:
    words = _node_flags(launch, version) if launch.nodes() > 1 else []
    if not launch.sizing.has_other_parts:
        return words
    if Rule.LANGUAGE_MODEL_ONLY.holds(version):
        return [*words, "--language-model-only"]
    if Rule.MEDIA_LIMITS_AS_PAIRS.holds(version):
        return [*words, "--limit-mm-per-prompt", ",".join(f"{kind}=0" for kind in MEDIA)]
    return [*words, "--limit-mm-per-prompt", json.dumps(dict.fromkeys(MEDIA, 0))]


def reminders(launch: Launch, version: Version) -> Iterator[str]:
    if (nodes := launch.nodes()) > 1 and Rule.NODES_BY_FLAGS.holds(version):
        yield (
            f"a replica spans {nodes} nodes: start it on each with --nnodes, the first one's address as "
            "--master-addr and its own --node-rank, and add --headless on all but the first"
        )
    elif nodes > 1:
        yield f"a replica spans {nodes} nodes: join them in a Ray cluster, and start it on the first"
    if launch.sizing.has_own_code:
        yield (
            "the checkpoint comes with code of its own: for a custom tokenizer or config, such as Kimi's, vLLM needs "
            "--trust-remote-code, which runs that code and is left for you to add"
        )
    if launch.sizing.has_other_parts and not Rule.TEXT_ONLY_BY_LIMITS.holds(version):
        yield "this version also loads the checkpoint's vision part, whose memory is not counted"
