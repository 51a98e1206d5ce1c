"""Replicas that join and leave, and a pool that hands its requests on."""

import numpy as np
import pytest

from inferlab.serving.fleet import Fleet
from inferlab.serving.load import Load
from inferlab.serving.outcomes import Outcomes
from inferlab.serving.pool import HandOver, Pool
from inferlab.serving.senders import Senders
from made_up_timings import trace_of
from scenarios import LINEAR, server_of

TIMER = LINEAR.pricer(None).timer


def parts(*requests, **keys):
    load, server = Load.of(trace_of(*requests)), server_of(**keys)
    return Senders(load, server), server, Outcomes(load, [])


def test_a_replica_that_joins_starts_cold_and_one_that_leaves_drains():
    senders, server, outcomes = parts(*((second, 600, 500, [1]) for second in range(8)))
    pool = Pool(server, TIMER, outcomes)
    fleet = Fleet(senders, pool, outcomes)
    fleet.at(3, pool.join)
    fleet.at(4.5, lambda now_s: pool.leave(pool.replicas[0], now_s))
    fleet.run()
    own = outcomes.columns
    assert own["replica"].tolist() == [0, 0, 0, 1, 0, 1, 1, 1]
    assert own["prefix_hit_tokens"].tolist() == [0, 512, 512, 0, 512, 512, 512, 512]
    ends_s = own["arrival_s"] + own["e2e_s"]
    assert ends_s[4] > 4.5 and pool.replica_seconds(ends_s[7]) == pytest.approx(ends_s[4] + ends_s[7] - 3)
    with pytest.raises(ValueError, match="at least one"):
        pool.leave(pool.replicas[1], 20)


def test_an_action_sees_the_load_of_its_moment():
    senders, server, outcomes = parts((0, 10, 100), (0, 10, 300))
    pool, loads = Pool(server, TIMER, outcomes), []
    fleet = Fleet(senders, pool, outcomes)
    for moment_s in (0.1, 1, 9):
        fleet.at(moment_s, lambda now_s: loads.append(pool.replicas[0].load(now_s)))
    fleet.run()
    assert loads == [2, 1, 0]


@pytest.mark.parametrize("users", [0, 1])
def test_a_request_that_is_handed_on_waits_for_its_prefill_its_transfer_and_one_step(users):
    senders, server, outcomes = parts((0, 1000, 50), (5, 1000, 50))
    decoding = Pool(server, TIMER, outcomes)
    hand_over = HandOver(decoding, lambda request, now_s: request.prompt_tokens * 1e-4)
    Fleet(senders, Pool(server, TIMER, outcomes, hand_over), outcomes).run(users)
    own = outcomes.columns
    prefill_s, last_token_s = (5 + 50) / 1e3, (5 + 0.05 + 999e-4) / 1e3
    assert own["ttft_s"] == pytest.approx([prefill_s + 0.1 + last_token_s] * 2)
    assert own["e2e_s"] - own["ttft_s"] == pytest.approx(
        [(5.06 + 1e-4 * np.arange(1000, 1049)).sum() / 1e3] * 2
    )
    assert own["arrival_s"][1] == (own["e2e_s"][0] if users else 5)


def test_prefills_in_their_own_pool_do_not_stall_decodes():
    requests = [(0, 10, 400), *((0.1 * place, 2000, 1) for place in range(1, 15))]

    def decoding_s(is_split):
        senders, server, outcomes = parts(*requests)
        hand_over = HandOver(Pool(server, TIMER, outcomes), lambda request, now_s: 0) if is_split else None
        Fleet(senders, Pool(server, TIMER, outcomes, hand_over), outcomes).run()
        return outcomes.columns["e2e_s"][0] - outcomes.columns["ttft_s"][0]

    assert decoding_s(False) - decoding_s(True) == pytest.approx(14 * 0.1, rel=0.02)
