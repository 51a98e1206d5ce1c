"""Sending a few long loads to a live server, until one that it sustains lies close to one that it does not."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd

from inferlab.client.client import Client
from inferlab.client.load import Load, Timed, require_alive
from inferlab.client.sample_size import requests_needed
from inferlab.client.words import Prompts
from inferlab.latency import tpot_s
from inferlab.records.tables import Row
from inferlab.scenario.attainment import are_met, meets, within
from inferlab.scenario.objectives import Objectives
from inferlab.search.edge import as_printed
from inferlab.studies.calibration.expected_peak import LEAST_LOADS, ExpectedPeak
from inferlab.studies.calibration.peak import bracket
from inferlab.studies.calibration.peak_load import PeakLoad, queue_grew

log = logging.getLogger("inferlab")

MOST_LOADS, STRIDE, CLOSE_ENOUGH = 7, 1.12, 1.04
TIMED = ("ttft_s", "e2e_s", "output_tokens", "prompt_tokens")


class Tally:
    """The counted requests of a load that is under way."""

    def __init__(self, load: PeakLoad, objectives: Objectives) -> None:
        self._load, self._objectives, self._seen = load.requests, objectives, 0
        self._count, self._is_counted = load.counted_requests(), load.requests.is_counted()
        self._values = np.full((len(load.requests), len(TIMED)), np.nan)
        self._has_ended, self._is_unsent = np.zeros((2, len(load.requests)), bool)

    def _add(self, position: int, timed: Timed) -> None:
        reply = timed.reply
        outputs = timed.output_tokens(int(self._load.output_tokens[position]))
        prompt = reply.prompt_tokens or self._load.prompt_tokens[position]
        if not reply.failure:
            answer = [timed.ttft_s(), reply.last_at - timed.due_at, outputs, prompt]
            self._values[position] = np.array(answer, float)
        self._is_unsent[position] = reply.failure == "not_sent"
        self._has_ended[position] = True

    def requests(self) -> pd.DataFrame:
        """Those that have ended."""
        rows = np.flatnonzero(self._has_ended & self._is_counted)
        requests = pd.DataFrame(self._values[rows], rows, TIMED).assign(arrival_s=self._load.arrival_s[rows])
        return requests.assign(tpot_s=tpot_s(requests))

    def is_decided(self, ended: Mapping[int, Timed]) -> bool:
        """All have ended, or enough have, and more of them missed than the whole load may."""
        for position in islice(ended, self._seen, None):
            self._add(position, ended[position])
        self._seen, requests = len(ended), self.requests()
        if len(requests) < requests_needed(self._objectives):
            return False
        return len(requests) == self._count or any(
            np.count_nonzero(~within(requests, goal.limits_s)) > goal.allowed_misses(self._count)
            for goal in self._objectives.goals()
            if goal.share_pct
        )

    def columns(self) -> Row:
        requests, objectives = self.requests(), self._objectives
        is_answered, not_sent = requests["e2e_s"].notna(), self._is_unsent[requests.index]
        held_back = is_answered & requests["ttft_s"].isna()
        answered = requests[is_answered]
        shares = (
            answered["prompt_tokens"] / self._load.prompt_tokens[answered.index],
            answered["output_tokens"].fillna(0) / self._load.output_tokens[answered.index],
        )
        has_grown = queue_grew(requests)
        holds = len(requests) == self._count and are_met(requests, objectives) and not has_grown
        return {
            "requests": len(requests),
            "failed": int((~is_answered).sum()),
            "not_sent": int(not_sent.sum()),
            "held_back": int(held_back.sum()),
            "sustained": holds and not self._is_unsent.any(),
            "queue_grew": has_grown,
            "server_missed": has_grown or not are_met(requests[~not_sent & ~held_back], objectives),
            "served_tokens_pct": 100 * min(share.mean() for share in shares),
            "attainment_pct": 100 * meets(requests, objectives).mean(),
            "ttft_s": requests["ttft_s"].mean(),
            "tpot_s": requests["tpot_s"].mean(),
        }


async def send_load(
    client: Client, prompts: Prompts, load: PeakLoad, objectives: Objectives, max_concurrency: int
) -> Row:
    rate, requests, tally = load.rate_per_s(), load.requests, Tally(load, objectives)
    lengths = list(zip(requests.prompt_tokens.tolist(), requests.output_tokens.tolist(), strict=True))
    sending = Load(
        client,
        lambda position: prompts.ask(*lengths[position], f"peak/{rate}/{position}"),
        len(requests),
        f"Peak, {rate:.3g} requests per second",
        max_concurrency,
    )
    # It waits behind any requests of the last load that the server did not drop when they were cut off.
    await client.insist(prompts.ask(1, 1, f"peak/{rate}/before"))
    began_at = time.perf_counter()
    timed = await sending.at_times_until(requests.arrival_s.tolist(), tally.is_decided)
    duration_s = time.perf_counter() - began_at
    await require_alive(client, timed, "the confirmation of its peak")
    return tally.columns() | load.columns() | {"duration_s": duration_s}


def next_rate(loads: list[Row], edge_per_s: float) -> float | None:
    """None once the peak is known closely enough."""
    met, missed = bracket(loads)
    stride = STRIDE ** (2 ** max(0, len(loads) - 2))
    if met and missed:
        is_close = missed["rate_per_s"] <= CLOSE_ENOUGH * met["rate_per_s"]
        return None if is_close else as_printed(math.sqrt(met["rate_per_s"] * missed["rate_per_s"]))
    if met or missed:
        return as_printed(met["rate_per_s"] * stride if met else loads[-1]["rate_per_s"] / stride)
    return as_printed(edge_per_s)


async def real_loads(
    client: Client, expected: ExpectedPeak, confirm_s: float, max_concurrency: int
) -> list[Row]:
    log.warning(
        "Confirming the peak on %s for at most %g s: %d to %d loads of %d requests near %.3g per second, with at "
        "most %d in flight.",
        *(client.server.shown_url(), confirm_s, LEAST_LOADS, MOST_LOADS),
        *(expected.load.counted_requests(), expected.edge_per_s, max_concurrency),
    )
    prompts, objectives = await Prompts.after_warm_up(client), expected.scenario.objectives
    loads: list[Row] = []
    deadline = time.perf_counter() + confirm_s
    while len(loads) < MOST_LOADS and (rate := next_rate(loads, expected.edge_per_s)):
        load, left_s = expected.load.at_rate(rate), deadline - time.perf_counter()
        if load.requests.arrival_s[load.requests.is_counted()][-1] > left_s:
            break
        try:
            row = await asyncio.wait_for(
                send_load(client, prompts, load, objectives, max_concurrency), left_s
            )
        except TimeoutError:
            break
        loads.append(row | {"rate_per_s": rate, "position": len(loads)})
    return loads
