from typing import get_args

import numpy as np
import pytest
from scipy import stats

from inferlab.scenario.routing import ROUTED, RouterName
from inferlab.serving.routing import ROUTERS
from made_up_timings import trace_of
from scenarios import LINEAR, replayed, scenario_of, server_of

PRICER = LINEAR.pricer(None)


def routed(trace, routing, **keys):
    return replayed(trace, server_of(routing=routing, **keys), PRICER).requests


def test_every_router_can_be_asked_for_and_is_described():
    assert set(ROUTERS) == set(get_args(RouterName)) == set(ROUTED)


def test_by_default_requests_go_to_a_random_replica_as_its_seed_says():
    trace = trace_of(*((place, 10, 1) for place in range(4000)))
    server = scenario_of(LINEAR, trace, replicas=4).server
    replicas = replayed(trace, server, PRICER).requests["replica"].to_numpy(int)
    pairs = np.bincount(4 * replicas[::2] + replicas[1::2])
    assert stats.chisquare(pairs).pvalue > 0.01
    assert routed(trace, "random", replicas=4)["replica"].tolist() == replicas.tolist()
    assert routed(trace, "random", replicas=4, seed=1)["replica"].tolist() != replicas.tolist()


@pytest.mark.parametrize(
    ("routing", "expected"),
    [("round_robin", [0, 1, 0]), ("least_loaded", [0, 1, 1]), ("prefix_aware", [0, 1, 1])],
)
def test_a_router_that_sees_the_load_avoids_the_busy_replica(routing, expected):
    trace = trace_of((0, 10, 2000), (0.1, 10, 1), (0.2, 10, 1))
    assert routed(trace, routing, replicas=2)["replica"].tolist() == expected


def test_prefix_aware_routing_prefers_the_longest_prefix_to_the_lower_load():
    trace = trace_of((0, 600, 1, [1]), (0, 1100, 2000, [1, 2]), (1, 1100, 1, [1, 2]), (2, 600, 1, [1]))
    requests = routed(trace, "prefix_aware", replicas=2, request_ms=1)
    # The last finds as much on both, and takes the idle one.
    assert requests["replica"].tolist() == [0, 1, 1, 0]
    assert requests["prefix_hit_tokens"].tolist() == [0, 0, 1024, 512]


def test_prefix_aware_routing_knows_what_was_evicted():
    def last_replica(between_tokens):
        """The last one's turn among equals is the first replica."""
        first = [(0, 10, 200), (0.1, 600, 1, [1]), (0.2, between_tokens, 1), (8, 10, 1), (9, 600, 1, [1])]
        return routed(trace_of(*first), "prefix_aware", replicas=2, kv_blocks=64)["replica"].tolist()

    assert (last_replica(100), last_replica(1020)) == ([0, 1, 1, 1, 1], [0, 1, 1, 1, 0])


def test_prefix_aware_routing_yields_when_the_replica_with_the_prefix_is_overloaded():
    trace = trace_of(*((place / 100, 600, 1000, [1]) for place in range(200)))
    counts = routed(trace, "prefix_aware", replicas=4)["replica"].value_counts()
    assert len(counts) == 4 and counts.max() <= 1.5 * counts.min() + 9


def test_conversations_find_their_history_only_behind_a_router_that_looks_for_it():
    turns = [
        (20 * turn + user / 3, 512 * (turn + 1) + 9, 30, [user] * (turn + 1))
        for turn in range(5)
        for user in range(50)
    ]
    hits = {name: routed(trace_of(*turns), name, replicas=8)["prefix_hit_tokens"].sum() for name in ROUTERS}
    assert hits["prefix_aware"] == 50 * 512 * (1 + 2 + 3 + 4) > 3 * hits["random"]
