"""The load client against a scripted server in another process.

python tests/benchmarks/load_client.py accuracy | memory | efficiency [PATH_TO_GUIDELLM]
"""

import asyncio
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inferlab.architecture.hub import model_folder
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.latency import tpot_s
from inferlab.records.journal import Journal
from inferlab.records.tables import write_table
from inferlab.studies.concurrency.measure_generation import measure_generation, sweep_plans
from inferlab.studies.concurrency.settings import Generation
from inferlab.studies.concurrency.tables import REQUESTS

SERVER = Path(__file__).parents[1] / "scripted_server.py"


def scripted(scratch, ttft_s, tpot_s):
    command = [sys.executable, str(SERVER), "{port}", str(ttft_s), str(tpot_s)]
    return connect(
        Server(model="scripted", flavor="vllm", launch=command, local=False), scratch / "server.log"
    )


async def run_load(client, scratch, level, requests, output_tokens):
    """All that the rule does: the load, its journal and its table."""
    plans = sweep_plans(
        Generation(levels=[level], requests=requests, prompt_tokens=64, output_tokens=output_tokens)
    )
    table, _ = await measure_generation(client, plans, 0, Journal(scratch / "journal", str(time.time())))
    write_table(scratch / "requests.parquet", REQUESTS, table, {"format": 1})
    assert table["failure"].null_count == requests
    return table


async def accuracy(scratch):
    async with scripted(scratch, 0.1, 0.02) as client:
        for level, count in ((1, 20), (64, 1280)):
            requests = (await run_load(client, scratch, level, count, 16)).to_pandas()
            for name, errors in (("TTFT", requests["ttft_s"] - 0.1), ("TPOT", tpot_s(requests) - 0.02)):
                mean, median, p95 = (
                    1e3 * each for each in (errors.abs().mean(), *errors.abs().quantile([0.5, 0.95]))
                )
                print(f"level {level}: {name} is off by {mean:.2f} ms (median {median:.2f}, p95 {p95:.2f})")


async def memory(scratch):
    async with scripted(scratch, 0, 0) as client:
        await run_load(client, scratch, 64, 100_000, 128)
    print(
        f"100,000 requests of 128 tokens: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB at most"
    )


def guidellm_cpu_s(program, url, scratch, requests):
    def children_cpu_s():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = children_cpu_s()
    tokenizer = model_folder("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer")
    options = {
        "backend": f"openai_http,target={url.removesuffix('/v1')},model=scripted",
        "profile": "concurrent,streams=64",
        "constraint": f"max_requests,count={requests}",
        "tokenizer": f"hf_auto,model={tokenizer}",
        "data": "synthetic_text,prompt_tokens=64,output_tokens=32",
        "output": "json,path=guidellm.json",
    }
    arguments = [f"--{name}=kind={value}" for name, value in options.items()]
    subprocess.run([program, "run", *arguments, "--disable-console"], check=True, cwd=scratch)
    totals = json.loads((scratch / "guidellm.json").read_bytes())["benchmarks"][0]["metrics"][
        "request_totals"
    ]
    assert totals["successful"] >= 0.95 * requests, totals
    return children_cpu_s() - before


async def efficiency(scratch, program):
    """The CPU that 2,000 more requests take, which leaves out each tool's start-up."""
    async with scripted(scratch, 0.05, 0.005) as client:

        async def ours(requests):
            start = time.process_time()
            await run_load(client, scratch, 64, requests, 32)
            return time.process_time() - start

        ratios = []
        for _ in range(2):
            theirs = [guidellm_cpu_s(program, client.server.url, scratch, count) for count in (500, 2500)]
            speeds = 2000 / (await ours(2500) - await ours(500)), 2000 / (theirs[1] - theirs[0])
            print(f"requests per second for each core: inferlab {speeds[0]:.0f}, GuideLLM {speeds[1]:.0f}")
            ratios.append(speeds[0] / speeds[1])
    print(f"{statistics.mean(ratios):.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(globals()[sys.argv[1]](Path(folder), *sys.argv[2:]))
