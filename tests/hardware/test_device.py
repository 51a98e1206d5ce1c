"""Bad input, on what torch would report of such cards."""

import pytest
import torch

from inferlab.architecture.shape import ModelShape
from inferlab.engine.kv_store import KVStore
from inferlab.errors import InputError
from inferlab.hardware.device import GIB, SHARED_VARIABLE, is_out_of_memory, open_named_device


@pytest.fixture
def card(monkeypatch):
    def report(name="Tesla T4", capability=(7, 5), free_gib=15.5, ours_gib=0):
        answers = {
            "device_count": 1,
            "get_device_name": name,
            "get_device_capability": capability,
            "mem_get_info": (int(free_gib * GIB), 16 * GIB),
            "memory_reserved": ours_gib * GIB,
            "set_device": None,
            "empty_cache": None,
        }
        for function, answer in answers.items():
            monkeypatch.setattr(torch.cuda, function, lambda *_, answer=answer: answer)

    return report


def test_a_gpu_that_is_not_there_is_refused(card):
    card()
    with pytest.raises(InputError, match=r"cuda:1, but torch .* finds 1 CUDA"):
        open_named_device("cuda:1")


def test_a_card_that_lacks_the_precision_is_refused_or_gets_the_one_that_it_has(card):
    card()
    with pytest.raises(InputError, match=r"bfloat16, which Tesla T4 lacks.*float16"):
        open_named_device("cuda", "bfloat16")
    assert open_named_device("cuda").dtype == torch.float16
    card("NVIDIA A10", (8, 6))
    assert open_named_device("cuda").dtype == torch.bfloat16


def test_memory_that_another_process_holds_is_named(card, monkeypatch):
    card(free_gib=3, ours_gib=12)
    open_named_device("cuda").require_unshared()
    card(free_gib=3)
    with pytest.raises(InputError, match=r"Other processes hold about 13\.0 of the 16\.0 GiB"):
        open_named_device("cuda").require_unshared()
    monkeypatch.setenv(SHARED_VARIABLE, "1")
    open_named_device("cuda").require_unshared()


def test_a_cache_that_does_not_fit_is_refused_before_it_is_allocated(card):
    card(free_gib=3)
    llama_8b = ModelShape("llama", 32, 4096, 32, 8, 128, 128256, 0, None)
    with pytest.raises(
        InputError, match=r"32 sequences of 4096 tokens needs 16\.0 GiB.*Other processes"
    ) as raised:
        KVStore(llama_8b, 32, 4096, open_named_device("cuda"))
    assert is_out_of_memory(raised.value)
