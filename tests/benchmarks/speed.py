"""How fast replays and plans are. docs/benchmarks.md says where the files come from.

python tests/benchmarks/speed.py against DATA_FOLDER CHECKOUT_OF_28ece5f
python tests/benchmarks/speed.py large | plan DATA_FOLDER
"""

import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import inferlab

MODEL, GPU = "Qwen/Qwen3-32B-FP8", "h100_sxm"
FLAGS = {
    "max_num_seqs": 256,
    "max_num_batched_tokens": 8192,
    "max_model_len": 131_072,
    "routing": "round_robin",
}
# The earlier release had no such call, so only its simulator is timed, on a trace and a pricer that are ready.
EARLIER = f"""
import sys, time
from inferlab.architecture.gpus import GPUS
from inferlab.catalog.timings import CatalogTimings
from inferlab.planning.model import describe_model
from inferlab.simulator.basis import basis_of
from inferlab.simulator.settings import Deployment, Workload
from inferlab.simulator.simulate import simulate
from inferlab.simulator.workload import prepare_trace
timings = CatalogTimings("gpu", *describe_model("{MODEL}"), GPUS["{GPU}"])
for line in sys.stdin:
    replicas, path = line.strip().split(" ", 1)
    trace, basis = prepare_trace(path, Workload()), basis_of(timings, Deployment(replicas=int(replicas), **{FLAGS}))
    start = time.perf_counter()
    requests = simulate(trace, basis.server(), basis.pricer).requests
    print(time.perf_counter() - start, requests["e2e_s"].mean(), flush=True)
"""


def azure(data):
    return pd.read_csv(data / "traces/azure_conv.csv")


def against(data, checkout, rounds=5):
    mooncake = data / "traces/mooncake_conversation.jsonl"
    cases = [(data / "traces/azure_conv.csv", azure(data), replicas) for replicas in (1, 4, 8)]
    cases += [(mooncake, pd.read_json(mooncake, lines=True, dtype=False), each) for each in (1, 4, 8)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": f"{checkout}/workflow"}
    with subprocess.Popen([sys.executable, "-c", EARLIER], env=environment, **pipes) as earlier:
        for path, frame, replicas in cases:
            inferlab.replay(model=MODEL, gpu=GPU, trace=frame, replicas=replicas, **FLAGS)
            ours, ratios = [], []
            for _ in range(int(rounds)):
                print(replicas, path, file=earlier.stdin, flush=True)
                their_s, their_mean_s = map(float, earlier.stdout.readline().split())
                start = time.perf_counter()
                run = inferlab.replay(model=MODEL, gpu=GPU, trace=frame, replicas=replicas, **FLAGS)
                ours.append(time.perf_counter() - start)
                ratios.append(their_s / ours[-1])
            print(
                f"{path.name} on {replicas}: {1e3 * statistics.median(ours):.0f} ms,",
                f"{statistics.median(ratios):.1f} times as fast ({min(ratios):.1f} to {max(ratios):.1f});",
                f"mean latencies differ by {abs(run.requests['e2e_s'].mean() / their_mean_s - 1):.0e}",
            )


def large(data):
    hour = inferlab.replay(model=MODEL, gpu=GPU, trace=azure(data), replicas=8).requests
    for count in (100_000, 1_000_000, 10_000_000):
        rounds, rows = np.divmod(np.arange(count), len(hour))
        columns = {
            name: hour[name].to_numpy()[rows] for name in ("arrival_s", "prompt_tokens", "output_tokens")
        }
        columns["arrival_s"] += 3600 * rounds
        del rounds, rows
        start = time.perf_counter()
        inferlab.replay(model=MODEL, gpu=GPU, trace=pd.DataFrame(columns, copy=False), replicas=8)
        peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{count:,} requests: {time.perf_counter() - start:.1f} s, {peak_mib:.0f} MiB at most")


def plan(data):
    program = Path(sys.executable).with_name("inferlab")
    traffic = ["--trace", data / "traces/azure_conv.csv", "--rate", "30"]
    commands = {
        "size": ["size", MODEL],
        "FP8": ["plan", MODEL, *traffic, "--ttft", "1", "--tpot", "0.05"],
        "BF16": ["plan", "Qwen/Qwen3-32B", *traffic],
        "experts": ["plan", "Qwen/Qwen3-30B-A3B", *traffic],
    }
    for name, arguments in commands.items():
        subprocess.run([program, "size", arguments[1]], capture_output=True, check=True)
        start = time.perf_counter()
        subprocess.run([program, *arguments], capture_output=True, check=True)
        print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
