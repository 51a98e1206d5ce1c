"""Separate prefill and decode pools, on a made-up server whose steps are known."""

import numpy as np
import pytest

from inferlab.scenario.drawn import synthetic_trace
from inferlab.scenario.traffic import Synthetic
from inferlab.search.saturation import saturation_per_s
from inferlab.serving.engines import SGLANG, TRTLLM, VLLM
from inferlab.serving.load import Load
from inferlab.serving.server import PrefillPool, Transfer
from made_up_timings import trace_of
from scenarios import LINEAR, replayed, server_of

PRICER = LINEAR.pricer(None)
PREFILL_S, LAST_TOKEN_S = (5 + 50) / 1e3, (5 + 0.05 + 0.01 + 999e-4) / 1e3  # of a prompt of 1,000 tokens


def pools(engine, token_s=1e-4, prefilling=None, **decoding):
    shared = {"policy": engine.policy, "order": engine.order}
    prefill = server_of(is_prefill_pool=True, **shared, **prefilling or {})
    return server_of(
        prefill=PrefillPool(prefill, PRICER.timer, Transfer(token_s, token_s, 0)), **shared, **decoding
    )


def served(server, *requests, users=None):
    return replayed(trace_of(*requests), server, PRICER, users).requests


@pytest.mark.parametrize("users", [None, 1])
@pytest.mark.parametrize(("engine", "step_s"), [(VLLM, LAST_TOKEN_S), (SGLANG, 0), (TRTLLM, 0)])
def test_the_first_token_waits_for_the_prefill_the_transfer_and_in_vllm_one_more_step(engine, step_s, users):
    requests = served(pools(engine), (0, 1000, 50), (5, 1000, 50), users=users)
    assert requests["ttft_s"].tolist() == pytest.approx([PREFILL_S + 0.1 + step_s] * 2)
    decoding_s = (5.06 + 1e-4 * np.arange(1000, 1049)).sum() / 1e3
    assert (requests["e2e_s"] - requests["ttft_s"]).tolist() == pytest.approx([decoding_s] * 2)
    assert requests["arrival_s"][1] == (requests["e2e_s"][0] if users else 5)


def test_sglang_sends_each_chunk_while_the_next_is_computed():
    def transfer_s(engine):
        return np.diff([served(pools(engine, each), (0, 8192, 2))["ttft_s"][0] for each in (0, 2e-5)])[0]

    assert [transfer_s(TRTLLM), transfer_s(SGLANG)] == pytest.approx([8192 * 2e-5, 2048 * 2e-5])


@pytest.mark.parametrize(
    ("prefilling", "decoding", "waits_s"), [(1, 1, 0.1), (2, 1, 0.1), (1, 2, 0.1), (2, 2, 0)]
)
def test_transfers_share_the_port_at_either_end(prefilling, decoding, waits_s):
    server = pools(TRTLLM, prefilling={"replicas": prefilling}, replicas=decoding)
    assert np.diff(served(server, *[(0, 1000, 2)] * 2)["ttft_s"])[0] == pytest.approx(waits_s)


def test_blocks_that_the_decode_replica_has_are_not_sent():
    requests = served(pools(VLLM), *((second, 1100, 2, [1, 2]) for second in range(2)))
    assert requests["moved_tokens"].tolist() == [1100, 76]


def test_a_full_decode_pool_fills_vllms_prefill_cache_and_keeps_sglangs_idle():
    """It holds one request for a second. The prefill replica has room for two."""
    requests = [(0, 1000, 200)] * 4
    vllm, sglang = (
        served(pools(each, 0, {"kv_blocks": 130}, kv_blocks=100), *requests) for each in (VLLM, SGLANG)
    )
    assert (vllm["queued_s"] < 0.5).tolist() == [True, True, True, False]
    assert (sglang["queued_s"] < 0.5).tolist() == [True, False, False, False]


def test_prefills_in_their_own_pool_do_not_stall_decodes():
    requests = [(0, 10, 400), *((0.11 * place, 2000, 1) for place in range(1, 15))]
    together, apart = (served(each, *requests).iloc[0] for each in (server_of(), pools(VLLM, 0)))
    assert 399 * (together["tpot_s"] - apart["tpot_s"]) == pytest.approx(14 * 0.1, rel=0.02)


@pytest.mark.parametrize(
    "server",
    [
        pools(VLLM, 0),
        pools(VLLM, 2e-4),
        pools(SGLANG, 0, {"replicas": 4}, max_num_seqs=4),
        pools(TRTLLM, 1e-4, {"replicas": 3}, replicas=2),
    ],
    ids=["prefill", "link", "decode", "receiving ports"],
)
def test_saturation_is_the_rate_that_an_overloaded_fleet_completes(server):
    trace = synthetic_trace(Synthetic(requests=3000, rate_per_s=1000, prompt_tokens=1000, output_tokens=50))
    requests = replayed(trace, server, PRICER).requests
    completed_per_s = len(trace) / (requests["arrival_s"] + requests["e2e_s"]).max()
    assert saturation_per_s(Load.of(trace), server, PRICER.timer) == pytest.approx(completed_per_s, rel=0.05)
