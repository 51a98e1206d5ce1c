"""Speculation against plain decoding on one replica, from more and more users."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate
from inferlab.records.tables import Row
from inferlab.scenario.basis import Basis
from inferlab.scenario.traffic import cycled
from inferlab.search.simulate import simulate
from inferlab.search.steady import full_batch, served_only
from inferlab.step import Chunk, Step

COUNTED_A_USER, LEAST_COUNTED = 3, 200
TOLERANCE = 0.1  # of the break-even concurrency
# What drafting and verifying add to a step may be off by this factor: that of a kernel which was not timed.
ADDED_COST_RATIO = 1.4


class Speed(NamedTuple):
    output_tokens_per_s: float
    tpot_s: float
    preempted_pct: float


def _speed(trace: pd.DataFrame, basis: Basis, users: int) -> Speed:
    """The first two requests of each user and the last are not counted: users start together, and end one by one."""
    counted = max(LEAST_COUNTED, COUNTED_A_USER * users)
    sample = trace.iloc[:: max(1, len(trace) // counted)].reset_index(drop=True)
    padded = cycled(sample, -2 * users, counted + users)
    requests = simulate(padded, replace(basis.server(), replicas=1), basis.pricer, users).requests
    steady = requests.iloc[2 * users : -users]
    return Speed(
        output_tokens_per_s=users * steady["output_tokens"].sum() / steady["e2e_s"].sum(),
        tpot_s=steady["tpot_s"].mean(),
        preempted_pct=100 * (steady["preemptions"] > 0).mean(),
    )


def _with_range(speedup: float, trace: pd.DataFrame, basis: Basis, plain: Basis, users: int) -> Estimate:
    server = basis.server()
    context = round(trace["prompt_tokens"].mean() + trace["output_tokens"].mean() / 2)
    sequences = max(1, min(users // server.ranks, server.max_num_seqs))
    k = server.acceptance.k if server.acceptance else 0
    speculating_ms, _ = basis.pricer.cost(Step(drafts=[Chunk(k + 1, context)] * sequences))
    plain_ms, _ = plain.pricer.cost(Step(decodes=[context] * sequences))
    added = max(0, 1 - plain_ms / speculating_ms)
    low, high = (speedup / (1 + added * (ratio - 1)) for ratio in (ADDED_COST_RATIO, 1 / ADDED_COST_RATIO))
    return Estimate(speedup, low, high)


def break_even(trace: pd.DataFrame, basis: Basis, stated_users: int | None = None) -> list[Row]:
    """Powers of two up to a full batch of plain decoding, and closer levels where the gain ends."""
    if basis.skipped or (trace := served_only(trace, basis.server())).empty:
        return []
    plain = basis.without_speculation()

    @cache
    def row(users: int) -> Row:
        ours, theirs = _speed(trace, basis, users), _speed(trace, plain, users)
        speedup = ours.output_tokens_per_s / theirs.output_tokens_per_s
        return {
            "concurrency": users,
            **_with_range(speedup, trace, basis, plain, users).columns("speedup"),
            "tpot_speedup": theirs.tpot_s / ours.tpot_s,
            **ours._asdict(),
            "plain_tpot_s": theirs.tpot_s,
            "plain_output_tokens_per_s": theirs.output_tokens_per_s,
        }

    most = full_batch(trace, replace(plain.server(), replicas=1))
    levels = {most, *(2**power for power in range(most.bit_length()))}
    if stated_users:
        levels.add(max(1, stated_users // basis.server().replicas))
    paying = max((users for users in levels if row(users)["speedup"] > 1), default=0)
    losing = min((users for users in levels if users > paying), default=None)
    while losing and paying and losing - paying > max(1, TOLERANCE * paying):
        levels.add(middle := round(np.sqrt(paying * losing)))
        paying, losing = (middle, losing) if row(middle)["speedup"] > 1 else (paying, middle)
    return [row(users) | {"is_break_even": users == losing} for users in sorted(levels)]
