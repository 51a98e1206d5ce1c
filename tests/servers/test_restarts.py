"""A real server keeps its identity over a restart, and gets another with other flags."""

import asyncio

import pytest

from inferlab.client.identity import identify
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from real_servers import llama_cpp_entry, needs, ollama_entry, vllm_entry

pytestmark = pytest.mark.hub


def identified(entry, tmp_path, *flags):
    async def start():
        server = Server(**entry | {"launch": [*entry["launch"], *flags]})
        async with connect(server, tmp_path / "log") as client:
            return await identify(client)

    return asyncio.run(start())


def key_facts(entry, tmp_path, *flags):
    return identified(entry, tmp_path, *flags).key_facts()


def changed(first, second):
    return {name for name in first | second if first.get(name) != second.get(name)}


@needs("llama.cpp")
def test_llama_cpp(gguf_path, tmp_path):
    entry = llama_cpp_entry(gguf_path)
    first = key_facts(entry, tmp_path)
    assert key_facts(entry, tmp_path) == first
    assert changed(first, key_facts(entry, tmp_path, "-np", "2")) == {"total_slots", "slot_context"}


@needs("llama.cpp")
@pytest.mark.parametrize("flags", ["", "-np 4", "-np 2", "-np 2 -kvu"])
def test_llama_cpps_cache_is_its_context_however_the_slots_divide_it(gguf_path, tmp_path, flags):
    entry = llama_cpp_entry(gguf_path)
    entry["launch"] = [*entry["launch"][: entry["launch"].index("-np")], "-c", "2048", "-t", "1"]
    assert identified(entry, tmp_path, *flags.split()).cache_tokens() == 2048


@needs("ollama")
def test_ollama(ollama_home, tmp_path):
    first = key_facts(ollama_entry(ollama_home), tmp_path)
    assert key_facts(ollama_entry(ollama_home), tmp_path) == first and first["digest"]


@needs("vllm")
def test_vllm(tmp_path):
    first = key_facts(vllm_entry(), tmp_path)
    assert key_facts(vllm_entry(), tmp_path) == first
    other = key_facts(vllm_entry(), tmp_path, "--dtype", "bfloat16", "--no-enable-prefix-caching")
    assert changed(first, other) == {"num_gpu_blocks", "enable_prefix_caching"}
