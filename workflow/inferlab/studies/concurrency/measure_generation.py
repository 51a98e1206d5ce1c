"""Streamed requests under each load."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from inferlab.client.client import Ask, Client
from inferlab.client.load import Load, Timed
from inferlab.client.words import Prompts
from inferlab.errors import InputError
from inferlab.records.journal import Journal
from inferlab.records.tables import Row, conform
from inferlab.studies.concurrency.metering import Metering, outcome
from inferlab.studies.concurrency.settings import USUAL_REQUESTS, Generation, level_name, rate_name
from inferlab.studies.concurrency.tables import REQUESTS

ROWS_A_CELL = 1000


class Plan(NamedTuple):
    name: str
    kind: str
    offered: float | None
    lengths: Sequence[tuple[int, int]]
    """Prompt and output tokens of each request."""
    arrivals_s: Sequence[float] | None = None
    left_out: int = 0
    """Rows of a trace that have no prompt or no answer."""


def trace_plan(name: str, trace: pd.DataFrame) -> Plan:
    sent = trace[(trace["prompt_tokens"] > 0) & (trace["output_tokens"] > 0)]
    if sent.empty:
        raise InputError("No request of the trace has both a prompt and an answer.")
    lengths = list(zip(sent["prompt_tokens"].tolist(), sent["output_tokens"].tolist(), strict=True))
    return Plan(name, "trace", None, lengths, sent["arrival_s"].tolist(), len(trace) - len(sent))


def sweep_plans(settings: Generation) -> list[Plan]:
    shape, count = (settings.prompt_tokens, settings.output_tokens), settings.requests or USUAL_REQUESTS
    plans = [
        Plan(level_name(level), "level", level, [shape] * max(count, level))
        for level in settings.levels or []
    ]
    # A Poisson process with a given count in a given time is uniform. Every rate gets the same pattern.
    pattern = np.sort(np.random.default_rng(settings.seed).uniform(0, count, count))
    return plans + [
        Plan(rate_name(rate), "rate", rate, [shape] * count, ((pattern - pattern[0]) / rate).tolist())
        for rate in settings.rates_per_s
    ]


def _planned_ask(plan: Plan, prompts: Prompts, seed: int, position: int) -> Ask:
    return prompts.ask(*plan.lengths[position], f"{seed}/{plan.name}/{position}")


def _row(plan: Plan, position: int, timed: Timed) -> Row:
    row: Row = {"load": plan.name, "kind": plan.kind, "offered": plan.offered, "itl_s": []}
    row["asked_prompt_tokens"], row["asked_output_tokens"] = plan.lengths[position]
    reply = timed.reply
    if reply.failure is None:
        row["output_tokens"] = reply.output_tokens
        if (ttft_s := timed.ttft_s()) is not None:
            row["ttft_s"] = ttft_s
            row["itl_s"] = np.round(np.asarray(reply.gaps_s, dtype=float), 7).tolist()
    return row | outcome(position, timed)


async def measure_generation(
    client: Client, plans: Sequence[Plan], seed: int, journal: Journal
) -> tuple[pa.Table, list[Row]]:
    """A row for each request, and one for each load. A load that was cut short is run again whole."""
    prompts = await Prompts.after_warm_up(client)
    metering = Metering(client)
    pieces, windows = [conform([], REQUESTS)], []
    for plan in plans:
        count = len(plan.lengths)
        starts = range(0, count, ROWS_A_CELL)  # in pieces, so that rows never exist all at once as objects
        if plan.name not in journal:
            load = Load(
                client,
                partial(_planned_ask, plan, prompts, seed),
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
            journal.record(plan.name, [window | {"left_out": plan.left_out}])
        pieces += [conform(journal[plan.name, start], REQUESTS) for start in starts]
        windows += journal[plan.name]
    return pa.concat_tables(pieces), windows
