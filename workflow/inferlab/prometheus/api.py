"""Range queries in pages. Only the URL that the user gave is asked, and no redirect is followed."""

import asyncio
import json
from contextlib import suppress
from typing import Self

import aiohttp
import tenacity

from inferlab.client.addresses import expanded, is_http_address, usable_url
from inferlab.client.credentials import api_key, header_values, secrets_of
from inferlab.client.proxy import proxy_for
from inferlab.client.scrubber import Scrubber
from inferlab.client.settings import Server
from inferlab.errors import InputError
from inferlab.prometheus.grid import Grid
from inferlab.prometheus.series import Series, joined, parse_replies
from inferlab.timings.learned.selector import Matcher, promql

PAGE_POINTS, PAGE_SAMPLES, LEAST_PAGE_POINTS = 10_000, 1_000_000, 8
MOST_REPLY_BYTES, MOST_SAMPLES = 128 * 2**20, 60_000_000
ATTEMPTS, WAIT_S, CONNECT_S = 4, 180, 15
BUSY = (429, 500, 502, 503, 504)
# As Prometheus, Thanos, Mimir and VictoriaMetrics refuse a query that a shorter one would not be refused for.
TOO_MUCH = ("too many", "exceed", "limit", "too large", "timed out", "timeout")


class _Busy(InputError):
    pass


class _TooMuch(InputError):
    pass


class Api:
    def __init__(self, server: Server) -> None:
        self.where = f"Prometheus at {server.shown_url()}"
        if not is_http_address(expanded(server.url, "prometheus")):
            raise InputError("prometheus must be a URL such as http://prometheus:9090, or a saved export.")
        root = usable_url(server.url).removesuffix("/query_range").removesuffix("/api/v1")
        self._url, self._proxy = f"{root}/api/v1/query_range", proxy_for(root)
        key, headers = api_key(server), header_values(server)
        self._headers = ({"Authorization": f"Bearer {key}"} if key else {}) | headers
        self._scrubbed = Scrubber(secrets := secrets_of(server, self._proxy)).scrubbed
        self._scrubbed_label = Scrubber.for_answers(secrets).scrubbed
        self._samples = 0

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(WAIT_S, sock_connect=CONNECT_S))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def _refusal(self, status: int, body: str) -> InputError:
        if 300 <= status < 400:
            return InputError(
                f"{self.where} answers with a redirect, which is not followed. Give the URL that it leads to, or "
                "if that is a login page, a token with api_key_env."
            )
        if status in (401, 403):
            return InputError(f"{self.where} answers {status}. Set api_key_env, and check the token in it.")
        if status == 404:
            return InputError(f"{self.where} has no /api/v1/query_range. Give the URL before /api/v1.")
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            body = str(json.loads(body)["error"])
        message = f"{self.where} answers {status}: {self._scrubbed(body[:10_000])!r:.300}"
        if status != 429 and any(words in body.lower() for words in TOO_MUCH):
            return _TooMuch(f"{message}. Narrow `selector`.")
        return _Busy(message) if status in BUSY else InputError(message)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(_Busy),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(0.5),
        reraise=True,
    )
    async def _page(self, query: str, start_s: float, end_s: float, step_s: float) -> list[Series]:
        times = {"start": start_s, "end": end_s, "step": step_s}
        asked = {"query": query} | {
            name: f"{value:.3f}".removesuffix(".000") for name, value in times.items()
        }
        try:
            async with self._session.get(
                self._url, params=asked, headers=self._headers, proxy=self._proxy, allow_redirects=False
            ) as response:
                await response.content.readexactly(MOST_REPLY_BYTES)
            raise _TooMuch(
                f"{self.where} sends replies of over {MOST_REPLY_BYTES >> 20} MiB. Narrow `selector`."
            )
        except asyncio.IncompleteReadError as ended:
            body = ended.partial.decode(errors="replace")
        except (aiohttp.ClientError, OSError) as error:
            # Not its message, which may quote the URL.
            raise _Busy(
                f"{self.where} does not answer ({type(error).__name__}). Check the URL, and that this machine "
                "can reach it."
            ) from None
        if response.status != 200:
            raise self._refusal(response.status, body)
        try:
            return list(parse_replies(body, f"The reply of {self.where}"))
        except InputError as error:
            raise InputError(self._scrubbed(str(error))) from None

    async def over(self, metric: str, matchers: list[Matcher], grid: Grid, expected: int) -> list[Series]:
        """`expected` is about how many series there are at a time. A page that is refused is halved."""
        points = min(PAGE_POINTS, max(LEAST_PAGE_POINTS, PAGE_SAMPLES // expected))
        times_s, done, pieces = grid.times_s(), 0, list[Series]()
        while len(page_s := times_s[done : done + points]):
            try:
                page = await self._page(promql(metric, matchers), page_s[0], page_s[-1], grid.step_s)
            except _TooMuch:
                if len(page_s) <= LEAST_PAGE_POINTS:
                    raise
                points = len(page_s) // 2
                continue
            self._samples += sum(len(each.times_s) for each in page)
            if self._samples > MOST_SAMPLES:
                raise InputError(
                    f"{self.where} has over {MOST_SAMPLES:,} samples for this fleet. Narrow `selector` or `range`."
                )
            pieces += [each for each in page if each.name in ("", metric)]
            done += len(page_s)
        whole = joined(pieces)
        shown = {
            value: self._scrubbed_label(value) for value in {v for s in whole for v in s.labels.values()}
        }
        return [
            each._replace(
                labels={name: shown[value] for name, value in each.labels.items()} | {"__name__": metric}
            )
            for each in whole
        ]
