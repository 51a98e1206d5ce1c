"""What the two load studies share: a load inside an energy window, and a row for each request."""

import time
from collections.abc import Awaitable

from inferlab.client.client import Client
from inferlab.client.load import Timed
from inferlab.hardware.energy import Meter
from inferlab.records.tables import Row


class Metering:
    """Made before the first request, while the machine is still idle."""

    def __init__(self, client: Client) -> None:
        remote = Meter(reason="the server is remote, and a meter here says nothing about it")
        self._meter = Meter.find(client.server.gpus) if client.server.is_local() else remote
        self._fixed = {"meter": self._meter.name, "idle_w": self._meter.idle_w()}
        self._defeats_cache = client.dialect.defeats_cache

    async def run(self, name: str, load: Awaitable[list[Timed]]) -> tuple[Row, list[Timed]]:
        cpu_s = time.process_time()
        with self._meter.window() as reading:
            timed = await load
        window: Row = {"load": name, "window_s": reading.seconds, "client_cpu_s": time.process_time() - cpu_s}
        window |= {
            "energy_j": reading.joules,
            "energy_reason": reading.reason,
            "cache_defeated": self._defeats_cache,
        }
        return window | self._fixed, timed


def outcome(position: int, timed: Timed) -> Row:
    arrival_s, due_at, reply = timed
    row: Row = {"position": position, "arrival_s": arrival_s, "lag_s": max(0, reply.sent_at - due_at)}
    row["ended_s"] = arrival_s + reply.last_at - due_at
    if reply.failure:
        return row | {"failure": reply.failure, "message": reply.message}
    return row | {
        "e2e_s": reply.last_at - due_at,
        "prompt_tokens": reply.prompt_tokens,
        "cached_tokens": reply.cached_tokens,
    }
