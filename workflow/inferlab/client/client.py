"""One client for every OpenAI-compatible server. `send` never raises for a fault, and never retries."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import partial
from typing import Any, Self

import aiohttp
import tenacity

from inferlab.client.addresses import usable_url
from inferlab.client.ask import Ask
from inferlab.client.credentials import api_key, header_values, secrets_of
from inferlab.client.dialects import (
    DIALECTS,
    Json,
    cache_fields,
    chat_fields,
    ollama_options,
    sampling_fields,
)
from inferlab.client.ollama import native_body
from inferlab.client.proxy import proxy_for, shown_proxy
from inferlab.client.receiving import receive, whole_body
from inferlab.client.reply import Reply, ServerFault
from inferlab.client.scrubber import UNMISTAKABLE_KEY, Scrubber
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError
from inferlab.formats.tool_calls import ToolCall

__all__ = ["Ask", "Client"]
log = logging.getLogger("inferlab")

ATTEMPTS, FIRST_WAIT_S, LONGEST_WAIT_S = 6, 0.5, 60
QUICK_PAGE_WAIT_S, PAGE_WAIT_S = 5, 30
LONGEST_MESSAGE, LONGEST_SCRUBBED = 300, 10_000  # characters
ADAPTABLE_FIELDS = ("max_completion_tokens", "ignore_eos")
NOT_IMPLEMENTED = 501  # llama.cpp's answer for a page that is switched off


def _with_extras(body: Json, extras: Json) -> Json:
    both = {name for name in extras if isinstance(extras[name], dict) and isinstance(body.get(name), dict)}
    return body | extras | {name: body[name] | extras[name] for name in both}


class Client:
    def __init__(self, server: Server) -> None:
        self.server, self.dialect = server, DIALECTS[server.flavor]
        self.pid: int | None = None
        """Of a server that was launched."""
        self._url = usable_url(server.url)
        self.proxy = None if server.launch else proxy_for(self._url)
        self._root = self._url.removesuffix("/v1")
        self._fields: dict[SamplerSettings, Json] = {}
        self._omitted, self._max_tokens_field = set(server.omit), server.max_tokens_field
        key = api_key(server)
        if len(key) >= UNMISTAKABLE_KEY and key in json.dumps(server.stamped()):
            raise InputError(
                "The API key is also typed in the server's settings, which are saved with the results. Remove it."
            )
        headers = header_values(server)
        own = {"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {key}"} if key else {})
        replaced = {name.lower() for name in (*server.omit, *headers)}
        self._headers = {name: value for name, value in own.items() if name.lower() not in replaced} | headers
        secrets = secrets_of(server, self.proxy)
        self.scrubbed = Scrubber(secrets).scrubbed
        self.scrubbed_fact = Scrubber.for_identities(secrets).scrubbed
        self._scrubbed_answer = Scrubber.for_answers(secrets).scrubbed

    def shown_address(self) -> str:
        through = f" (through the proxy {shown_proxy(self.proxy)})" if self.proxy else ""
        return self.server.shown_url() + through

    @property
    def defeats_cache(self) -> bool:
        changed = {*self._omitted, *self.server.extra_body}
        return self.dialect.defeats_cache and changed.isdisjoint(cache_fields(self.server.flavor))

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
            skip_auto_headers=self.server.omit,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def _request(
        self, method: str, url: str, body: Json | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        # A session's own headers would also go to the proxy, unencrypted, when a tunnel is opened.
        # A redirect would be timed as the server's own delay, and could carry the key elsewhere.
        return self._session.request(
            method, url, json=body, headers=self._headers, proxy=self.proxy, allow_redirects=False
        )

    def _is_native(self, ask: Ask) -> bool:
        return self.server.flavor == "ollama" and (ask.depends_on_sampler() or bool(self.server.extra_body))

    def body(self, ask: Ask) -> Json:
        if self._is_native(ask):
            body = native_body(self.server.model, ask, self._kept(ollama_options(ask.sampler)))
        else:
            body = self._openai_body(ask)
        return _with_extras(self._kept(body), self.server.extra_body)

    def _kept(self, fields: Json) -> Json:
        return {name: value for name, value in fields.items() if name not in self._omitted}

    def _openai_body(self, ask: Ask) -> Json:
        if ask.sampler not in self._fields:
            self._fields[ask.sampler] = sampling_fields(self.server.flavor, ask.sampler)
        body: Json = {"model": self.server.model, "messages": ask.messages}
        body[self._max_tokens_field] = ask.max_tokens
        body |= (
            chat_fields(self.server.flavor, ask.options)
            | self._fields[ask.sampler]
            | cache_fields(self.server.flavor)
            | {"seed": ask.seed, "stream": ask.stream}
        )
        if ask.stream:
            body["stream_options"] = {"include_usage": True}
        # llama.cpp refuses logprobs in a stream with tools.
        if ask.top_logprobs is not None and not (self.server.flavor == "llama.cpp" and "tools" in body):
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
                self._request("GET", f"{self._url}/models") as response,
            ):
                status = response.status
                return status, await response.json(content_type=None)
        return status, None

    async def _get(self, url: str, wait_s: float) -> Reply:
        """Its text is the page, which is empty where the server has none."""
        reply = Reply(time.perf_counter())
        with self._recording_faults(reply, f"{wait_s:g} s"):
            async with asyncio.timeout(wait_s), self._request("GET", url) as response:
                if response.status == 200:
                    reply.text = (await whole_body(response)).decode(errors="replace")
                elif response.status in (407, 408, 429) or 500 <= response.status != NOT_IMPLEMENTED:
                    await receive(response, reply, is_native=False)
        return reply

    async def page(self, path: str) -> str:
        """/models, or one of the server's own routes beside /v1. Empty only where it has none.

        A busy server is asked again, since it would look like another one without the page.
        """
        if path in self._omitted:
            return ""
        url = (self._url if path == "/models" else self._root) + path
        reply = await self._retrying(partial(self._get, url, min(PAGE_WAIT_S, self.server.stall_s)))
        if reply.failure and reply.failure != "malformed":
            raise InputError(
                f"The server at {self.shown_address()} did not give its {path} page ({reply.failure}: "
                f"{reply.message}). Check that it is running, and run again when it is less busy. If that page "
                f"never works, add {path} to the server's `omit`."
            )
        return reply.text

    async def page_if_quick(self, path: str) -> str:
        """For a look between probes, which cannot wait. Empty after any fault."""
        return "" if path in self._omitted else (await self._get(self._root + path, QUICK_PAGE_WAIT_S)).text

    @contextmanager
    def _recording_faults(self, reply: Reply, limits: str) -> Iterator[None]:
        try:
            yield
        except ServerFault as fault:
            reply.failure, message = fault.kind, str(fault)
        except TimeoutError:
            reply.failure, message = "stall", f"the server did not answer in time ({limits})"
        except aiohttp.ClientHttpProxyError as error:
            reply.failure, reply.status = f"http_{error.status}", error.status
            message = f"the proxy opened no tunnel: {error.message}"
        except (aiohttp.ClientError, OSError) as error:
            reply.failure = "cut" if isinstance(error, aiohttp.ClientPayloadError) else "connection"
            # A response error prints the request's headers.
            message = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            reply.was_refused = isinstance(error, aiohttp.ClientConnectorError)
        else:
            return
        reply.last_at = time.perf_counter()
        said = " ".join(message[:LONGEST_SCRUBBED].split())
        reply.refused_fields = tuple(name for name in ADAPTABLE_FIELDS if name in said[:LONGEST_MESSAGE])
        reply.message = " ".join(self.scrubbed(message[:LONGEST_SCRUBBED]).split())[:LONGEST_MESSAGE]

    async def send(self, ask: Ask) -> Reply:
        body, is_native = self.body(ask), self._is_native(ask)
        url = f"{self._root}/api/chat" if is_native else f"{self._url}/chat/completions"
        limits = f"stall_s = {self.server.stall_s:g}, timeout_s = {self.server.timeout_s:g}"
        reply = Reply(time.perf_counter())
        with self._recording_faults(reply, limits):
            async with self._request("POST", url, body) as response:
                await receive(response, reply, is_native)
            if reply.finish_reason is None:
                raise ServerFault("cut", "the response ended without a finish reason")
            if ask.top_logprobs and not reply.first_alternatives:
                raise ServerFault("no_logprobs", "the response has no top logprobs")
        scrubbed = self._scrubbed_answer
        reply.text, reply.reasoning = scrubbed(reply.text), scrubbed(reply.reasoning)
        if reply.call_pieces:
            reply.calls = tuple(ToolCall(*map(scrubbed, call)) for call in reply.call_pieces.whole())
            reply.call_pieces = None
        reply.finish_reason = reply.finish_reason and scrubbed(reply.finish_reason)
        reply.first_alternatives = [(scrubbed(token), logprob) for token, logprob in reply.first_alternatives]
        return reply

    def _adapt_to(self, refused: tuple[str, ...]) -> bool:
        """Two fields can change without changing what is measured unseen, since short answers are reported."""
        if "max_completion_tokens" in refused and self._max_tokens_field == "max_tokens":
            self._max_tokens_field = "max_completion_tokens"
            log.warning("The server refuses max_tokens, so max_completion_tokens is sent.")
            return True
        if "ignore_eos" in refused and "ignore_eos" not in self._omitted:
            self._omitted.add("ignore_eos")
            log.warning("The server refuses ignore_eos, so it is left out and answers may be short.")
            return True
        return False

    async def _send_adapting(self, ask: Ask) -> Reply:
        while True:
            fields = self.body(ask).keys()
            reply = await self.send(ask)
            # Another request may have adapted the fields meanwhile.
            if not reply.failure or not (
                self._adapt_to(reply.refused_fields) or fields != self.body(ask).keys()
            ):
                return reply

    def _advice(self, ask: Ask, reply: Reply) -> str:
        if reply.status in (401, 403):
            return " Check api_key_env and the key in it."
        if reply.status == 407:
            return " Check the proxy's login, or add the server's host to NO_PROXY."
        if reply.status == 404 and self._is_native(ask):
            return (
                " Check the model's name, and that Ollama's /api/chat can be reached: its /v1 would apply "
                "sampler settings of its own."
            )
        if reply.status == 404:
            return " Check the model's name, and that url ends in /v1."
        if reply.failure in ("connection", "stall"):
            return " Check that it is running, and run again: finished work is kept."
        return " If it refuses a field, name that under the server's `omit`."

    async def _retrying(self, attempt: Callable[[], Awaitable[Reply]]) -> Reply:
        """Until it has no passing fault, or the attempts are used up."""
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
        )(attempt)
        return reply

    async def insist(self, ask: Ask) -> Reply:
        """For requests that are not timed: passing faults are retried, and any other ends the job."""
        reply = await self._retrying(partial(self._send_adapting, ask))
        if reply.failure:
            raise InputError(
                f"The server at {self.shown_address()} failed with {reply.failure}: {reply.message}."
                + self._advice(ask, reply)
            )
        return reply
