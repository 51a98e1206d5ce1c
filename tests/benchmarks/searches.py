"""The searches on public data. docs/benchmarks.md says where the files come from.

python tests/benchmarks/searches.py capacity | seeds | exhaustive DATA_FOLDER
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.planning.candidates import candidates_or_reason, deployments_of
from inferlab.planning.fleets import demand_of
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.drawn import synthetic_trace
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Synthetic, Traffic
from inferlab.search.capacity import find_capacity
from inferlab.search.evaluate import evaluate, is_sustained
from inferlab.search.fleet_size import most_replicas
from inferlab.search.split_size import smallest_fleet
from inferlab.studies.predictor.in_one_process import gated
from inferlab.timings.catalog.timings import CatalogTimings
from scenarios import scenario_of

RTX_4090 = {"kv_blocks": 2588, "max_num_seqs": 128, "max_num_batched_tokens": 2048, "routing": "round_robin"}


def rtx4090(data):
    shape, _ = describe_model(data / "models/llama-3.1-8b")
    return gated(*read_timings(timing_files(str(data / "vllm-runs/rtx4090-llama-3.1-8b")), shape), shape)


def changing(first, second):
    short, long = ({"prompt_tokens": 64, "output_tokens": 16}, {"prompt_tokens": 1024, "output_tokens": 256})
    parts = [
        synthetic_trace(Synthetic(requests=count, seed=count, **(short if kind == "short" else long)))
        for count, kind in (first, second)
    ]
    parts[1]["arrival_s"] += parts[0]["arrival_s"].max() + 1
    return pd.concat(parts, ignore_index=True)


def capacity(data):
    """Each answer against cells at its rate, and at a tenth more."""
    traces = {
        path.name: prepare_trace(str(path), Traffic(cap_tokens=8192))
        for path in sorted(data.glob("traces/*"))
    }
    halves = (5000, "short"), (5001, "long")
    traces |= {"short, then long": changing(*halves), "long, then short": changing(*halves[::-1])}
    timings, keys = rtx4090(data), RTX_4090 | {"replicas": 2, "objectives": {"ttft_s": 5}}
    for name, trace in traces.items():
        start = time.perf_counter()
        rate = find_capacity(scenario_of(timings, trace, **keys), 4000).rate_per_s
        seconds = time.perf_counter() - start
        cells = [
            evaluate(scenario_of(timings, trace, rate_per_s=rate.value * each, **keys)) for each in (1, 1.1)
        ]
        print(
            "{}: {:.3f}/s ({:.3f} to {:.3f}) in {:.0f} s;".format(name, *rate, seconds),
            "cells meet {:.1f}% and {:.1f}%".format(*(cell.attainment_pct() for cell in cells)),
            flush=True,
        )


def seeds(data, count=20):
    """How often the interval from 2,000 requests holds the rate that 400,000 give."""
    timings = rtx4090(data)

    def found(requests, seed, rate_per_s):
        settings = Synthetic(requests=requests, prompt_tokens=256, seed=seed, rate_per_s=rate_per_s)
        lengths = np.random.default_rng(seed).lognormal(4, 1, requests).clip(1, 4000).astype(int)
        trace = synthetic_trace(settings).assign(output_tokens=lengths)
        return find_capacity(scenario_of(timings, trace, **RTX_4090), 2000).rate_per_s

    truth = found(400_000, 100, 30).value
    for rate_per_s in (30, 1):  # the first is above the answer, and the second has requests added to it
        values, lows, highs = np.array([found(2000, seed, rate_per_s) for seed in range(int(count))]).T
        print(
            f"Long run {truth:.2f}; traces at {rate_per_s}/s give {values.min():.2f} to {values.max():.2f}, mean",
            f"{values.mean():.2f}; {((lows <= truth) & (truth <= highs)).sum()} of {count} intervals hold it,",
            f"{np.mean(highs / lows - 1):.0%} wide",
            flush=True,
        )


def exhaustive(data):
    """Whether any candidate of a plan is sustained at any smaller size than its winner."""
    azure, mooncake = (
        str(data / "traces" / name) for name in ("azure_conv.csv", "mooncake_conversation.jsonl")
    )
    percentiles = {"ttft_s": {"p99": 3}, "tpot_s": {"p95": 0.04}}
    for gpu, keys in (
        ("h100_sxm", {"trace": azure, "rate_per_s": 30, "objectives": {"ttft_s": 1, "tpot_s": 0.05}}),
        (
            "h200_sxm",
            {"trace": azure, "rate_per_s": 20, "objectives": percentiles, "routing": "least_loaded"},
        ),
        ("b200_sxm", {"trace": azure, "rate_per_s": 60, "objectives": percentiles, "routing": "round_robin"}),
        ("b200_sxm", {"trace": mooncake, "rate_per_s": 12, "cap_tokens": 32_000, "routing": "prefix_aware"}),
    ):
        plan = Plan(model="Qwen/Qwen3-32B-FP8", **keys)
        timings = CatalogTimings(gpu, *describe_model(plan.model), GPUS[gpu])
        candidates = candidates_or_reason(
            deployments_of(plan, Offer(), timings), plan.objectives, timings, demand_of(plan), None
        )
        gpus = smallest_fleet(candidates, plan.max_gpus).deployment.gpu_count()
        smaller = [
            each.with_replicas(count + 1)
            for each in candidates
            for count in range(most_replicas(each, gpus - 1))
        ]
        print(
            f"{gpu}: {gpus} GPUs; {sum(map(is_sustained, smaller))} of {len(smaller)} smaller fleets hold",
            flush=True,
        )


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
