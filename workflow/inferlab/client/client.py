"""One client for every OpenAI-compatible server. `send` never raises for a fault, and never retries."""

import asyncio
import json
import logging
import os
import re
import time
from contextlib import suppress
from typing import Any, Self

import aiohttp
import tenacity

from inferlab.client.ask import Ask
from inferlab.client.dialects import DIALECTS, Json, cache_fields, ollama_options, sampling_fields
from inferlab.client.ollama import native_body
from inferlab.client.receiving import receive, whole_body
from inferlab.client.reply import Reply, ServerFault
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError

__all__ = ["Ask", "Client", "api_key"]
log = logging.getLogger("inferlab")

ATTEMPTS, FIRST_WAIT_S, LONGEST_WAIT_S = 6, 0.5, 60
PAGE_WAIT_S = 5
UNMISTAKABLE_KEY = 16  # characters; a shorter key may be a word of an answer
VARIABLE = re.compile(r"\$\{(\w+)\}")


def api_key(server: Server) -> str:
    key = os.environ.get(server.api_key_env, "").strip() if server.api_key_env else ""
    if server.api_key_env and not (key and key.isascii() and key.isprintable()):
        # The name is not echoed, in case it is the key itself.
        raise InputError(
            "The environment variable that api_key_env names is not set, or holds no usable key."
        )
    return key


def _expanded(header: str, value: str) -> str:
    if any(name not in os.environ for name in VARIABLE.findall(value)):
        raise InputError(f"The header {header} names an environment variable that is not set.")
    value = VARIABLE.sub(lambda found: os.environ[found[1]].strip(), value)
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"The header {header} must be one line of ASCII.")
    return value


def _with_extras(body: Json, extras: Json) -> Json:
    both = {name for name in extras if isinstance(extras[name], dict) and isinstance(body.get(name), dict)}
    return body | extras | {name: body[name] | extras[name] for name in both}


class Client:
    def __init__(self, server: Server) -> None:
        self.server, self.dialect = server, DIALECTS[server.flavor]
        self.pid: int | None = None
        """Of a server that was launched."""
        self._url = server.url.rstrip("/")
        self._root = self._url.removesuffix("/v1")
        self._fields: dict[SamplerSettings, Json] = {}
        self._omitted, self._max_tokens_field = set(server.omit), server.max_tokens_field
        key = api_key(server)
        if len(key) >= UNMISTAKABLE_KEY and key in json.dumps(server.stamped()):
            raise InputError(
                "The API key is also typed in the server's settings, which are stamped. Remove it."
            )
        headers = {name: _expanded(name, value) for name, value in server.headers.items()}
        own = {"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {key}"} if key else {})
        replaced = {name.lower() for name in (*server.omit, *headers)}
        self._headers = {name: value for name, value in own.items() if name.lower() not in replaced} | headers
        # A server may echo `Bearer KEY` without its first word.
        credentials = [value.split()[-1] for value in headers.values() if len(value.strip()) >= 8]
        self.secrets = sorted(filter(None, {key, *credentials}), key=len, reverse=True)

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
            headers=self._headers,
            skip_auto_headers=self.server.omit,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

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

    async def page(self, path: str) -> str:
        """One of the server's own routes, beside /v1. Empty where it has none."""
        with suppress(aiohttp.ClientError, OSError, ServerFault):
            async with (
                asyncio.timeout(PAGE_WAIT_S),
                self._session.get(self._root + path, allow_redirects=False) as response,
            ):
                if response.status == 200:
                    return (await whole_body(response)).decode(errors="replace")
        return ""

    async def document(self, path: str) -> Any:
        with suppress(ValueError, RecursionError):
            return json.loads(await self.page(path))
        return None

    async def send(self, ask: Ask) -> Reply:
        body, is_native = self.body(ask), self._is_native(ask)
        url = f"{self._root}/api/chat" if is_native else f"{self._url}/chat/completions"
        reply = Reply(time.perf_counter())
        try:
            # A redirect would be timed as the server's own delay, and could carry the key elsewhere.
            async with self._session.post(url, json=body, allow_redirects=False) as response:
                await receive(response, reply, is_native)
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
            reply.was_refused = isinstance(error, aiohttp.ClientConnectorError)
        if reply.failure:
            reply.last_at = time.perf_counter()
            reply.message = " ".join(self.scrubbed(reply.message or "").split())[:300]
        reply.text = self.scrubbed(reply.text, UNMISTAKABLE_KEY)
        reply.reasoning = self.scrubbed(reply.reasoning, UNMISTAKABLE_KEY)
        return reply

    def scrubbed(self, text: str, shortest_key: int = 1) -> str:
        text = text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
        for secret in self.secrets:
            if len(secret) >= shortest_key:
                text = text.replace(secret, "[key]")
        return text

    def _adapt_to(self, message: str) -> bool:
        """Two fields can change without changing what is measured unseen, since short answers are reported."""
        if "max_completion_tokens" in message and self._max_tokens_field == "max_tokens":
            self._max_tokens_field = "max_completion_tokens"
            log.warning("The server refuses max_tokens, so max_completion_tokens is sent.")
            return True
        if "ignore_eos" in message and "ignore_eos" not in self._omitted:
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
                self._adapt_to(reply.message or "") or fields != self.body(ask).keys()
            ):
                return reply

    def _advice(self, ask: Ask, reply: Reply) -> str:
        if reply.status in (401, 403):
            return " Check api_key_env and the key in it."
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
        )(self._send_adapting, ask)
        if reply.failure:
            raise InputError(
                f"The server at {self._url} failed with {reply.failure}: {reply.message}."
                + self._advice(ask, reply)
            )
        return reply
