"""Streamed requests under each load."""

import random
import secrets
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from inferlab.client.client import Ask, Client
from inferlab.client.load import Load, Timed
from inferlab.records.journal import Journal
from inferlab.records.tables import Row, conform
from inferlab.studies.concurrency.metering import Metering, outcome
from inferlab.studies.concurrency.settings import Generation, level_name
from inferlab.studies.concurrency.tables import REQUESTS

# Each is one token in the usual tokenizers.
WORDS = (
    "time year people way day man thing life child world school state family group country problem hand part "
    "place case week company system program question work number night point home water room mother area money story "
    "fact month lot right study book eye job word business issue side kind head house service friend "
).split()
ROWS_A_CELL = 1000


class Plan(NamedTuple):
    name: str
    kind: str
    offered: float | None
    lengths: Sequence[tuple[int, int]]
    """Prompt and output tokens of each request."""
    arrivals_s: Sequence[float] | None = None


def trace_plan(name: str, trace: pd.DataFrame) -> Plan:
    lengths = list(zip(trace["prompt_tokens"], trace["output_tokens"].clip(lower=1), strict=True))
    return Plan(name, "trace", None, lengths, trace["arrival_s"].tolist())


def sweep_plans(settings: Generation) -> list[Plan]:
    shape, count = (settings.prompt_tokens, settings.output_tokens), settings.requests
    plans = [
        Plan(level_name(level), "level", level, [shape] * max(count, level))
        for level in settings.levels or []
    ]
    # A Poisson process with a given count in a given time is uniform. Every rate gets the same pattern.
    pattern = np.sort(np.random.default_rng(settings.seed).uniform(0, count, count))
    return plans + [
        Plan(f"rate-{rate:g}", "rate", rate, [shape] * count, ((pattern - pattern[0]) / rate).tolist())
        for rate in settings.rates_per_s
    ]


def _ask(words: int, output_tokens: int, stream: str) -> Ask:
    text = " ".join(random.Random(stream).choices(WORDS, k=max(1, words)))
    return Ask([{"role": "user", "content": text}], output_tokens, fixed_length=True)


def _planned_ask(plan: Plan, template_tokens: int, stream: str, position: int) -> Ask:
    prompt_tokens, output_tokens = plan.lengths[position]
    return _ask(prompt_tokens - template_tokens, output_tokens, f"{stream}/{plan.name}/{position}")


def _row(plan: Plan, position: int, timed: Timed) -> Row:
    row: Row = {"load": plan.name, "kind": plan.kind, "offered": plan.offered, "itl_s": []} | outcome(
        position, timed
    )
    reply = timed.reply
    if reply.failure is None and reply.first_at is not None:
        row |= {"ttft_s": reply.first_at - timed.due_at, "output_tokens": reply.output_tokens}
        row["itl_s"] = np.round(np.asarray(reply.gaps_s, dtype=float), 7).tolist()
    return row


async def measure_generation(
    client: Client, plans: Sequence[Plan], seed: int, journal: Journal
) -> tuple[pa.Table, list[Row]]:
    """A row for each request, and one for each load. A load that was cut short is run again whole."""
    metering = Metering(client)
    # Where the prefix cache cannot be switched off, a rerun must not send the same words.
    stream = str(seed) if client.dialect.defeats_cache else secrets.token_hex(8)
    warm_up = await client.insist(_ask(16, 4, "warm-up"))
    template_tokens = max(0, (warm_up.prompt_tokens or 16) - 16)
    pieces, windows = [conform([], REQUESTS)], []
    for plan in plans:
        count = len(plan.lengths)
        starts = range(0, count, ROWS_A_CELL)  # in pieces, so that rows never exist all at once as objects
        if plan.name not in journal:
            load = Load(
                client,
                partial(_planned_ask, plan, template_tokens, stream),
                count,
                f"Generation, {plan.name}",
            )
            running = (
                load.at_times(plan.arrivals_s)
                if plan.arrivals_s
                else load.at_concurrency(int(plan.offered or 1))
            )
            window, timed = await metering.run(plan.name, running)
            for start in starts:
                positions = range(start, min(count, start + ROWS_A_CELL))
                journal.record([plan.name, start], [_row(plan, each, timed[each]) for each in positions])
            journal.record(plan.name, [window])
        pieces += [conform(journal[plan.name, start], REQUESTS) for start in starts]
        windows += journal[plan.name]
    return pa.concat_tables(pieces), windows
