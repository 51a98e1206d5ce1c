"""What the two load studies share: a load inside an energy window, and a row for each request."""

import time
from collections.abc import Awaitable

from inferlab.client.client import Client
from inferlab.client.load import Timed, require_alive
from inferlab.client.processes import TUNNELS, server_processes
from inferlab.hardware.energy import Meter
from inferlab.records.tables import Row


def _meter_of(client: Client) -> Meter:
    if not client.server.is_local():
        return Meter(reason="the server is remote, and a meter here says nothing about it")
    processes = server_processes(client)
    listener = next(iter(processes.values()), None)
    if listener in TUNNELS and client.server.local is None:
        return Meter(reason=f"the server is behind {listener}, and a meter here says nothing about it")
    return Meter.find(client.server.gpus, processes.keys())


class Metering:
    """Made after the warm-up, since a server may load its model only for its first request."""

    def __init__(self, client: Client) -> None:
        self._client, self._meter = client, _meter_of(client)
        self._fixed = {"meter": self._meter.name, "idle_w": self._meter.idle_w()}

    async def run(self, name: str, load: Awaitable[list[Timed]]) -> tuple[Row, list[Timed]]:
        cpu_s = time.process_time()
        with self._meter.window() as reading:
            timed = await load
        window: Row = {"load": name, "window_s": reading.seconds, "client_cpu_s": time.process_time() - cpu_s}
        window |= {
            "energy_j": reading.joules,
            "energy_reason": reading.reason,
            "cache_defeated": self._client.defeats_cache,
        }
        await require_alive(self._client, timed, name)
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
