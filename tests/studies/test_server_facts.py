"""What a fit knows of its server beside its speed: the size of the KV cache, and whether it speculates."""

import pandas as pd
import pytest

from inferlab.client.identity import Identity, identify
from inferlab.studies.calibration.cache import most_in_use, with_cache
from inferlab.studies.calibration.speculating import was_speculating
from inferlab.timings.settings import ServerLimits
from scripted_server import Pages, against


def requests_of(*rows):
    requests = pd.DataFrame(rows, columns=["first_s", "ended_s", "prompt_tokens", "output_tokens"])
    return requests.assign(e2e_s=requests["ended_s"])


@pytest.mark.parametrize("start_s", [0, 5e6])
def test_the_cache_in_use_is_that_of_the_requests_that_overlap(start_s):
    requests = requests_of((0, 10, 1000, 200), (5, 15, 300, 200), (20, 21, 900, 10), (30, 30, 50, 1))
    requests[["first_s", "ended_s"]] += start_s
    assert most_in_use(requests) == 1200 + 300 + 100


def test_the_cache_in_use_holds_the_longest_request_even_if_its_times_are_wrong():
    assert most_in_use(requests_of((0, 10, 100, 20), (None, None, 5000, 1))) == 5008


@pytest.mark.parametrize(
    ("reported", "room", "kv_tokens", "said"),
    [
        (700, 9000, 700, ""),
        (None, 9000, 9000, "worked out"),
        (None, 500, 800, "seen in use"),
        (None, None, None, "not known"),
    ],
)
def test_a_cache_is_worked_out_only_where_none_was_reported(reported, room, kv_tokens, said):
    limits, doubts = with_cache(ServerLimits(8, 256, reported), room, 800)
    assert limits.kv_tokens == kv_tokens and said in "".join(doubts) and len(doubts) == bool(said)


@pytest.mark.parametrize(
    ("flavor", "pages", "speculates"),
    [
        ("vllm", {"/metrics": 'vllm:spec_decode_num_drafts_total{engine="0"} 0.0'}, True),
        ("vllm", {"/metrics": "vllm:spec_decode_num_draft_tokens_total 7.0"}, True),
        ("vllm", {"/metrics": "vllm:spec_decode_num_draft_tokens_total 0.0"}, False),
        ("sglang", {"/get_server_info": {"speculative_algorithm": "EAGLE3"}}, True),
        ("sglang", {"/get_server_info": {"speculative_algorithm": None}}, False),
        ("llama.cpp", {"/props": {"total_slots": 1}, "/slots": [{"speculative": True}]}, True),
        ("llama.cpp", {"/props": {"total_slots": 1}, "/slots": [{"speculative": False}]}, False),
        ("llama.cpp", {"/props": {"total_slots": 1}}, False),
        ("inferlab", {"/v1/models": {"data": [{"id": "m", "speculates": True}]}}, True),
        ("inferlab", {"/v1/models": {"data": [{"id": "m", "speculates": False}]}}, False),
    ],
)
def test_a_server_shows_that_it_speculates(flavor, pages, speculates):
    facts = against(Pages(pages), identify, flavor=flavor).facts
    assert was_speculating({"spec": {}, "measured_on": [{"identity": facts}]}) is speculates


def test_a_measurement_from_before_that_was_asked_is_still_of_the_same_server():
    assert Identity({"id": "m", "speculates": True}).key_facts() == Identity({"id": "m"}).key_facts()


@pytest.mark.parametrize(
    ("launch", "speculates"),
    [
        (["vllm", "serve", "m", "--speculative-config", '{"method": "ngram"}'], True),
        (["sh", "-c", "python -m sglang.launch_server --speculative-algorithm=EAGLE"], True),
        (["llama-server", "-md", "0.5b.gguf"], True),
        (["llama-server", "--spec-default"], True),
        (["inferlab", "serve", "m", "--speculate", "3"], True),
        (["inferlab", "serve", "m", "--speculate", "0"], False),
        (["llama-server", "--spec-type", "none", "--spec-draft-n-max", "4"], False),
        (["llama-server", "-m", "gpt2-md", "--special"], False),
        (None, False),
    ],
)
def test_a_launch_command_shows_that_it_speculates(launch, speculates):
    assert was_speculating({"spec": {"server": {"launch": launch}}, "measured_on": [{}]}) is speculates
