"""The probes of a running server: bursts to fit, in rounds, and between them loads to hold out."""

import logging
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.client.client import Client
from inferlab.client.identity import Identity, identify
from inferlab.client.words import Prompts
from inferlab.errors import InputError
from inferlab.formats.request_logs import DISTURBED, FAILED, LOGGED
from inferlab.records.tables import Row, as_frame
from inferlab.studies.calibration.discovery import (
    LONGEST_PROMPT,
    SHORT_ANSWER,
    Speed,
    find_max_num_seqs,
    find_token_budget,
    measure_speed,
    out_of_time,
)
from inferlab.studies.calibration.prober import Probe, Prober, burst
from inferlab.timings.learned.settings import Probing, StatedLimits

log = logging.getLogger("inferlab")

ROUNDS, LEAST_BURSTS = 4, 5
LONG_PROMPT, MOST_BURST_TOKENS, MOST_IN_LOAD = 4096, 100_000, 200
# Shares of probe_s: to prefill the long prompt, to prefill a burst, to decode an answer, and for a load.
LONG_SHARE, BURST_SHARE, ANSWER_SHARE, LOAD_SHARE = 1 / 70, 1 / 50, 1 / 200, 1 / 24
# Each is a share of the rough capacity at a batch size.
LOADS = {"light": (0.3, 8), "staggered": (0.6, 8), "heavy": (0.8, 64), "crowded": (1.1, 64)}
NOTABLE_SCATTER, MOST_DISTURBED = 0.15, 0.5


class Sizes(NamedTuple):
    """Such that a slow server and a fast one both get through a few rounds."""

    speed: Speed
    seats: int
    probe_s: float

    def long(self) -> int:
        return min(self.speed.longest, LONG_PROMPT, self.speed.prompt_tokens_in(LONG_SHARE * self.probe_s))

    def answer(self) -> int:
        return int(np.clip(ANSWER_SHARE * self.probe_s / self.speed.step_s, 6, 24))

    def poisson(self, kind: str, seed: int, outputs: tuple[int, int]) -> Probe:
        rng, speed, seconds = np.random.default_rng(seed), self.speed, LOAD_SHARE * self.probe_s
        prompts = speed.shortest, max(speed.shortest, self.long() // 2)
        share, batch = LOADS[kind]
        request_s = (np.mean(prompts) + 2 * np.mean(outputs)) * speed.prompt_token_s
        rate = share / (request_s + np.mean(outputs) * speed.step_s / min(self.seats, batch))
        count = int(np.clip(rate * seconds, 3, MOST_IN_LOAD))
        lengths = [rng.integers(*ends, count, endpoint=True).tolist() for ends in (prompts, outputs)]
        arrivals_s = np.sort(rng.uniform(0, min(count / rate, seconds), count))
        return Probe(kind, list(zip(*lengths, strict=True)), (arrivals_s - arrivals_s[0]).tolist())


def _rounds(sizes: Sizes) -> Iterator[Probe]:
    """Bursts tell the costs apart, and staggered requests show the steps that mix prefills and decodes."""
    short, long, answer, seats = sizes.speed.shortest, sizes.long(), sizes.answer(), sizes.seats
    middling = max(short, long // 3)
    crowd = min(MOST_BURST_TOKENS, sizes.speed.prompt_tokens_in(BURST_SHARE * sizes.probe_s)) // middling
    for turn in range(ROUNDS):
        seed, is_even = 10 * turn, turn % 2 == 0
        yield burst(1, long if is_even else max(short, long // 2), answer)
        yield burst(seats if is_even else max(1, seats // 2), short, answer)
        yield sizes.poisson("staggered", seed, (answer // 2, 2 * answer))
        yield sizes.poisson("light", seed + 1, (answer, 3 * answer))._replace(held_out=True)
        yield burst(1, short, answer)
        yield burst(min(seats, max(2, crowd) if is_even else 4), middling, answer)
        yield sizes.poisson("crowded", seed + 2, (answer // 2, 2 * answer))
        yield burst(1, middling, answer)
        if is_even:
            yield sizes.poisson("heavy", seed + 3, (answer, 3 * answer))._replace(held_out=True)


def _scatter(requests: pd.DataFrame) -> float:
    """Between repeats of one burst."""
    bursts = requests[~requests["load"].str.startswith(tuple(LOADS)) & requests["left_out"].isna()]
    times = np.log(bursts.groupby("load")["e2e_s"].mean())
    return float(times.groupby(times.index.str.partition("-").get_level_values(0)).std().median())


def _doubts(requests: pd.DataFrame, prober: Prober, client: Client, identity: Identity) -> list[str]:
    doubts, left_out = [], requests["left_out"]
    if disturbed := requests["load"][left_out == DISTURBED].nunique():
        doubts.append(f"other traffic reached the server during {disturbed} probes, which were left out")
    if not prober.sees_others:
        doubts.append(
            "the server has no /metrics or /slots, so steady traffic from others would go unnoticed"
        )
    if (scatter := _scatter(requests)) > NOTABLE_SCATTER:
        doubts.append(f"repeats of one probe differ by {scatter:.0%}, from other traffic or a noisy machine")
    if failed := (left_out == FAILED).sum():
        doubts.append(f"{failed} probing requests failed, so the server or its gateway may turn load away")
    if requests["output_tokens"].median() < SHORT_ANSWER - 1:
        doubts.append("the server ended most answers early, so few decoding steps were timed")
    if not client.defeats_cache:
        doubts.append(
            "the prefix cache cannot be switched off, so the chat template's tokens may have been cached"
        )
    if identity.may_share_cache():
        doubts.append(
            "llama.cpp's four slots are taken to share one KV cache, as they do with no -np, unless kv_blocks states it"
        )
    return doubts


async def probe_server(client: Client, settings: Probing, stated: StatedLimits) -> tuple[pd.DataFrame, Row]:
    """The requests, and what else was found out."""
    log.warning(
        "Probing %s for at most %g s, with at most %d requests in flight and prompts of up to %d tokens. "
        "It will be fully loaded for moments.",
        *(client.server.shown_url(), settings.probe_s, settings.max_concurrency, LONGEST_PROMPT),
    )
    identity, prompts = await identify(client), await Prompts.after_warm_up(client)
    prober = Prober(client, prompts, settings, time.perf_counter())
    speed = await measure_speed(prober, identity.max_model_len())
    affordable = speed.prompt_tokens_in(2.5 * BURST_SHARE * settings.probe_s) // speed.shortest
    most = min(settings.max_concurrency, max(2, affordable))

    max_num_seqs = stated.max_num_seqs or identity.max_num_seqs()
    if max_num_seqs:
        seats = min(max_num_seqs, most)
    else:
        seats, is_cap = await find_max_num_seqs(prober, speed, most)
        max_num_seqs = seats if is_cap else None
    budget = stated.max_num_batched_tokens or identity.max_num_batched_tokens()
    if not budget and seats > 1:
        budget = await find_token_budget(prober, speed)
    for probe in _rounds(Sizes(speed, seats, settings.probe_s)):
        if 1.2 * speed.duration_s(probe, seats) < prober.left_s():
            await prober.send(probe)

    requests = as_frame(prober.rows, LOGGED)
    if (requests["left_out"] == DISTURBED).mean() > MOST_DISTURBED:
        raise InputError(
            "Other traffic reached the server during most of the probes, and would pass for its own slowness. "
            "Probe it when it is idle, or fit to its request log with `log`."
        )
    answered = requests[requests["left_out"].isna()].groupby("held_out")["load"].nunique()
    if answered.get(False, 0) < LEAST_BURSTS or not answered.get(True, 0):
        raise out_of_time(prober)
    return requests, {
        "max_num_seqs": max_num_seqs,
        "max_num_batched_tokens": budget,
        "kv_tokens": identity.cache_tokens(),
        "max_model_len": identity.max_model_len(),
        "most_in_flight": seats,
        "duration_s": settings.probe_s - prober.left_s(),
        "doubts": _doubts(requests, prober, client, identity),
    }
