"""Offering timed requests at a fixed concurrency, or at set times whatever the server does."""

import asyncio
import resource
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from inferlab.client.client import Ask, Client
from inferlab.client.reply import Reply
from inferlab.errors import InputError
from inferlab.records.journal import progress_bar

MAX_IN_FLIGHT, LOOK_EVERY_S = 16_384, 0.25
# Without a success in between. Past it the rest are not sent, or a dead server would cost a timeout each.
MOST_SILENCES = {"stall": 3, "connection": 64}


class Timed(NamedTuple):
    arrival_s: float
    """When the request was due, from the start of the load. Its latency counts from then."""
    due_at: float
    reply: Reply

    def output_tokens(self, asked: int) -> int | None:
        """Chunks are not tokens. Without the server's count, only an answer that ran to its limit has a known one."""
        return self.reply.output_tokens or (asked if self.reply.finish_reason == "length" else None)

    def ttft_s(self) -> float | None:
        """None where the stream does not reveal it."""
        if self.reply.failure or self.reply.first_at is None or self.reply.is_held_back():
            return None
        return self.reply.first_at - self.due_at


class Load:
    def __init__(
        self,
        client: Client,
        ask: Callable[[int], Ask],
        count: int,
        label: str | None,
        most_in_flight: int = MAX_IN_FLIGHT,
    ) -> None:
        """Without a label, no progress is shown."""
        self._most_in_flight = most_in_flight
        self._client, self._ask, self._count, self._label = client, ask, count, label
        self._silences = dict.fromkeys(MOST_SILENCES, 0)
        self._timed: dict[int, Timed] = {}
        self._in_flight = 0
        # A socket is a file, and 256 is a usual limit.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 2 * MAX_IN_FLIGHT if hard == resource.RLIM_INFINITY else min(hard, 2 * MAX_IN_FLIGHT)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))

    async def at_concurrency(self, level: int) -> list[Timed]:
        async def keep_one_in_flight(positions: Iterable[int]) -> None:
            for position in positions:
                await self._one(position)

        await asyncio.gather(*(self._client.models() for _ in range(level)))  # opens the connections
        positions = iter(range(self._count))
        with progress_bar(self._label, self._count) as self._bar:
            self._start = time.perf_counter()
            await asyncio.gather(*(keep_one_in_flight(positions) for _ in range(level)))
        return [self._timed[position] for position in range(self._count)]

    async def at_times(self, arrivals_s: Sequence[float]) -> list[Timed]:
        with progress_bar(self._label, self._count) as self._bar:
            self._start = time.perf_counter()
            async with asyncio.TaskGroup() as tasks:
                for position, arrival_s in enumerate(arrivals_s):
                    due_at = self._start + arrival_s
                    await asyncio.sleep(0 if self._has_given_up() else due_at - time.perf_counter())
                    tasks.create_task(self._one(position, due_at))
        return [self._timed[position] for position in range(self._count)]

    async def at_times_until(
        self, arrivals_s: Sequence[float], is_enough: Callable[[Mapping[int, Timed]], bool]
    ) -> list[Timed]:
        """The requests that had ended, in that order, when `is_enough` said so of them. The rest are cut off."""
        sending = asyncio.create_task(self.at_times(arrivals_s))
        try:
            while not is_enough(self._timed) and not sending.done():
                await asyncio.wait([sending], timeout=LOOK_EVERY_S)
        finally:
            sending.cancel()
            await asyncio.wait([sending])
        if not sending.cancelled():
            sending.result()
        return list(self._timed.values())

    def _has_given_up(self) -> bool:
        return any(self._silences[kind] >= most for kind, most in MOST_SILENCES.items())

    async def _one(self, position: int, due_at: float | None = None) -> None:
        if self._has_given_up() or self._in_flight >= self._most_in_flight:
            why = (
                "the server had stopped answering"
                if self._has_given_up()
                else "too many requests were in flight"
            )
            now = time.perf_counter()
            reply = Reply(now, last_at=now, failure="not_sent", message=why)
        else:
            self._in_flight += 1
            reply = await self._client.send(self._ask(position))
            self._in_flight -= 1
        if reply.failure is None and reply.is_empty():
            reply.failure = "empty"
            reply.message = f"the answer ended with {reply.finish_reason!r:.40} and no token"
        if reply.failure is None:
            self._silences = dict.fromkeys(MOST_SILENCES, 0)
        elif reply.failure in self._silences:
            self._silences[reply.failure] += 1
        reply.text = reply.reasoning = ""  # a long load would otherwise keep every answer
        due_at = reply.sent_at if due_at is None else due_at
        self._timed[position] = Timed(due_at - self._start, due_at, reply)
        self._bar.update()


async def require_alive(client: Client, timed: Sequence[Timed], load: str) -> None:
    """Failures under load are a result. Those of a server that has died say nothing about the load."""
    replies = [each.reply for each in timed]
    fault = next((reply for reply in replies if reply.was_refused), None)
    last = max(replies, key=lambda reply: reply.last_at)
    if fault is None and last.failure and (last.failure == "not_sent" or last.is_worth_retrying()):
        alone = await client.send(Ask([{"role": "user", "content": "Hello"}], 1))
        fault = alone if alone.failure and alone.status != 429 else None
    if fault:
        raise InputError(
            f"The server at {client.shown_address()} stopped answering during {load} ({fault.failure}: "
            f"{fault.message}). Start it again and rerun: the loads that had finished are kept."
        )
