"""Speculation against plain decoding on one replica, from more and more users."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from inferlab.intervals import Estimate
from inferlab.records.tables import Row
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import edge
from inferlab.search.evaluate import evaluate
from inferlab.search.saturation import full_batch, served_rows
from inferlab.serving.load import Load
from inferlab.step import Chunk, Step

COUNTED_A_USER, LEAST_COUNTED = 3, 200
# What drafting and verifying add to a step may be off by this factor: that of a kernel which was not timed.
ADDED_COST_RATIO = 1.4


class Speed(NamedTuple):
    output_tokens_per_s: float
    tpot_s: float
    preempted_pct: float


def _speed(served: Load, scenario: Scenario, users: int) -> Speed:
    """The first two requests of each user and the last are not counted: users start together, and end one by one."""
    counted = max(LEAST_COUNTED, COUNTED_A_USER * users)
    sample = served.take(np.arange(0, len(served), max(1, len(served) // counted)))
    offered = scenario.offered._replace(load=sample.cycled(-2 * users, counted + users))
    requests = evaluate(
        replace(scenario.with_server(replicas=1), offered=offered, concurrency=users)
    ).requests
    steady = requests.iloc[2 * users : -users]
    return Speed(
        output_tokens_per_s=users * steady["output_tokens"].sum() / steady["e2e_s"].sum(),
        tpot_s=steady["tpot_s"].mean(),
        preempted_pct=100 * (steady["preemptions"] > 0).mean(),
    )


def _with_range(speedup: float, served: Load, scenario: Scenario, plain: Scenario, users: int) -> Estimate:
    server = scenario.server
    context = round(served.prompt_tokens.mean() + served.output_tokens.mean() / 2)
    sequences = max(1, min(users // server.ranks, server.max_num_seqs))
    k = server.acceptance.k if server.acceptance else 0
    speculating_ms, _ = scenario.pricer.cost(Step(drafts=[Chunk(k + 1, context)] * sequences))
    plain_ms, _ = plain.pricer.cost(Step(decodes=[context] * sequences))
    added = max(0, 1 - plain_ms / speculating_ms)
    low, high = (speedup / (1 + added * (ratio - 1)) for ratio in (ADDED_COST_RATIO, 1 / ADDED_COST_RATIO))
    return Estimate(speedup, low, high)


def break_even(scenario: Scenario) -> list[Row]:
    """Powers of two up to a full batch of plain decoding, and the level at which the gain ends."""
    if scenario.why_not() or not len(rows := served_rows(scenario.offered.load, scenario.server)):
        return []
    served, plain = scenario.offered.load.take(rows), scenario.without_speculation()

    @cache
    def row(users: int) -> Row:
        ours, theirs = _speed(served, scenario, users), _speed(served, plain, users)
        speedup = ours.output_tokens_per_s / theirs.output_tokens_per_s
        return {
            "concurrency": users,
            **_with_range(speedup, served, scenario, plain, users).columns("speedup"),
            "tpot_speedup": theirs.tpot_s / ours.tpot_s,
            **ours._asdict(),
            "plain_tpot_s": theirs.tpot_s,
            "plain_output_tokens_per_s": theirs.output_tokens_per_s,
        }

    def pays(users: int) -> bool:
        return bool(row(users)["speedup"] > 1)

    most = full_batch(served, plain.server)
    levels = {most, *(2**power for power in range(most.bit_length()))}
    if scenario.concurrency:
        levels.add(max(1, scenario.concurrency // scenario.server.replicas))
    paying = max(filter(pays, levels), default=0)
    losing = min((users for users in levels if users > paying), default=None)
    if losing and paying:
        paying = edge(pays, paying, paying, losing - 1, stride=max(1, paying // 2)) or paying
        levels |= {paying, losing := paying + 1}
    return [row(users) | {"is_break_even": users == losing} for users in sorted(levels)]
