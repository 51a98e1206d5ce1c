"""The sequence cap and the KV cache, as each kind of server reports them."""

import pytest

from inferlab.client.identity import _shares_cache, identify
from scripted_server import Pages, against


def identity(flavor, pages):
    return against(Pages(pages), identify, flavor=flavor)


@pytest.mark.parametrize(
    ("engines", "tokens", "expected"), [(1, 8000, 8000), (2, 8000, 16_000), (1, None, 48_000)]
)
def test_vllm_counts_a_hybrid_models_cache_itself_for_each_engine(engines, tokens, expected):
    labels = f'block_size="16",num_gpu_blocks="3000",kv_cache_size_tokens="{tokens}"'
    metrics = "\n".join(f'vllm:cache_config_info{{engine="{each}",{labels}}} 1.0' for each in range(engines))
    assert identity("vllm", {"/metrics": metrics}).cache_tokens() == expected


@pytest.mark.parametrize("page", ["/get_server_info", "/server_info"])
@pytest.mark.parametrize(("stated", "ranks"), [(None, 1), (4096, 1), (None, 2)])
def test_sglang_tells_the_cap_that_it_worked_out_for_each_rank(page, stated, ranks):
    info = {"max_running_requests": stated, "max_total_num_tokens": 90_000}
    states = {"internal_states": [{"effective_max_running_requests_per_dp": 48}] * ranks}
    found = identity("sglang", {page: info | states})
    assert (found.max_num_seqs(), found.cache_tokens()) == (48 * ranks, 90_000 * ranks)
    assert found.key_facts() == identity("sglang", {page: info}).key_facts()


@pytest.mark.parametrize(("slots", "tokens"), [(4, 2048), (8, 8 * 2048), (1, 2048)])
def test_llama_cpps_usual_four_slots_share_one_cache(slots, tokens):
    found = identity(
        "llama.cpp", {"/props": {"total_slots": slots, "default_generation_settings": {"n_ctx": 2048}}}
    )
    assert (found.cache_tokens(), found.may_share_cache()) == (tokens, slots == 4)


@pytest.mark.parametrize(
    ("flags", "is_shared"),
    [
        ("", None),
        ("-np -1", None),
        ("-np 4", False),
        ("--parallel 8 -kvu", True),
        ("-np 2 -kvu --no-kv-unified", False),
    ],
)
def test_llama_cpps_flags_say_whether_its_slots_share(flags, is_shared):
    assert _shares_cache(["llama-server", *flags.split()]) is is_shared
    assert _shares_cache(["sh", "-c", f"llama-server {flags}"]) is is_shared
