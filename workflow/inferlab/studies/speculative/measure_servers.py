"""The user's two servers, one that speculates and one that does not, under the same loads in turn."""

import asyncio
import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inferlab.client.client import Ask, Client
from inferlab.client.drafts import Counters, drafts_in_replies
from inferlab.client.load import Timed
from inferlab.client.reply import Reply
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError
from inferlab.formats.prompts import Prompt
from inferlab.formats.tool_calls import calls_to_json
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row
from inferlab.studies.speculative.settings import Decoding

log = logging.getLogger("inferlab")

LEAST_PAIRS = 6  # at a level, since their spread is all that shows the machine's noise
LEAST_REPEATS = 2  # to see whether the plain server agrees with itself
MOST_WAVES, ATTEMPTS = 4, 3
WARM_UP = [{"role": "user", "content": "Count from one to twenty in words."}]
WARM_UP_TOKENS = 8


class Pair(NamedTuple):
    """One load on each server, back to back, with the same prompts."""

    concurrency: int
    number: int
    repeat: int
    prompts: range


def pairs_at(level: int, prompts: int, repeats: int) -> list[Pair]:
    """Short loads, so that the machine changes little within a pair. Every user sends as many prompts."""
    size = level * min(MOST_WAVES, max(1, prompts // (level * LEAST_PAIRS)))
    blocks = [range(start, start + size) for start in range(0, prompts - size + 1, size)]
    if rest := (prompts - len(blocks) * size) // level * level:
        blocks.append(range(blocks[-1].stop, blocks[-1].stop + rest))
    repeats = max(repeats, LEAST_REPEATS, math.ceil(LEAST_PAIRS / len(blocks)))
    loads = [(repeat, block) for repeat in range(repeats) for block in blocks]
    return [Pair(level, number, *load) for number, load in enumerate(loads)]


def _shares_s(replies: Sequence[Reply]) -> list[float]:
    """Each moment of the load is divided among the requests in flight."""
    starts, ends = np.array([[reply.sent_at, reply.last_at] for reply in replies]).T
    moments = np.unique(np.r_[starts, ends])
    started, ended = (np.searchsorted(np.sort(each), moments[:-1], "right") for each in (starts, ends))
    so_far = np.r_[0, np.cumsum(np.diff(moments) / np.maximum(1, started - ended))]
    return list(so_far[np.searchsorted(moments, ends)] - so_far[np.searchsorted(moments, starts)])


class _PassingFault(InputError):
    pass


class ServerSweep:
    def __init__(
        self, plain: Client, speculating: Client, prompts: Sequence[Prompt], decoding: Decoding
    ) -> None:
        self._clients = {False: plain, True: speculating}
        self._prompts, self._decoding = prompts, decoding
        self._sampler = SamplerSettings(temperature=decoding.temperature)
        self._warmed_level = 0

    def _ask(self, index: int) -> Ask:
        # Repeats have the same seed, so that a prompt's acceptance changes only if the server remembers it.
        seed = self._decoding.seed_of(index, 0) % 2**31
        prompt, tokens = self._prompts[index], self._decoding.max_new_tokens
        return Ask(prompt.messages(), tokens, self._sampler, seed, options=prompt.chat.options())

    async def _warm_up(self, level: int) -> None:
        if level != self._warmed_level:
            for client in self._clients.values():
                ask = Ask(WARM_UP, WARM_UP_TOKENS, self._sampler)
                await asyncio.gather(*(client.insist(ask) for _ in range(level)))
            self._warmed_level = level

    async def _send(self, client: Client, pair: Pair) -> list[Reply]:
        unsent, replies = iter(pair.prompts), dict[int, Reply]()
        failed: list[int] = []

        async def user() -> None:
            while not failed and (index := next(unsent, None)) is not None:
                replies[index] = await client.send(self._ask(index))
                if replies[index].failure:
                    failed.append(index)

        await asyncio.gather(*(user() for _ in range(pair.concurrency)))
        if failed:
            reply = replies[failed[0]]
            raise (_PassingFault if reply.is_worth_retrying() else InputError)(
                f"{self._prompts[failed[0]].where}: at concurrency {pair.concurrency}, the server at "
                f"{client.shown_address()} failed with {reply.failure}: {reply.message}. The loads that had "
                "finished are kept."
            )
        return [replies[index] for index in pair.prompts]

    def _request(self, client: Client, index: int, reply: Reply) -> Row:
        timed = Timed(0, reply.sent_at, reply)
        tokens = timed.output_tokens(self._decoding.max_new_tokens)
        if tokens is None and not reply.is_empty():
            raise InputError(
                f"The server at {client.shown_address()} does not say how many tokens it generated, and a "
                "speculating server sends several in a chunk. Let it answer stream_options.include_usage."
            )
        return {
            "prompt_id": self._prompts[index].id,
            "text": reply.text,
            "reasoning": reply.reasoning,
            "tool_calls": calls_to_json(reply.calls),
            "is_cut": reply.finish_reason == "length",
            "prompt_tokens": reply.prompt_tokens,
            "cached_tokens": reply.cached_tokens,
            "output_tokens": tokens or 1,  # the end token
            "ttft_s": timed.ttft_s(),
            "e2e_s": reply.last_at - reply.sent_at,
        }

    async def _load(self, speculates: bool, pair: Pair) -> Row:
        client = self._clients[speculates]
        before = await client.page_if_quick("/metrics")
        replies = await self._send(client, pair)
        counters = Counters(before, await client.page_if_quick("/metrics"))
        requests = [
            self._request(client, index, reply) | {"share_s": share_s}
            for index, reply, share_s in zip(pair.prompts, replies, _shares_s(replies), strict=True)
        ]
        tokens, own = sum(each["output_tokens"] for each in requests), drafts_in_replies(replies)
        decoded = int(tokens) - len(requests)
        return {
            "speculates": speculates,
            "requests": requests,
            "counts": {"output_tokens": tokens, "decoded_tokens": decoded}
            | {"generated_tokens": counters.generated_tokens(), "counts_all_clients": own is None}
            | (own or counters.drafts(decoded))._asdict(),
        }

    async def _measure(self, pair: Pair) -> list[Row]:
        """The servers go first in turn, so a steady drift favours neither. Half a pair is never kept."""
        await self._warm_up(pair.concurrency)
        order = (False, True) if pair.number % 2 else (True, False)
        for _ in range(ATTEMPTS - 1):
            try:
                return [await self._load(speculates, pair) for speculates in order]
            except _PassingFault as fault:
                log.warning("Both loads are repeated. %s", fault)
        return [await self._load(speculates, pair) for speculates in order]

    async def run(
        self, levels: Sequence[int], repeats: int, journal: Journal, plain_identity: object = None
    ) -> tuple[list[Row], list[Row]]:
        """The requests and the loads. The journal itself tells only the speculating server from another."""
        requests, loads = [], []
        pairs = [pair for level in levels for pair in pairs_at(level, len(self._prompts), repeats)]
        for pair in progress(pairs, "Speculation on the servers"):
            if (cell := [plain_identity, pair.concurrency, pair.number]) not in journal:
                journal.record(cell, await self._measure(pair))
            for load in journal[cell]:
                key = {"concurrency": pair.concurrency, "pair": pair.number, "repeat": pair.repeat}
                key["speculates"] = load["speculates"]
                requests += [key | each for each in load["requests"]]
                loads.append(key | load["counts"])
        return requests, loads
