"""A real Prometheus on the loopback address, and a real server under a changing load for it to scrape."""

import asyncio
import json
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import tenacity

from inferlab.client.load import Load
from inferlab.client.words import Prompts
from real_servers import PROGRAMS

_open = build_opener(ProxyHandler({})).open


def query(url, promql):
    with _open(f"{url}/api/v1/query?{urlencode({'query': promql})}", timeout=60) as reply:
        return json.load(reply)


@tenacity.retry(stop=tenacity.stop_after_delay(60), wait=tenacity.wait_fixed(0.3), reraise=True)
def wait_for(url, promql):
    assert query(url, promql)["data"]["result"], f"nothing matches {promql}"


@contextmanager
def scraping(server_url, folder):
    """The URL of a Prometheus that has scraped the server, and does so every second."""
    job = {"job_name": "llm", "static_configs": [{"targets": [urlsplit(server_url).netloc]}]}
    (config := folder / "prometheus.yaml").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address={address}",
    ]
    with (
        open(folder / "prometheus.log", "w") as log,
        subprocess.Popen([PROGRAMS["prometheus"], *flags], stderr=log) as process,
    ):
        try:
            wait_for(f"http://{address}", "up == 1")
            yield f"http://{address}"
        finally:
            process.terminate()


def drawn(phases, seed):
    """Poisson arrivals. Each phase is its seconds, its rate and its mean prompt and answer."""
    random, parts, began_s = np.random.default_rng(seed), [], 0
    for length_s, rate, prompt, output in phases:
        count = round(rate * length_s)
        spreads = random.uniform(0.5, 1.5, (2, count))
        lengths = {"prompt_tokens": prompt * spreads[0], "output_tokens": output * spreads[1]}
        times_s = began_s + np.sort(random.uniform(0, length_s, count))
        parts.append(pd.DataFrame(lengths).round().astype(int).assign(arrival_s=times_s))
        began_s += length_s
    return pd.concat(parts, ignore_index=True)


async def sent(client, prompts, trace, label):
    """The requests, as the client saw them."""
    lengths = trace[["prompt_tokens", "output_tokens"]].to_numpy().tolist()
    load = Load(client, lambda place: prompts.ask(*lengths[place], f"{label}-{place}"), len(trace), None)
    timed = await load.at_times(trace["arrival_s"].tolist())
    assert not [each.reply.failure for each in timed if each.reply.failure]
    rows = [
        (
            each.arrival_s,
            reply.prompt_tokens,
            reply.output_tokens,
            reply.first_at - each.due_at,
            reply.last_at - each.due_at,
        )
        for each in timed
        for reply in [each.reply]
    ]
    return pd.DataFrame(rows, columns=["arrival_s", "prompt_tokens", "output_tokens", "ttft_s", "e2e_s"])


async def warmed_up(client, prompt, output):
    """Its prompts, and about how many such requests it can serve in a second."""
    prompts = await Prompts.after_warm_up(client)
    crowd = pd.DataFrame({"arrival_s": [0.0] * 8, "prompt_tokens": prompt, "output_tokens": output})
    began = time.perf_counter()
    await sent(client, prompts, crowd, "crowd")
    return prompts, len(crowd) / (time.perf_counter() - began)


async def scraped_again(url):
    """Waits until the last answers are counted."""
    await asyncio.to_thread(wait_for, url, f"timestamp(up) > {time.time() + 2} and up == 1")
