"""Replay, capacity and the gate on public data. docs/benchmarks.md says where the files come from.

python tests/benchmarks/replay.py accuracy | capacity | seeds | gate | speed DATA_FOLDER
python tests/benchmarks/replay.py against DATA_FOLDER ANOTHER_CHECKOUT
"""

import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from inferlab.scenario.basis import basis_of

from inferlab.architecture.config import read_config, shape_of
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.records.tables import as_frame
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.trace import prepare_trace, synthetic_trace
from inferlab.scenario.traffic import Synthetic, Traffic, rate_per_s
from inferlab.search.capacity import find_capacity
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.replay.analyze import compare, summarize_cell
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.tables import REQUESTS, RUN

RUNS = {
    "rtx4090-llama-3.1-8b": ("llama-3.1-8b", Deployment(max_num_seqs=256, kv_blocks=2588)),
    "rtxpro6000-qwen3-32b": ("qwen3-32b", Deployment(tensor_parallel=2, kv_blocks=28600)),
}


def load(data, timings, model):
    shape = shape_of(read_config(data / "models" / model))
    return *read_timings(timing_files(str(data / timings)), shape), shape


def accuracy(data):
    for name, (model, deployment) in RUNS.items():
        attention, dense, shape = load(data, f"vllm-runs/{name}", model)
        basis = basis_of(gated(attention, dense, shape), deployment)
        trace = prepare_trace(str(data / "vllm-runs" / name / "requests.jsonl"), Traffic())
        requests, _, run = replay_cell(trace, basis, attention=attention)
        print(
            f"{name}: {requests['preemptions'].sum()} preemptions, {run['beyond_range_pct']:.1f}% beyond the range"
        )
        table = pd.DataFrame(compare(name, as_frame(requests, REQUESTS), trace))
        print(table.drop(columns=["cell", "too_few"]).round(2).to_string(), end="\n\n")


def rtx4090(data, **settings):
    timings = gated(*load(data, "vllm-runs/rtx4090-llama-3.1-8b", "llama-3.1-8b"))
    return basis_of(timings, Deployment(kv_blocks=2588, **settings))


def changing(first, second):
    short, long = ({"prompt_tokens": 64, "output_tokens": 16}, {"prompt_tokens": 1024, "output_tokens": 256})
    parts = [
        synthetic_trace(Synthetic(requests=count, seed=count, **(short if kind == "short" else long)))
        for count, kind in (first, second)
    ]
    parts[1]["arrival_s"] += parts[0]["arrival_s"].max() + 1
    return pd.concat(parts, ignore_index=True)


def capacity(data):
    """Each answer against cells that replay the trace at its rate, and a tenth faster."""
    traces = {
        path.name: prepare_trace(str(path), Traffic(cap_tokens=8192))
        for path in sorted(data.glob("traces/*"))
    }
    for halves in (((5000, "short"), (5001, "long")), ((2000, "short"), (18000, "long"))):
        traces[str(halves)], traces[str(halves[::-1])] = changing(*halves), changing(*halves[::-1])
    basis, objectives = rtx4090(data, replicas=2), Objectives(ttft_s=5)
    for name, trace in traces.items():
        start = time.perf_counter()
        found = find_capacity(trace, basis.server(), basis.pricer, objectives, 4000)
        seconds, shares = time.perf_counter() - start, []
        for factor in (1, 1.1):
            scale = factor * found.rate_per_s.value / rate_per_s(trace)
            offered = trace.assign(arrival_s=trace["arrival_s"] / scale)
            requests, _, run = replay_cell(offered, basis)
            run = as_frame([run | {"cell": name}], RUN)
            shares.append(
                summarize_cell(run, as_frame(requests, REQUESTS), offered, objectives)["attainment_pct"]
            )
        print(
            "{}: {:.3f}/s ({:.3f} to {:.3f}) in {:.0f} s;".format(name, *found.rate_per_s, seconds),
            f"shown {found.confirmation.attainment_pct.value:.1f}%, cell {shares[0]:.1f}%,",
            f"a tenth faster {shares[1]:.1f}%; saturation {found.saturation_per_s.value:.3f}/s",
            flush=True,
        )


def seeds(data):
    """How often the interval from 2,000 requests holds the rate that 40,000 give."""
    basis = rtx4090(data)

    def found(requests, seed):
        trace = synthetic_trace(Synthetic(requests=requests, prompt_tokens=256, seed=seed))
        lengths = np.random.default_rng(seed).lognormal(4, 1, requests).clip(1, 4000).astype(int)
        return find_capacity(
            trace.assign(output_tokens=lengths), basis.server(), basis.pricer, Objectives(), 2000
        )

    long, short = found(40_000, 100), [found(2000, seed) for seed in range(20)]
    for name in ("rate_per_s", "saturation_per_s"):
        truth, estimates = getattr(long, name).value, np.array([getattr(each, name) for each in short])
        values, lows, highs = estimates.T
        print(
            f"{name}: {truth:.2f}; 20 seeds give {values.min():.2f} to {values.max():.2f}, mean {values.mean():.2f};",
            f"{((lows <= truth) & (truth <= highs)).sum()} intervals hold it, {np.mean(highs / lows - 1):.0%} wide",
        )


def gate(data):
    """Each part in turn, multiplied by random factors of 1 to 30, and with its times shuffled."""
    rng = np.random.default_rng(0)
    ways = {"multiplied": lambda ms: ms * rng.uniform(1, 30, len(ms)), "shuffled": rng.permutation}
    for name, (model, _) in RUNS.items():
        attention, dense, shape = load(data, f"vllm-runs/{name}", model)
        print(name, "clean:", gated(attention, dense, shape).gate["reason"][0])
        parts = [("kind", kind) for kind in attention["kind"].unique()]
        parts += [("operator", operator) for operator in dense["operator"].unique()]
        for (column, part), (way, scramble) in ((each, way) for each in parts for way in ways.items()):
            spoiled = {"kind": attention.copy(), "operator": dense.copy()}
            table = spoiled[column]
            rows = table[column] == part
            table.loc[rows, "median_ms"] = scramble(table.loc[rows, "median_ms"].to_numpy())
            (verdict,) = gated(*spoiled.values(), shape).gate.itertuples()
            print(
                f"  {part} {way}: {'PASSES' if verdict.passed else f'fails in {verdict.failed_parts}'}",
                flush=True,
            )


def speed(data):
    timings = gated(*load(data, "vidur-format/a800-llama-2-7b", "llama-2-7b"))
    hour = prepare_trace(str(data / "traces/azure_conv.csv"), Traffic(cap_tokens=4096))
    span = hour["arrival_s"].max()
    ten = pd.concat(
        [hour.assign(arrival_s=hour["arrival_s"] + turn * span) for turn in range(10)], ignore_index=True
    )
    for trace in (hour, ten, hour):
        start = time.perf_counter()
        requests, _, run = replay_cell(trace, basis_of(timings, Deployment(kv_blocks=7000)))
        print(
            f"{len(trace)} requests, {run['steps']} steps: {time.perf_counter() - start:.2f} s, "
            f"mean end to end {requests['e2e_s'].mean():.2f} s, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB at most"
        )


def against(data, other, rounds=3):
    """`speed` here and in another checkout, in turns."""

    def seconds(checkout):
        command = [sys.executable, f"{checkout}/tests/benchmarks/replay.py", "speed", data]
        environment = os.environ | {"PYTHONPATH": f"{checkout}/workflow"}
        output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
        print(output)
        first, ten, last = map(float, re.findall(r"steps: ([\d.]+) s", output))
        return (first + last) / 2, ten

    for _ in range(int(rounds)):
        (hour, ten), (their_hour, _) = seconds(Path(__file__).parents[2]), seconds(other)
        print(f"the hour takes {hour / their_hour:.2f} of theirs, and ten hours {ten / hour:.1f} times one\n")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
