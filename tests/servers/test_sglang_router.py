"""The real sglang-router, before mock workers on loopback, against our `cache_aware`."""

import asyncio
import random
import shlex
import socket
import subprocess
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web

from inferlab.serving.engines import VLLM
from inferlab.serving.router_commands import router_command
from made_up_timings import trace_of
from real_servers import PROGRAMS, needs
from scenarios import LINEAR, replayed, server_of

pytestmark = [needs("sglang-router"), pytest.mark.slow]
WORKERS, SPAN, HELD_TOKENS = 3, 512, 100_000
SERVER = server_of(routing="cache_aware", replicas=WORKERS, max_num_seqs=1024)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Workers:
    """Each notes the requests that it gets, and answers those that ask to be held only at the end."""

    def __init__(self):
        self.arrivals, self.released = asyncio.Queue(), asyncio.Event()

    async def start(self, index, stack):
        async def generate(request):
            is_held = (await request.json())["sampling_params"]["max_new_tokens"] == HELD_TOKENS
            self.arrivals.put_nowait(index)
            if is_held:
                await self.released.wait()
            return web.json_response({"text": ""})

        async def anything_else(request):
            return web.json_response({"model_path": "mock", "served_model_name": "mock"})

        app = web.Application()
        app.add_routes([web.post("/generate", generate), web.get("/{page:.*}", anything_else)])
        await (runner := web.AppRunner(app)).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
        return f"http://127.0.0.1:{port}"


async def ready_workers(session, url):
    try:
        async with session.get(f"{url}/workers") as reply:
            return sum(each["is_healthy"] for each in (await reply.json())["workers"])
    except aiohttp.ClientError:
        return 0


async def real_choices(requests, log):
    """Each request is a list of spans, with a character for each token, and its answer's length."""
    workers, choices, pending = Workers(), [], []
    async with AsyncExitStack() as stack:
        urls, port = [await workers.start(index, stack) for index in range(WORKERS)], free_port()
        _, *words, _ = shlex.split(router_command(SERVER, VLLM, "MODEL"))
        own = f"--host 127.0.0.1 --port {port} --prometheus-host 127.0.0.1 --prometheus-port {free_port()}"
        command = [PROGRAMS["sglang-router"], *words, *urls, *own.split()]
        router = stack.enter_context(
            subprocess.Popen(command, stdout=log, stderr=log, env={"HF_HUB_OFFLINE": "1"})
        )
        stack.callback(router.kill)
        session = await stack.enter_async_context(
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        )
        stack.callback(workers.released.set)
        url = f"http://127.0.0.1:{port}"
        while await ready_workers(session, url) < WORKERS:
            assert router.poll() is None
            await asyncio.sleep(0.2)

        async def send(spans, output_tokens):
            text = "".join(chr(0x4E00 + span) * SPAN for span in spans)
            body = {"text": text, "sampling_params": {"max_new_tokens": output_tokens}}
            async with session.post(f"{url}/generate", json=body) as reply:
                await reply.read()

        for spans, output_tokens in requests:
            pending.append(asyncio.create_task(send(spans, output_tokens)))
            choices.append(await workers.arrivals.get())
            if output_tokens != HELD_TOKENS:
                await pending[-1]
                await asyncio.sleep(0.02)  # the router counts it until it has sent the answer's end
        workers.released.set()
        await asyncio.gather(*pending)
    return choices


def in_order_of_first_use(choices):
    """The router lists its workers in an order of its own, and takes the first of equals."""
    return [list(dict.fromkeys(choices)).index(each) for each in choices]


def conversations(rng):
    """Branches of a few trees, with matches on both sides of the threshold."""
    requests = [([first], HELD_TOKENS) for first in range(WORKERS)]
    for place in range(150):
        known = rng.choice(requests)[0]
        spans = known[: rng.randint(0, len(known))] + [100 + place] * rng.randint(1, 5)
        requests.append((spans, rng.choice([1, HELD_TOKENS])))
    return requests


def one_hot_prefix(rng):
    """Its worker takes them until it has 64 more than another."""
    others = [([first], HELD_TOKENS) for first in range(WORKERS)]
    return others + [([0, 100 + place], rng.choice([1, *[HELD_TOKENS] * 5])) for place in range(220)]


@pytest.mark.parametrize("traffic", [conversations, one_hot_prefix])
def test_every_request_goes_where_the_real_router_sends_it(traffic, tmp_path):
    requests = traffic(random.Random(0))
    with (tmp_path / "router.log").open("w") as log:
        theirs = asyncio.run(asyncio.wait_for(real_choices(requests, log), 120))
    rows = [(place, SPAN * len(spans), tokens, spans) for place, (spans, tokens) in enumerate(requests)]
    ours = replayed(trace_of(*rows), SERVER, LINEAR.pricer(None)).requests["replica"].tolist()
    assert in_order_of_first_use(theirs) == ours
    assert min(map(ours.count, range(WORKERS))) > 20
