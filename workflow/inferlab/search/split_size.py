"""The fewest GPUs, where the size of a prefill pool may be open too.

Each kind of prefill pool first gets somewhat more replicas than it needs before plenty of decode replicas. The search
for one pool then picks the flags and the decode replicas. Last, prefill replicas are traded against those.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from inferlab.scenario.demand import Offered
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import fewest
from inferlab.search.evaluate import is_sustained
from inferlab.search.fleet_size import fewest_replicas, screen_of
from inferlab.search.saturation import pool_saturations_per_s

PLENTY, SOMEWHAT_MORE = 3, 1.25  # times the replicas that are needed
TRADE_SHARE = 1 / 16  # of the decode replicas, added in one trade
Confirms = Callable[[Scenario], bool]


def _is_open(candidate: Scenario) -> bool:
    return bool(candidate.deployment.prefill and candidate.deployment.prefill.is_open())


def _gpus(fleet: Scenario) -> int:
    return fleet.deployment.gpu_count()


def _at_saturation(candidate: Scenario, screen: Offered) -> Scenario:
    """With the replicas that only just keep up in each pool."""
    one = candidate.with_replicas(1).with_prefill_replicas(1)
    if one.concurrency:
        needed = [1.0, one.concurrency / one.server.seats()]
    else:
        needed = [
            screen.rate_per_s / each
            for each in pool_saturations_per_s(screen.load, one.server, one.pricer.timer)
        ]
    prefilling, decoding = (1 if math.isnan(each) else min(math.ceil(each), MAX_REPLICAS) for each in needed)
    return candidate.with_replicas(decoding).with_prefill_replicas(prefilling)


def _prefill_replicas(fleet: Scenario, holds: Confirms, max_gpus: int) -> int | None:
    """The fewest that hold, on no more GPUs than that."""
    assert fleet.prefill
    most = min(max_gpus // fleet.prefill.deployment.parallelism().gpus(), MAX_REPLICAS)
    return fewest(
        lambda count: holds(fleet.with_prefill_replicas(count)), fleet.prefill.deployment.replicas, most
    )


def _with_ample_prefill(candidates: Sequence[Scenario], max_gpus: int) -> Iterator[Scenario]:
    screen, found = screen_of(candidates[0]), dict[str, int | None]()
    for each in sorted(candidates, key=lambda each: -each.server.max_num_seqs):
        kind = each.deployment.model_dump_json(exclude={"max_num_seqs", "max_model_len"})
        if kind not in found:
            least, found[kind] = _at_saturation(each, screen), None
            if _gpus(least) <= max_gpus:
                roomy = least.with_replicas(min(PLENTY * least.deployment.replicas + 1, MAX_REPLICAS))
                left_gpus = max_gpus - (_gpus(least) - least.deployment.prefill_gpus())
                found[kind] = _prefill_replicas(replace(roomy, offered=screen), is_sustained, left_gpus)
        if replicas := found[kind]:
            yield each.with_prefill_replicas(min(math.ceil(SOMEWHAT_MORE * replicas) + 1, MAX_REPLICAS))


def _traded(fleet: Scenario, holds: Confirms) -> Scenario:
    """It holds. More decode replicas may let it do with fewer that prefill."""
    best, replicas, most_gpus = fleet, fleet.deployment.replicas, _gpus(fleet)
    while replicas <= MAX_REPLICAS:
        more = best.with_replicas(replicas)
        left_gpus = most_gpus - (_gpus(more) - more.deployment.prefill_gpus())
        if not (found := _prefill_replicas(more, holds, max(0, left_gpus))):
            break
        best = more.with_prefill_replicas(found)
        replicas, most_gpus = replicas + math.ceil(TRADE_SHARE * replicas), _gpus(best) - 1
    return best


def _holds(confirms: Confirms, fleet: Scenario) -> bool:
    return is_sustained(fleet) and confirms(fleet)


def smallest_fleet(
    candidates: Sequence[Scenario], max_gpus: int, confirms: Confirms = lambda _: True
) -> Scenario | None:
    """They have the same traffic and objectives. `confirms` is a further condition on a fleet that is sustained."""
    closed, opened = ([each for each in candidates if _is_open(each) is is_open] for is_open in (False, True))
    best = fewest_replicas(closed, max_gpus, confirms) if closed else None
    max_gpus = _gpus(best) - 1 if best else max_gpus
    if not opened or not (ample := list(_with_ample_prefill(opened, max_gpus))):
        return best
    found = fewest_replicas(ample, max_gpus + max(each.deployment.prefill_gpus() for each in ample), confirms)
    split = found and _traded(found, partial(_holds, confirms))
    return split if split and _gpus(split) <= max_gpus else best
