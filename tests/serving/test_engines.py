"""The schedulers of SGLang and TensorRT-LLM, and KV offload, on a made-up server whose steps are known."""

import numpy as np
import pytest

from inferlab.serving.engines import SGLANG, TRTLLM, VLLM
from inferlab.serving.server import HostCache
from made_up_timings import LinearPricer, trace_of
from scenarios import LINEAR, replayed, server_of

PRICER = LINEAR.pricer(None)


class Recording(LinearPricer):
    def __init__(self):
        self.steps = []

    def price(self, step):
        self.steps.append(([chunk.tokens for chunk in step.prefills], len(step.decodes)))
        return super().price(step)


def served(engine, requests, pricer=PRICER, **keys):
    return replayed(trace_of(*requests), server_of(policy=engine.policy, **keys), pricer).requests


def steps_with_prefills(engine, **keys):
    """A prompt of 2,500 tokens joins a request that decodes."""
    served(engine, [(0, 10, 500), (0.1, 2500, 1)], pricer := Recording(), step_by_step=True, **keys)
    return [step for step in pricer.steps if step[0]][1:]


def test_each_engine_forms_its_own_steps():
    assert steps_with_prefills(VLLM) == [([2047], 1), ([453], 1)]
    assert steps_with_prefills(SGLANG) == [([2048], 0), ([452], 0)]
    assert steps_with_prefills(TRTLLM, chunked_prefill=False, max_num_batched_tokens=4096) == [([2500], 1)]


def test_without_chunks_a_prompt_waits_for_room_in_a_step_or_is_rejected():
    requests = served(TRTLLM, [(0, 1500, 1), (0, 1500, 1), (0, 2049, 1)], chunked_prefill=False)
    assert requests["ttft_s"].tolist()[:2] == pytest.approx([0.08, 0.16])
    assert "set chunked_prefill" in requests["rejected"][2]


def started_at_once(engine, max_tokens):
    """Of 20 prompts of 96 tokens, in a cache of 3,200."""
    requests = served(engine, [(0, 96, 64)] * 20, kv_blocks=200, max_tokens=max_tokens)
    assert not requests["preemptions"].any()
    return (requests["queued_s"] == 0).sum()


@pytest.mark.parametrize("engine", [SGLANG, TRTLLM])
def test_room_is_set_aside_for_the_answer_that_clients_allow(engine):
    assert [started_at_once(engine, each) for each in (64, 544, 30_000)] == [20, 5, 1]
    assert started_at_once(VLLM, 30_000) == 20


def test_sglang_sets_aside_a_falling_share_for_those_that_run():
    """The first leaves 9,600 - 96 - steps free, and has 4,096 to go at most. The second needs 3,500 + 4,096."""

    def waits(arrival_s):
        requests = served(SGLANG, [(0, 96, 900), (arrival_s, 3500, 1)], kv_blocks=600, max_tokens=8000)
        return requests["queued_s"][1] > 0.1

    # A step takes 5.1 ms, so the share is 0.6 after the first 100 and 0.3 after 400.
    assert [waits(0.51), waits(2.04)] == [True, False]


def test_when_answers_outgrow_the_cache_sglang_retracts_and_tensorrt_llm_never_does():
    requests = [(place / 2, 96, 1500) for place in range(12)]
    sglang, trtllm = (served(each, requests, kv_blocks=300, max_tokens=1500) for each in (SGLANG, TRTLLM))
    assert sglang["preemptions"].any() and not sglang["preemptions"][0] and not trtllm["preemptions"].any()


@pytest.mark.parametrize(("host_tokens", "hit_tokens"), [(10_000, 2048), (4500, 1024), (3000, 0)])
def test_an_evicted_prefix_is_loaded_from_the_host_as_far_as_that_still_has_it(host_tokens, hit_tokens):
    requests = [(0, 2100, 1, [1, 2, 3, 4]), (1, 3199, 1), (2, 2100, 1, [1, 2, 3, 4])]
    last = served(
        VLLM, requests, kv_blocks=200, max_num_batched_tokens=4096, host_cache=HostCache(host_tokens, 1e-5)
    ).iloc[-1]
    prefill_ms = 5 + 0.05 * (2100 - hit_tokens) + 1e-4 * hit_tokens
    assert last["prefix_hit_tokens"] == hit_tokens
    assert last["ttft_s"] == pytest.approx(prefill_ms / 1e3 + 1e-5 * hit_tokens, rel=0.01)


def test_what_the_gpu_still_has_is_not_loaded():
    requests = [(second, 2100, 1, [1, 2, 3, 4]) for second in range(2)]
    slow, none = (served(VLLM, requests, host_cache=each)["ttft_s"] for each in (HostCache(10_000, 1), None))
    assert np.array_equal(slow, none)
