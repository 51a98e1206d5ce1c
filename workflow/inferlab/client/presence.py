"""Whether a running server answers, and as what. It sends no load."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from inferlab.client.addresses import usable_url
from inferlab.client.client import Client
from inferlab.client.identity import identify
from inferlab.client.settings import Server
from inferlab.errors import InputError
from inferlab.records.stamp import digest

LONGEST_WAIT_S = 20


async def describe_server(client: Client) -> dict[str, Any]:
    """As a stamp names it."""
    server = client.server
    name, identity = f"{server.flavor} serving {server.model}", await identify(client)
    device: dict[str, Any] = {"device": "server", "name": name, "identity": identity.facts}
    # The stamped url has the name of a variable, which may stand for another host tomorrow.
    if not server.launch and (host := urlsplit(usable_url(server.url)).netloc) not in server.url:
        device["host"] = digest(host)[:8]
    if server.launch:
        device["launch_files"] = server.launch_files()
    return device


async def _require_an_answer(client: Client) -> None:
    status, _ = await client.models(wait_s=min(client.server.stall_s, LONGEST_WAIT_S))
    if status is None:
        raise InputError(
            f"Nothing answers at {client.shown_address()}. Start the server, correct its url, or give a launch "
            "command."
        )
    if status == 401:
        raise InputError(f"{client.shown_address()} answers 401. Check api_key_env and the key in it.")
    if status in (502, 503, 504):
        raise InputError(f"{client.shown_address()} answers {status}: the server behind it is not ready.")


def require_an_answer(client: Client) -> None:
    async def ask() -> None:
        async with client:
            await _require_an_answer(client)

    asyncio.run(ask())


async def running_server(server: Server) -> dict[str, Any]:
    """It raises an InputError where the server cannot be reached."""
    async with Client(server) as client:
        await _require_an_answer(client)
        return await describe_server(client)
