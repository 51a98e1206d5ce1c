"""Sending one probe after another within the caps, and keeping a row for each request."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from inferlab.client.client import Client
from inferlab.client.identity import Activity, activity
from inferlab.client.load import Load, Timed, require_alive
from inferlab.client.words import Prompts
from inferlab.formats.request_logs import DISTURBED, FAILED, IMPOSSIBLE
from inferlab.records.tables import Row
from inferlab.timings.learned.settings import Probing

# A server's counters lag behind its streams by a little.
SETTLE_S, STRAY_TOKENS, STRAY_SHARE = 0.05, 8, 0.1
# An idle server starts on the first request of a burst before the second has reached it.
APART_IN_BURST_S = 1e-5


class Probe(NamedTuple):
    name: str
    lengths: Sequence[tuple[int, int]]
    """Prompt and output tokens of each request."""
    arrivals_s: Sequence[float] | None = None
    """By default all at once."""
    held_out: bool = False


def burst(requests: int, prompt_tokens: int, output_tokens: int) -> Probe:
    return Probe(f"{requests}x{prompt_tokens}", [(prompt_tokens, output_tokens)] * requests)


def _row(timed: Timed, prompt_tokens: int, output_tokens: int) -> Row:
    reply = timed.reply
    row: Row = {"arrival_s": timed.arrival_s, "left_out": FAILED}
    if reply.failure:
        return row
    return row | {
        "prompt_tokens": reply.prompt_tokens or prompt_tokens,
        "output_tokens": timed.output_tokens(output_tokens),
        "cached_tokens": reply.cached_tokens,
        "ttft_s": timed.ttft_s(),
        "e2e_s": reply.last_at - timed.due_at,
        "left_out": None if timed.ttft_s() and timed.output_tokens(output_tokens) else IMPOSSIBLE,
    }


class Prober:
    def __init__(self, client: Client, prompts: Prompts, settings: Probing, began_at: float) -> None:
        self.settings, self.prompts = settings, prompts
        self.rows: list[Row] = []
        self.sees_others = False
        self._client, self._deadline = client, began_at + settings.probe_s
        self._sent = 0

    def left_s(self) -> float:
        return self._deadline - time.perf_counter()

    async def send(self, probe: Probe) -> list[Timed]:
        """Its requests that succeeded. One that runs out of time is cut off, and has none."""
        self._sent += 1
        name = f"{probe.name}-{self._sent}"
        load = Load(
            self._client,
            lambda position: self.prompts.ask(*probe.lengths[position], f"{name}/{position}"),
            len(probe.lengths),
            None,
            self.settings.max_concurrency,
        )
        try:
            async with asyncio.timeout(self.left_s()):
                before = await activity(self._client)
                timed = await load.at_times(probe.arrivals_s or [0.0] * len(probe.lengths))
                await asyncio.sleep(SETTLE_S)
                after = await activity(self._client)
        except TimeoutError:
            return []
        await require_alive(self._client, timed, "the probes")
        rows = [_row(each, *lengths) for each, lengths in zip(timed, probe.lengths, strict=True)]
        if probe.arrivals_s is None:  # requests that are sent together reach the scheduler in any order
            rows.sort(key=lambda row: row.get("ttft_s") or 0)
            rows = [row | {"arrival_s": place * APART_IN_BURST_S} for place, row in enumerate(rows)]
        if self._was_disturbed(before, after, rows):
            rows = [row | {"left_out": DISTURBED} for row in rows]
        self.rows += [row | {"load": name, "held_out": probe.held_out} for row in rows]
        return [each for each in timed if not each.reply.failure]

    def _was_disturbed(self, before: Activity, after: Activity, rows: list[Row]) -> bool:
        self.sees_others = before.in_flight is not None or before.generated_tokens is not None
        if before.generated_tokens is None or after.generated_tokens is None:
            return bool(before.in_flight or after.in_flight)
        ours = sum(row.get("output_tokens") or 0 for row in rows)
        return bool(
            after.generated_tokens - before.generated_tokens > ours + max(STRAY_TOKENS, STRAY_SHARE * ours)
        )
