"""What must hold of every engine, router, pool and session together, on seeded random replays."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from inferlab.scenario.drawn import session_trace
from inferlab.scenario.traffic import SessionShape, Synthetic
from inferlab.serving.balancers import BALANCERS
from inferlab.serving.cache_layout import CacheLayout
from inferlab.serving.engines import SGLANG, TRTLLM, VLLM
from inferlab.serving.routing import ROUTERS
from inferlab.serving.server import HostCache, PrefillPool, Transfer
from scenarios import LINEAR, replayed, server_of

PRICER = LINEAR.pricer(None)


def random_case(seed):
    one_of = random.Random(seed).choice
    lengths = Synthetic(
        requests=60,
        rate_per_s=one_of([3, 30, 300]),
        prompt_tokens=one_of([5, 30]),
        output_tokens=one_of([2, 30]),
        spread=0.9,
        seed=seed,
    )
    shape = SessionShape(turns=3, think_s=one_of([0, 0.3]), system_tokens=one_of([0, 21]))
    trace, engine = session_trace(lengths, shape), one_of([VLLM, SGLANG, TRTLLM])
    if one_of([False, True]):  # stamped turns, which may overtake each other
        trace = trace.assign(think_s=np.nan, arrival_s=trace["arrival_s"] / 10)
    shared = {
        "policy": engine.policy,
        "order": engine.order,
        "block_size": 4,
        "cache": one_of([CacheLayout(), CacheLayout(0.5, ((16, 0.5),), 3)]),
    }

    def pool():
        return server_of(
            replicas=one_of([1, 3]),
            ranks=one_of([1, 1, 2]),
            routing=one_of(sorted(ROUTERS)),
            balancing=one_of(sorted(BALANCERS)),
            max_num_seqs=one_of([2, 16]),
            max_num_batched_tokens=one_of([16, 128]),
            max_tokens=one_of([0, 100]),
            chunked_prefill=engine is not TRTLLM or one_of([False, True]),
            kv_blocks=one_of([60, 150, None]),
            prefix_caching=one_of([True, True, False]),
            host_cache=one_of([None, HostCache(400, 1e-5)]),
            async_scheduling=one_of([False, True]),
            request_ms=one_of([0, 3]),
            output_token_us=one_of([0, 50]),
            **shared,
        )

    server = pool()
    if one_of([False, True]):
        transfer = Transfer(one_of([1e-6, 1e-3]), 1e-5, 1e-5)
        prefilling = replace(pool(), is_prefill_pool=True, max_tokens=1)
        server = replace(server, prefill=PrefillPool(prefilling, PRICER.timer, transfer))
    return trace, server, one_of([None, None, 7])


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_nothing_is_lost_and_the_fast_path_changes_nothing(first_seed):
    for seed in range(first_seed, first_seed + 100):
        trace, server, users = random_case(seed)
        fast, slow = (
            replayed(trace, server.in_both_pools(step_by_step=each), PRICER, users) for each in (False, True)
        )
        requests = fast.requests
        pd.testing.assert_frame_equal(requests, slow.requests, check_exact=True, obj=f"seed {seed}")
        served = requests[requests["rejected"].isna()]
        assert requests["e2e_s"].notna().equals(requests["rejected"].isna()), seed
        assert (served["queued_s"].between(0, served["ttft_s"]) & (served["ttft_s"] <= served["e2e_s"])).all()
        assert (served["prefix_hit_tokens"] < served["prompt_tokens"]).all(), seed
        ranks = [rank for replica in fast.replicas() for rank in replica.ranks]
        assert all(each.pool.free == each.pool.total and not each.held for each in ranks), seed
        if server.policy is TRTLLM.policy:
            assert not served["preemptions"].any(), seed
        ends_s = (requests["arrival_s"] + requests["e2e_s"].fillna(0)).groupby(trace["session"]).shift()
        waited_s = (requests["arrival_s"] - ends_s)[trace["think_s"].notna()]
        assert waited_s.to_numpy() == pytest.approx(trace["think_s"].dropna().to_numpy(), abs=1e-9), seed
