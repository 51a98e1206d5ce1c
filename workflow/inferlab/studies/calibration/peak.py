"""A predicted peak rate, held against a few real loads around it.

A load of a minute ends before a queue has had time to grow, so it meets the objectives at a higher rate than
lasting traffic does. The edge is therefore both predicted and measured on the same short load, and the peak is
corrected by their ratio.
"""

import asyncio
import logging
import math
import time
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from inferlab.client.client import Client
from inferlab.client.load import Load, require_alive
from inferlab.client.words import Prompts
from inferlab.latency import tpot_s
from inferlab.records.tables import Row, records
from inferlab.scenario.attainment import are_met, meets
from inferlab.scenario.demand import Offered
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import highest_rate
from inferlab.search.evaluate import Evaluation, evaluate
from inferlab.serving.load import Load as Requests

log = logging.getLogger("inferlab")

LOADS, STRIDE = 4, 1.15
FARTHEST_EDGE = 3  # times the peak
TOO_SHORT = "loads as short as confirm_s allows would not show the peak; raise that"


class Trial(NamedTuple):
    """What the real loads are made of."""

    requests: Requests
    scenario: Scenario

    def at_rate(self, rate: float) -> Requests:
        return replace(self.requests, arrival_s=self.requests.arrival_s / (rate / self.requests.rate_per_s()))

    def replay(self, rate: float) -> Evaluation:
        load = self.at_rate(rate)
        return evaluate(replace(self.scenario, offered=Offered(load, rate, load.arrival_s[-1])))

    def predicted(self, rate: float) -> Row:
        replayed = self.replay(rate)
        return {
            "predicted_attainment_pct": replayed.attainment_pct(),
            "predicted_ttft_s": replayed.requests["ttft_s"].mean(),
            "predicted_tpot_s": replayed.requests["tpot_s"].mean(),
        }

    def edge(self, peak_per_s: float) -> float | None:
        """Where the load misses its objectives. It is too short to be overloaded."""
        if math.isnan(self.requests.rate_per_s()):
            return None
        least, most = peak_per_s / FARTHEST_EDGE, peak_per_s * FARTHEST_EDGE
        if self.replay(most).strain <= 1:
            return None
        return highest_rate(lambda rate: self.replay(rate).strain <= 1, peak_per_s, least, most)


def predicted_peak(scenarios: list[Scenario], probes: pd.DataFrame) -> tuple[Scenario, float] | str:
    """Of the configuration that is the running server's. Or else why there is nothing to confirm."""
    for scenario, answer in zip(scenarios, records(probes[probes["is_answer"]]), strict=True):
        own, limits = scenario.server, scenario.timings.host.limits
        if limits and (own.replicas, own.max_num_seqs, own.max_num_batched_tokens) == (1, *limits[:2]):
            return (scenario, answer["rate_per_s"]) if answer["sustained"] else "no peak was predicted"
    return "none of the search's configurations is the running server's"


async def _real_load(
    client: Client, prompts: Prompts, trial: Trial, rate: float, max_concurrency: int
) -> Row:
    trace, objectives = trial.at_rate(rate), trial.scenario.objectives
    lengths = list(zip(trace.prompt_tokens.tolist(), trace.output_tokens.tolist(), strict=True))
    load = Load(
        client,
        lambda position: prompts.ask(*lengths[position], f"peak/{rate}/{position}"),
        len(trace),
        f"Peak, {rate:.3g} requests per second",
        max_concurrency,
    )
    timed = await load.at_times(trace.arrival_s.tolist())
    await require_alive(client, timed, "the confirmation of its peak")
    requests = pd.DataFrame(
        {
            "ttft_s": [each.ttft_s() for each in timed],
            "e2e_s": [None if each.reply.failure else each.reply.last_at - each.due_at for each in timed],
            "output_tokens": [
                each.output_tokens(asked) for each, (_, asked) in zip(timed, lengths, strict=True)
            ],
        },
        dtype=float,
    )
    requests["tpot_s"] = tpot_s(requests)
    met = meets(requests, objectives)
    return {
        "rate_per_s": rate,
        "requests": len(timed),
        "failed": sum(bool(each.reply.failure) for each in timed),
        "not_sent": sum(each.reply.failure == "not_sent" for each in timed),
        "held_back": int((requests["ttft_s"].isna() & requests["e2e_s"].notna()).sum()),
        "sustained": are_met(requests, objectives),
        "attainment_pct": 100 * met.mean(),
        "ttft_s": requests["ttft_s"].mean(),
        "tpot_s": requests["tpot_s"].mean(),
    }


def _bracket(loads: list[Row]) -> tuple[Row | None, Row | None]:
    """The slowest load that missed the objectives, and the fastest below it that met them."""
    missed = min(
        (each for each in loads if not each["sustained"]), key=lambda each: each["rate_per_s"], default=None
    )
    below = [
        each
        for each in loads
        if each["sustained"] and not (missed and each["rate_per_s"] > missed["rate_per_s"])
    ]
    return max(below, key=lambda each: each["rate_per_s"], default=None), missed


def _next_rate(loads: list[Row], edge_per_s: float) -> float:
    met, missed = _bracket(loads)
    if met and missed:
        return math.sqrt(met["rate_per_s"] * missed["rate_per_s"])
    if met:
        return float(met["rate_per_s"] * STRIDE ** len(loads))
    if missed:
        return float(missed["rate_per_s"] / STRIDE ** len(loads))
    return edge_per_s


async def real_loads(
    client: Client, trial: Trial, edge_per_s: float, confirm_s: float, max_concurrency: int
) -> list[Row]:
    log.warning(
        "Confirming the peak on %s for at most %g s: up to %d loads of %d requests near %.3g per second, with at "
        "most %d in flight.",
        *(client.server.shown_url(), confirm_s, LOADS, len(trial.requests), edge_per_s, max_concurrency),
    )
    prompts = await Prompts.after_warm_up(client)
    loads: list[Row] = []
    deadline = time.perf_counter() + confirm_s
    for _ in range(LOADS):
        rate, left_s = _next_rate(loads, edge_per_s), deadline - time.perf_counter()
        if len(trial.requests) / rate > left_s:
            break
        try:
            row = await asyncio.wait_for(_real_load(client, prompts, trial, rate, max_concurrency), left_s)
        except TimeoutError:
            break
        loads.append(row | {"position": len(loads)})
    return loads


def _measured_edge(loads: list[Row], objectives: Objectives) -> float | str:
    """Or else why there is none."""
    met, missed = _bracket(loads)
    if not loads:
        return "no load ended within confirm_s; raise that"
    if missed and missed["not_sent"]:
        return "the load needs more requests in flight than max_concurrency allows"
    if missed and missed["held_back"] > missed["requests"] * (1 - objectives.attainment_pct / 100) / 2:
        return "too many answers came at once, from a proxy's buffer or a busy client"
    if not met:
        return "the server missed the objectives at every rate tried, so its peak is lower"
    if not missed:
        return "the server met the objectives at every rate tried, so its peak is higher"
    share = 0.5  # a load's row does not tell how near a percentile was to its limit
    if len(objectives.goals()) == 1:
        spare_pct = met["attainment_pct"] - objectives.attainment_pct
        share = spare_pct / (met["attainment_pct"] - missed["attainment_pct"])
    return float(met["rate_per_s"] + share * (missed["rate_per_s"] - met["rate_per_s"]))


def confirmation(loads: list[Row], peak_per_s: float, edge_per_s: float, objectives: Objectives) -> Row:
    predicted: Row = {"predicted_per_s": peak_per_s, "predicted_edge_per_s": edge_per_s}
    if isinstance(measured := _measured_edge(loads, objectives), str):
        met, missed = _bracket(loads)
        is_refuted = missed and not met and not missed["not_sent"] and not missed["held_back"]
        return predicted | {
            "unconfirmed": measured,
            "missed_at_per_s": missed["rate_per_s"] if missed and is_refuted else None,
        }
    return predicted | {
        "measured_edge_per_s": measured,
        "confirmed_per_s": peak_per_s * measured / edge_per_s,
        "error_pct": 100 * (edge_per_s / measured - 1),
    }
