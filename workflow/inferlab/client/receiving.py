"""Reading a response into a reply: whole, as server-sent events, or as Ollama's lines."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from inferlab.client.ollama import as_openai_event
from inferlab.client.reply import Reply, ServerFault

MAX_EVENT_BYTES = 16 * 2**20


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ServerFault("malformed", f"the response is not valid JSON ({error})") from error


def _as_error(data: bytes) -> Any:
    try:
        said = json.loads(data)
    except (ValueError, RecursionError):
        said = data.decode(errors="replace").strip()
    return said if isinstance(said, dict) and said.get("error") else {"error": said or "it gave no message"}


async def whole_body(response: aiohttp.ClientResponse) -> bytes:
    try:
        await response.content.readexactly(MAX_EVENT_BYTES)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise ServerFault("malformed", f"the response is larger than {MAX_EVENT_BYTES} bytes")


async def _reads(response: aiohttp.ClientResponse) -> AsyncIterator[tuple[list[bytes], float]]:
    """Lines are split here, so that each is timed by the read that brought it."""
    rest = b""
    async for received in response.content.iter_any():
        now = time.perf_counter()
        *lines, rest = (rest + received).split(b"\n")
        if len(rest) > MAX_EVENT_BYTES:
            raise ServerFault("malformed", f"an event is larger than {MAX_EVENT_BYTES} bytes")
        yield lines, now
    yield [rest, b""], time.perf_counter()


async def _receive_events(response: aiohttp.ClientResponse, reply: Reply) -> None:
    data, is_error = b"", False
    async for lines, now in _reads(response):
        for line in lines:
            if line.startswith(b"data:"):
                data += line[5:]
            elif line.startswith(b"error:"):  # as older builds of llama.cpp send it
                reply.absorb(_as_error(line[6:]), now)
            elif line.startswith(b"event:"):
                is_error = line[6:].strip() == b"error"
            elif data and not line.strip():
                if data.strip() != b"[DONE]":
                    reply.absorb(_as_error(data) if is_error else _parse(data), now)
                data = b""
        if len(data) > MAX_EVENT_BYTES:
            raise ServerFault("malformed", f"an event is larger than {MAX_EVENT_BYTES} bytes")


async def receive(response: aiohttp.ClientResponse, reply: Reply, is_native: bool) -> None:
    if response.status != 200:
        wait = response.headers.get("Retry-After", "")
        reply.status, reply.retry_after_s = response.status, float(wait) if wait.isdecimal() else 0
        raise ServerFault(f"http_{response.status}", (await whole_body(response)).decode(errors="replace"))
    if is_native:
        async for lines, now in _reads(response):
            for line in filter(bytes.strip, lines):
                reply.absorb(as_openai_event(_parse(line)), now)
    elif response.content_type == "text/event-stream":
        await _receive_events(response, reply)
    else:
        reply.absorb(_parse(await whole_body(response)), time.perf_counter())
