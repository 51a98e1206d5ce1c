"""Worked examples of Kubernetes' rules. Each expected value is derived in the comment beside it."""

import math
import random

import pytest

from inferlab.serving.hpa import Behavior, Hpa, RateLimit, Trigger


def course(values, replicas, target=10, least=1, most=100, **behavior):
    """The replicas after each sync, 15 s apart."""
    hpa = Hpa(Behavior(least, most, **behavior), replicas)
    return [hpa.sync(15 * (1 + step), [Trigger(value, target)]) for step, value in enumerate(values)]


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        (43.9, 4),  # 43.9 / 40 is within a tenth of 1, although 43.9 / 10 would be 5
        (44.1, 5),  # beyond it: ceil(4.41)
        (71, 8),  # ceil(7.1)
        (36.1, 4),
        (35.9, 4),  # beyond the tolerance, but ceil(3.59) is 4 all the same
        (30, 3),
        (0, 1),  # the minimum
    ],
)
def test_it_wants_the_value_over_the_target_unless_that_is_within_the_tolerance(value, wanted):
    assert course([value], 4, down_window_s=0) == [wanted]


def test_the_tolerance_holds_back_a_large_fleet_by_several_replicas():
    assert course([455, 449], 50, down_window_s=0) == [50, 45]  # 0.91 and 0.898 of 500


def test_it_grows_by_the_larger_of_four_pods_and_all_that_it_has():
    assert course([700] * 6, 1) == [5, 10, 20, 40, 70, 70]  # 1 + 4, then doubling up to 700 / 10
    assert course([700] * 3, 1, most=8) == [5, 8, 8]


def test_it_shrinks_to_the_highest_wish_of_five_minutes():
    # Wishes of 8 at 15 s, 5 at 30 and 45 s, then 2. Each is forgotten 300 s later: at 315 s and at 345 s.
    replicas = course([80, 50, 50] + [20] * 21, 8)
    assert replicas == [8] * 20 + [5] * 2 + [2] * 2


def test_its_first_size_counts_as_a_wish():
    assert course([0] * 21, 6) == [6] * 19 + [1] * 2  # that of 0 s is forgotten at 300 s


def test_a_window_on_the_way_up_passes_over_a_spike():
    # With 60 s, it takes the lowest of the four newest wishes.
    assert course([20, 60, 60, 20, 50, 60, 60, 60, 60], 2, up_window_s=60) == [2] * 7 + [5, 6]


def test_a_rate_limit_counts_from_the_start_of_its_period():
    # Kubernetes' own example: from 80 towards 10 by 4 pods or 10% a minute, so 72, and then 8 fewer as 7.2 rounds up.
    replicas = course([100] * 44, 80, down_window_s=0, down_limit=RateLimit(4, 10, 60))
    assert replicas[::4] == [72, 64, 57, 51, 45, 40, 36, 32, 28, 24, 20]
    assert replicas[:4] == [72] * 4
    assert course([90] * 5, 2, up_limit=RateLimit(2, 0, 60)) == [4, 4, 4, 4, 6]


def test_the_highest_of_several_triggers_wins():
    hpa = Hpa(Behavior(1, 10), 2)
    assert hpa.sync(15, [Trigger(20, 10), Trigger(5, 1)]) == 5
    assert hpa.sync(30, [Trigger(70, 10), Trigger(5, 1)]) == 7


@pytest.mark.parametrize("seed", range(20))
def test_it_keeps_its_bounds_and_settles_near_its_target(seed):
    draw = random.Random(seed)
    least, last = draw.randint(1, 5), draw.uniform(0, 400)
    most, values = least + draw.randint(0, 30), [draw.uniform(0, 500) for _ in range(40)] + [last] * 60
    windows = {"up_window_s": draw.choice([0, 30, 200]), "down_window_s": draw.choice([0, 60, 300])}
    replicas = course(values, least, least=least, most=most, **windows)
    assert least <= min(replicas) and max(replicas) <= most
    settled = replicas[-1]
    assert settled == min(max(math.ceil(last / 10), least), most) or abs(last / 10 / settled - 1) <= 0.1
