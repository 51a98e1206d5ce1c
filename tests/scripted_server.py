"""An OpenAI-style server that keeps to a script of delays and faults.

As a program: python tests/scripted_server.py PORT [TTFT_S TPOT_S]
"""

import asyncio
import json
import sys
import threading
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from aiohttp import web

from inferlab.client.client import Client
from inferlab.client.settings import Server


def event(**fields):
    return f"data: {json.dumps({'id': 'x', 'object': 'chat.completion.chunk', **fields})}\n\n".encode()


def delta(finish_reason=None, **fields):
    return event(choices=[{"index": 0, "delta": fields, "finish_reason": finish_reason}])


# What follows the first word of a stream that goes wrong.
BROKEN_STREAMS = {
    "closed": b"",
    "error event": event(error={"message": "out of memory"}) + b"data: [DONE]\n\n",
    "flat error": event(object="error", message="the KV cache is full", type="InternalError", code=500),
    "400 event": event(error={"message": "too long", "code": 400}),
    "bad json": b"data: {oops\n\n",
    "wrong shape": event(choices=[3]),
    "aborted": delta("abort"),
}


class Script:
    def __init__(
        self, ttft_s=0.0, tpot_s=0.0, faults=(), gather=0, cached_tokens=0, field="content", letters=None
    ):
        """`faults` has one for each request in turn. `gather` holds all answers until so many are waiting."""
        self.ttft_s, self.tpot_s, self.faults, self.gather = ttft_s, tpot_s, iter(faults), gather
        self.cached_tokens, self.field, self.letters = (
            cached_tokens,
            field,
            letters or (lambda script: {"A": -0.1}),
        )
        self.bodies, self.authorization = [], None
        self.in_flight = self.most_in_flight = 0
        self._gathered = asyncio.Event()

    def application(self):
        async def models(request):
            return web.json_response({"object": "list", "data": [{"id": "scripted"}]})

        app = web.Application()
        app.add_routes([web.get("/v1/models", models), web.get("/health", models)])
        app.add_routes([web.post("/v1/chat/completions", self._count)])
        return app

    async def _count(self, request):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            return await self._answer(request)
        finally:
            self.in_flight -= 1

    async def _answer(self, request):
        now = asyncio.get_running_loop().time
        start, body, fault = now(), await request.json(), next(self.faults, None)
        self.bodies = [*self.bodies[-999:], body]
        self.authorization = request.headers.get("Authorization")
        if self.in_flight >= self.gather:
            self._gathered.set()
        await self._gathered.wait()
        if isinstance(fault, int):
            return web.json_response({"error": {"message": f"no, {self.authorization}"}}, status=fault)
        if fault == "stall":
            await asyncio.sleep(3600)
        count = body.get("max_tokens") or body["max_completion_tokens"]
        usage = {
            "prompt_tokens": 5 + len(str(body["messages"][-1]["content"]).split()),
            "completion_tokens": count,
        }
        usage["prompt_tokens_details"] = {"cached_tokens": self.cached_tokens}
        if not body.get("stream"):
            await asyncio.sleep(self.ttft_s)
            top = [{"token": token, "logprob": logprob} for token, logprob in self.letters(self).items()]
            logprobs = None if fault == "no logprobs" else {"content": [top[0] | {"top_logprobs": top}]}
            choice = {
                "message": {"content": top[0]["token"]},
                "finish_reason": "length",
                "logprobs": logprobs,
            }
            return web.json_response({"choices": [choice], "usage": usage})

        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b": ping\r\n\r\n" + delta(role="assistant", content=None))
        word = delta(**{self.field: " word"})
        for index in range(1 if fault else count):
            await asyncio.sleep(start + self.ttft_s + index * self.tpot_s - now())
            await response.write(word)
        if fault == "reset":
            request.transport.abort()
        elif fault == "pings":
            while True:
                await response.write(b": ping\n\n")
                await asyncio.sleep(0.02)
        else:
            ending = delta("length") + event(choices=[], usage=usage) + b"data: [DONE]\n\n"
            await response.write_eof(BROKEN_STREAMS[fault] if fault else ending)
        return response


class Streamer(Script):
    """`deliver` says for each token whether it is sent at once, or kept until one that is."""

    def __init__(self, said=None, deliver=lambda index: True, gap_s=0.15, tokens=None, counted=None):
        super().__init__()
        self.said, self.deliver, self.gap_s, self.tokens, self.counted = said, deliver, gap_s, tokens, counted

    async def _answer(self, request):
        self.bodies.append(body := await request.json())
        count = body["max_tokens"] if self.tokens is None else self.tokens
        words = len(body["messages"][0]["content"].split())
        usage = {"prompt_tokens": min(words, self.counted or words), "completion_tokens": count}
        if self.deliver is None:
            await asyncio.sleep(count * self.gap_s)
            choice = {"message": {"content": " word" * count}, "finish_reason": "length"}
            return web.json_response({"choices": [choice], "usage": usage})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(delta(role="assistant", content=""))
        kept = b""
        for index in range(count):
            await asyncio.sleep(self.gap_s)
            kept += delta(**{"content": " word"} if self.said is None else self.said)
            if self.deliver(index):
                await response.write(kept)
                kept = b""
        await response.write_eof(kept + delta("stop") + event(choices=[], usage=usage))
        return response


class Telltale(Script):
    """It serves under any path, and a request that `refuses` picks gets a 429 that quotes all of it."""

    def __init__(self, refuses=lambda body: True):
        super().__init__()
        self.refuses, self.requests = refuses, []

    def application(self):
        app = web.Application()
        app.add_routes([web.route("*", "/{path:.*}", self._route)])
        return app

    async def _route(self, request):
        self.requests.append(request)
        told = f"{request.raw_path} {[value for name, value in request.headers.items() if 'auth' in name.lower()]}"
        if request.method == "GET":
            return web.json_response({"data": [{"id": "m", "owned_by": told}]})
        if self.refuses(body := await request.json()):
            return web.json_response({"error": f"{told} {body['messages']}"}, status=429)
        return await self._answer(request)


class Pages(Script):
    """It has only these pages."""

    def __init__(self, pages):
        super().__init__()
        self.pages = {"/v1/models": {"data": [{"id": "m"}]}} | pages

    def application(self):
        async def page(request):
            body = self.pages[request.path]
            return web.Response(text=body if isinstance(body, str) else json.dumps(body))

        app = web.Application()
        app.add_routes([web.get(path, page) for path in self.pages])
        return app


@asynccontextmanager
async def serving(script):
    """Its host and port."""
    runner = web.AppRunner(script.application(), handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    try:
        yield f"127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def scripted_client(script, path="/v1", **settings):
    async with (
        serving(script) as host,
        Client(Server(url=f"http://{host}{path}", model="m", **settings)) as client,
    ):
        yield client


@contextmanager
def running(script):
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    host = loop.run_until_complete(stack.enter_async_context(serving(script)))
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield host
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(stack.aclose())
        loop.close()


def against(script, work, **settings):
    """The result of `work(client)`, which fails the test if it hangs."""

    async def run():
        async with asyncio.timeout(60), scripted_client(script, **settings) as client:
            return await work(client)

    return asyncio.run(run())


if __name__ == "__main__":
    application = Script(*map(float, sys.argv[2:])).application()
    web.run_app(
        application, host="127.0.0.1", port=int(sys.argv[1]), backlog=2048, access_log=None, print=None
    )
