"""One real vLLM stands for several pods, on which a real Prometheus answers the ScaledObject's queries."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import aiohttp
import pytest
from aiohttp import web

from inferlab.manifests.settings import Kubernetes
from manifests.written import POLICY, changed, container_of, objects_of, option_of
from real_prometheus import query, wait_for
from real_servers import PROGRAMS

RUNNING, WAITING = 16, 3  # the server's --max-num-seqs is 16
QUIET_S = 2
OURS = ["llm-7d9c5b6f4-x2x4z", "llm-7d9c5b6f4-q8w9k"]
OTHERS = ["llm-prefill-6c8f9d7b5-b2c4d", "llm-v2-5f6d8c9b7-f5g6h", "my-llm-5f6d8c9b7-j7k8l"]
# Two data-parallel ranks of two GPUs each, with --enable-metrics-for-all-schedulers.
SGLANG_METRICS = "".join(
    f'sglang:{name}{{dp_rank="{gpu // 2}",tp_rank="{gpu}"}} {values[gpu // 2]}\n'
    for name, values in {
        "num_running_reqs": (5, 7),
        "num_queue_reqs": (0, 2),
        "token_usage": (0.25, 0.75),
    }.items()
    for gpu in range(4)
)


def value_of(url, metric, engine="vllm", **kubernetes):
    """What KEDA would read, which must be one series or none."""
    option = changed(option_of(), {"autoscale": POLICY | {"metric": metric, "target": 0.5}}, engine=engine)
    trigger = objects_of(option, Kubernetes(**kubernetes))["ScaledObject"][0]["spec"]["triggers"][0]
    result = query(url, trigger["metadata"]["query"])["data"]["result"]
    assert len(result) <= 1
    return float(result[0]["value"][1]) if result else None


async def sglang_stand_in(stack):
    async def metrics(request):
        return web.Response(text=SGLANG_METRICS)

    await (runner := web.ServerRunner(web.Server(metrics))).setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return "{}:{}".format(*runner.addresses[0])


def started_prometheus(vllm, sglang, folder, stack):
    def pods(address, namespace, names):
        return [{"targets": [address], "labels": {"namespace": namespace, "pod": name}} for name in names]

    jobs = {
        "pods": pods(vllm, "default", OURS + OTHERS)
        + pods(vllm, "staging", OURS)
        + pods(sglang, "sglang", OURS),
        "scraped-twice": pods(vllm, "default", OURS[:1]),
    }
    scrapes = [{"job_name": name, "static_configs": targets} for name, targets in jobs.items()]
    folder.mkdir()
    (folder / "prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": scrapes})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [PROGRAMS["prometheus"], f"--web.listen-address={address}"]
    process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
    stack.callback(process.terminate)
    return f"http://{address}"


def started_drain_hook(vllm, stack):
    _, flag, code, *_ = container_of(objects_of(option_of()))["lifecycle"]["preStop"]["exec"]["command"]
    hook = stack.enter_context(
        subprocess.Popen([sys.executable, flag, code, f"http://{vllm}/metrics", "0", str(QUIET_S)])
    )
    stack.callback(hook.kill)
    return hook


def check_queries(url):
    assert value_of(url, "running") == len(OURS) * RUNNING
    assert value_of(url, "waiting") == len(OURS) * WAITING
    assert value_of(url, "running", name="llm-prefill") == RUNNING
    assert value_of(url, "running", name="absent") is None
    usage = query(url, "avg(vllm:kv_cache_usage_perc)")["data"]["result"][0]["value"][1]
    assert value_of(url, "kv_cache") == pytest.approx(len(OURS) * float(usage), rel=0.4)
    assert float(usage) > 0
    for metric, of_a_pod in {"running": 12, "waiting": 2, "kv_cache": 0.5}.items():
        assert value_of(url, metric, "sglang", namespace="sglang") == len(OURS) * of_a_pod


async def check_queries_and_drain(server_url, folder):
    option_of()  # planned before any scrape is due
    vllm = urlsplit(server_url).netloc
    body = {"model": "smollm2", "prompt": "Count", "max_tokens": 2000, "ignore_eos": True, "stream": True}
    async with AsyncExitStack() as stack:
        url = started_prometheus(vllm, await sglang_stand_in(stack), folder, stack)
        session = await stack.enter_async_context(aiohttp.ClientSession())
        replies = [
            await session.post(f"http://{vllm}/v1/completions", json=body) for _ in range(RUNNING + WAITING)
        ]
        all_loaded = f"count(vllm:num_requests_waiting == {WAITING}) == 8 and count(sglang:token_usage) == 8"
        await asyncio.to_thread(wait_for, url, all_loaded)
        # Only now, since the gauges are 0 until the first step has ended.
        hook = started_drain_hook(vllm, stack)
        await asyncio.to_thread(check_queries, url)  # this loop must go on answering the stand-in's scrapes

        await asyncio.sleep(2 * QUIET_S)
        assert hook.poll() is None
        for reply in replies:
            reply.close()
        assert await asyncio.to_thread(hook.wait, 60) == 0
