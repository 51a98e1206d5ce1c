"""The autoscaler in a replay, on a made-up server whose every step takes 0.1 s, so that times follow by hand."""

import numpy as np
import pytest

from inferlab.scenario.description import doubts_of
from inferlab.search.evaluate import evaluate
from inferlab.search.over_time import over_time
from inferlab.serving.routing import ROUTERS
from inferlab.timings.learned.costs import Costs
from made_up_timings import trace_of
from scenarios import LINEAR, scenario_of

EVEN = LINEAR._replace(costs=Costs(**dict.fromkeys(Costs._fields, 0.0) | {"step": 100}))
POLICY = {"metric": "running", "target": 2, "max_replicas": 10, "cold_start_s": 100}


def lasting(arrival_s, seconds, prompt_tokens=16, *hashes):
    return (arrival_s, prompt_tokens, 10 * seconds, *hashes)


def replay(requests, timings=EVEN, keys=None, **policy):
    keys = {"routing": "round_robin", "autoscale": POLICY | policy} | (keys or {})
    return evaluate(scenario_of(timings, trace_of(*requests), **keys))


def paid_s(run):
    return np.round(run.outcome.pools[0].paid_s(run.end_s())).tolist()


def test_a_pod_is_paid_from_the_sync_after_a_scrape_and_serves_after_its_cold_start():
    # Five run from 1 s. The scrape at 15 s sees them, the sync at 30 s wants ceil(5 / 2), and both serve at 130 s.
    probes = [lasting(second, 1) for second in (129, 131, 132, 133)]
    run = replay([lasting(0, 1), *[lasting(1, 199)] * 5, *probes])
    assert paid_s(run) == [[0, 200], [30, 200], [30, 200]]
    assert run.requests["replica"].tolist()[-4:] == [0, 1, 2, 0]
    assert run.gpu_hours() == pytest.approx((200 + 2 * 170) / 3600, rel=0.01)


def test_a_slow_scrape_delays_it_and_pods_that_start_are_not_asked_for_again():
    run = replay([lasting(0, 1), *[lasting(1, 299)] * 5, lasting(290, 1)], scrape_s=60)
    assert paid_s(run) == [[0, 300], [75, 300], [75, 300]]  # the first sync after the scrape at 60 s


def test_the_newest_pod_leaves_after_the_window_and_drains_first():
    # Two run, so it wants one pod. The first size is forgotten at 300 s, and the second pod's request ends at 400 s.
    run = replay([lasting(0, 500), lasting(0, 400), lasting(310, 1), lasting(450, 1)], start_replicas=2)
    assert paid_s(run) == [[0, 500], [0, 400]]
    assert run.requests["replica"].tolist() == [0, 1, 0, 0] and run.requests["e2e_s"].notna().all()
    assert [(each.ready, each.draining) for each in run.outcome.syncs[19:28:4]] == [(2, 0), (1, 1), (1, 0)]


def test_a_pod_that_is_not_wanted_any_more_never_serves_and_is_paid_all_the_same():
    # Wanted at 30 s, on the scrape of 15 s. The scrape at 30 s sees nothing, so the sync at 45 s takes it back.
    run = replay([*[lasting(0, 20)] * 4, lasting(200, 1), lasting(200, 1)], scale_down_window_s=0)
    assert paid_s(run) == [[0, 201], [30, 45]] and set(run.requests["replica"]) == {0}


def test_a_new_pod_has_an_empty_prefix_cache():
    shared = [lasting(second, 1, 600, [1]) for second in (140, 150, 160)]
    run = replay([*[lasting(0, 200, 600, [1])] * 3, *shared])
    assert run.requests[["replica", "prefix_hit_tokens"]].values.tolist()[3:] == [[1, 0], [0, 512], [1, 512]]


@pytest.mark.parametrize(
    ("policy", "keys", "pods"),
    [
        ({"metric": "running"}, {"max_num_seqs": 4}, 2),  # 4 of the 10 run
        ({"metric": "waiting"}, {"max_num_seqs": 4}, 3),  # and 6 wait
        # Each holds 160 tokens of its prompt and 150 of its answer: 10 × 20 of 400 blocks, and ceil(0.5 / 0.15).
        ({"metric": "kv_cache", "target": 0.15}, {"kv_blocks": 400}, 4),
    ],
)
def test_each_metric(policy, keys, pods):
    run = replay([*[lasting(0, 25, 160)] * 10, lasting(31, 1)], keys=keys, **policy)
    assert run.outcome.syncs[2].ready + run.outcome.syncs[2].starting == pods


def test_a_schedule_sets_the_minimum_by_the_time_of_day():
    # It begins at 6:30. Three are asked for at 7:00, and leave five minutes after their last wish, at 7:59:45.
    run = replay([lasting(0, 1), lasting(7200, 1)], schedule={"07:00": 3, 8: 1}, start_hour=6.5)
    assert paid_s(run) == [[0, 7201], [1800, 5685], [1800, 5685]]
    parts = over_time(run)
    assert parts["replicas"].round(2).tolist()[5:8] == [1, 3, 3] and 2 < parts["ready_replicas"][6] < 3


def test_the_last_entry_of_a_schedule_holds_past_midnight():
    assert len(paid_s(replay([lasting(0, 1), lasting(900, 1)], schedule={7: 1, 22: 4}, start_hour=0))) == 4


def test_a_target_that_a_full_replica_never_passes_is_doubted():
    scenario = scenario_of(EVEN, max_num_seqs=16, autoscale=POLICY | {"target": 15})
    assert "never adds one" in " ".join(doubts_of(scenario))


def random_requests(seed):
    rng = np.random.default_rng(seed)
    arrival_s = np.sort(np.concatenate([rng.uniform(0, 1500, 200), rng.uniform(300, 600, 500)]))
    return [
        lasting(each - arrival_s[0], rng.integers(1, 20), 600, [int(rng.integers(5))]) for each in arrival_s
    ]


@pytest.mark.parametrize("routing", ROUTERS)
def test_behind_any_router_every_request_is_served_by_a_pod_that_was_ready(routing):
    run = replay(random_requests(len(routing)), keys={"routing": routing}, target=4, scale_down_window_s=60)
    spans_s, requests = np.array(run.outcome.pools[0].paid_s(run.end_s())), run.requests
    own = spans_s[requests["replica"].to_numpy(int)]
    assert len(spans_s) > 3 and requests["e2e_s"].notna().all()
    assert (requests["arrival_s"] >= np.where(own[:, 0] > 0, own[:, 0] + 100, 0)).all()
    assert (requests["arrival_s"] + requests["e2e_s"] <= own[:, 1] + 1e-6).all()


def test_between_equal_bounds_it_is_the_fixed_fleet():
    requests = random_requests(0)
    scaled = replay(requests, LINEAR, min_replicas=3, max_replicas=3)
    fixed = replay(requests, LINEAR, keys={"autoscale": None, "replicas": 3})
    assert np.allclose(scaled.requests["e2e_s"], fixed.requests["e2e_s"])
    assert scaled.gpu_hours() == pytest.approx(fixed.gpu_hours())
