"""Replicas that join and leave during a replay."""

import numpy as np
import pytest

from inferlab.serving.fleet import Fleet
from inferlab.serving.load import Load
from inferlab.serving.outcomes import Outcomes
from inferlab.serving.pool import Pool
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
    fleet.at(3, lambda now_s: pool.serving.append(pool.start(now_s)))
    fleet.at(4.5, lambda now_s: pool.leave(pool.replicas[0], now_s))
    fleet.run()
    own = outcomes.columns
    assert own["replica"].tolist() == [0, 0, 0, 1, 0, 1, 1, 1]
    assert own["prefix_hit_tokens"].tolist() == [0, 512, 512, 0, 512, 512, 512, 512]
    ends_s = own["arrival_s"] + own["e2e_s"]
    assert ends_s[4] > 4.5 and np.allclose(pool.paid_s(ends_s[7]), [(0, ends_s[4]), (3, ends_s[7])])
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
