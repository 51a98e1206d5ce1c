"""One client for every OpenAI-compatible server. `send` never raises for a fault, and never retries."""

import asyncio
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import aiohttp
import tenacity

from inferlab.client.dialects import DIALECTS, Json, cache_fields, sampling_fields
from inferlab.client.reply import Reply, ServerFault
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError

MAX_EVENT_BYTES = 16 * 2**20
ATTEMPTS, FIRST_WAIT_S, LONGEST_WAIT_S = 6, 0.5, 60
GREEDY = SamplerSettings(temperature=0)


class Ask(NamedTuple):
    messages: Sequence[dict[str, str]]
    max_tokens: int
    sampler: SamplerSettings = GREEDY
    seed: int = 0
    stream: bool = True
    top_logprobs: int | None = None
    """0 asks for the drawn tokens' logprobs alone."""
    fixed_length: bool = False


def api_key(server: Server) -> str:
    key = os.environ.get(server.api_key_env, "").strip() if server.api_key_env else ""
    if server.api_key_env and not (key and key.isascii() and key.isprintable()):
        # The name is not echoed, in case it is the key itself.
        raise InputError(
            "The environment variable that api_key_env names is not set, or holds no usable key."
        )
    return key


class Client:
    def __init__(self, server: Server) -> None:
        self.server, self.dialect, self._key = server, DIALECTS[server.flavor], api_key(server)
        self._url = server.url.rstrip("/")
        self._fields: dict[SamplerSettings, Json] = {}

    async def __aenter__(self) -> Self:
        # A TLS handshake for every request would count as the server's own delay.
        reuses = self.dialect.keeps_alive or self._url.startswith("https")
        self._session = aiohttp.ClientSession(
            # No cap on connections. Idle ones are dropped before any server would drop them under a request.
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=3 if reuses else None, force_close=not reuses
            ),
            timeout=aiohttp.ClientTimeout(
                self.server.timeout_s, sock_read=self.server.stall_s, sock_connect=self.server.stall_s
            ),
            headers={"Accept-Encoding": "identity"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def body(self, ask: Ask) -> Json:
        if ask.sampler not in self._fields:
            self._fields[ask.sampler] = sampling_fields(self.server.flavor, ask.sampler)
        body: Json = {"model": self.server.model, "messages": ask.messages, "max_tokens": ask.max_tokens}
        body |= (
            self._fields[ask.sampler]
            | cache_fields(self.server.flavor)
            | {"seed": ask.seed, "stream": ask.stream}
        )
        if ask.stream:
            body["stream_options"] = {"include_usage": True}
        if ask.top_logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": max(1, ask.top_logprobs)}  # llama.cpp gives none for 0
        if ask.fixed_length and self.dialect.ignores_eos:
            body["ignore_eos"] = True
        return body

    async def models(self, wait_s: float = 2) -> tuple[int | None, Any]:
        """The status and body of /models. The status is None when nothing answers in time."""
        status = None
        with suppress(aiohttp.ClientError, OSError, ValueError):
            async with (
                asyncio.timeout(wait_s),
                self._session.get(f"{self._url}/models", allow_redirects=False) as response,
            ):
                status = response.status
                return status, await response.json(content_type=None)
        return status, None

    async def send(self, ask: Ask) -> Reply:
        body = self.body(ask)
        reply = Reply(time.perf_counter())
        try:
            # A redirect would be timed as the server's own delay, and could carry the key elsewhere.
            async with self._session.post(
                f"{self._url}/chat/completions", json=body, allow_redirects=False
            ) as response:
                await _receive(response, reply)
            if reply.finish_reason is None:
                raise ServerFault("cut", "the response ended without a finish reason")
            if ask.top_logprobs and not reply.first_alternatives:
                raise ServerFault("no_logprobs", "the response has no top logprobs")
        except ServerFault as fault:
            reply.failure, reply.message = fault.kind, str(fault)
        except TimeoutError:
            limits = f"stall_s = {self.server.stall_s:g}, timeout_s = {self.server.timeout_s:g}"
            reply.failure, reply.message = "stall", f"the server did not answer in time ({limits})"
        except (aiohttp.ClientError, OSError) as error:
            reply.failure = "cut" if isinstance(error, aiohttp.ClientPayloadError) else "connection"
            # A response error prints the request's headers.
            reply.message = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        if reply.failure:
            reply.last_at, reply.message = (
                time.perf_counter(),
                " ".join(self._storable(reply.message or "").split())[:300],
            )
        reply.text, reply.reasoning = self._storable(reply.text), self._storable(reply.reasoning)
        return reply

    def _storable(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
        return text.replace(self._key, "[key]") if self._key else text

    async def insist(self, ask: Ask) -> Reply:
        """For requests that are not timed: passing faults are retried, and any other ends the job."""
        backoff = tenacity.wait_exponential(FIRST_WAIT_S, LONGEST_WAIT_S) + tenacity.wait_random(
            0, FIRST_WAIT_S
        )

        def last_reply(state: Any) -> Reply:
            reply: Reply = state.outcome.result()
            return reply

        reply: Reply = await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(Reply.is_worth_retrying),
            wait=lambda state: max(backoff(state), min(last_reply(state).retry_after_s, LONGEST_WAIT_S)),
            stop=tenacity.stop_after_attempt(ATTEMPTS)
            | tenacity.stop_after_delay(2 * self.server.stall_s + LONGEST_WAIT_S),
            retry_error_callback=last_reply,
        )(self.send, ask)
        if reply.failure:
            hint = " Check api_key_env and the key in it." if reply.status in (401, 403) else ""
            raise InputError(f"The server at {self._url} failed with {reply.failure}: {reply.message}.{hint}")
        return reply


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ServerFault("malformed", f"the response is not valid JSON ({error})") from error


async def _whole_body(response: aiohttp.ClientResponse) -> bytes:
    try:
        await response.content.readexactly(MAX_EVENT_BYTES)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise ServerFault("malformed", f"the response is larger than {MAX_EVENT_BYTES} bytes")


async def _receive(response: aiohttp.ClientResponse, reply: Reply) -> None:
    if response.status != 200:
        wait = response.headers.get("Retry-After", "")
        reply.status, reply.retry_after_s = response.status, float(wait) if wait.isdecimal() else 0
        raise ServerFault(f"http_{response.status}", (await _whole_body(response)).decode(errors="replace"))
    if response.content_type != "text/event-stream":
        reply.absorb(_parse(await _whole_body(response)), time.perf_counter())
        return
    # Server-sent events, split here so that each is timed by the read that brought it.
    rest, data = b"", b""
    async for received in response.content.iter_any():
        now = time.perf_counter()
        *lines, rest = (rest + received).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data += line[5:]
            elif data and not line.strip():
                if data.strip() != b"[DONE]":
                    reply.absorb(_parse(data), now)
                data = b""
        if len(rest) + len(data) > MAX_EVENT_BYTES:
            raise ServerFault("malformed", f"an event is larger than {MAX_EVENT_BYTES} bytes")
