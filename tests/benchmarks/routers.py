"""Routers and KV offload against two measured fleets. docs/benchmarks.md says where the files come from.

python tests/benchmarks/routers.py h100 | a100 | offload DATA_FOLDER
"""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq

sys.path.append(str(Path(__file__).parents[1]))

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.formats.traces import read_trace
from inferlab.search.evaluate import evaluate
from inferlab.serving.overheads import VLLM_OVERHEADS
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.settings import FrontEnd
from scenarios import scenario_of

SEEDS = 3
H100_ROUTERS = {"random": "random", "load": "llm_d_load", "estimated": "llm_d", "precise": "llm_d_precise"}
H100_OFFSET_MS = 237
A100_ARMS = {"naive": "random", "aibrix_naive": "random", "aibrix_naive_prefix_routing": "prefix_aware"}
OFFLOAD_ARMS = {
    "aibrix_kvcache_dram": "prefix_aware",
    "aibrix_kvcache_external": "prefix_aware",
    "ps_stack": "session",
}
OFFLOAD_GIB = 120  # the runs do not state theirs; this holds about 45 users on each replica
LLAMA_8B = "meta-llama/Meta-Llama-3.1-8B"
WARM_USERS, SYSTEM_TOKENS, SPAN = 400, 1000, 1000
DRAIN_S = 1000  # between stages, each of which ended before the next began


def h100_trace(stages, rng):
    """A warm-up and Poisson stages, which go through one shuffled list of all prompts again and again."""
    first = stages.iloc[0]
    span = np.gcd(first["shared_tokens"], first["question_tokens"])
    shared, own = first["shared_tokens"] // span, first["question_tokens"] // span
    prompts = rng.permutation(first["groups"] * first["prompts_per_group"])
    loads = [(first["warm_up_rate_per_s"], first["warm_up_s"]), *stages[["rate_per_s", "duration_s"]].values]
    parts = [
        pd.DataFrame({"arrival_s": DRAIN_S * place + np.sort(rng.uniform(0, seconds, int(rate * seconds)))})
        for place, (rate, seconds) in enumerate(loads)
    ]
    trace = pd.concat(parts, keys=range(-1, len(stages)), names=["stage", None]).reset_index("stage")
    return trace.assign(
        prompt_tokens=first["shared_tokens"] + first["question_tokens"],
        output_tokens=first["output_tokens"],
        hash_ids=[
            [each // first["prompts_per_group"]] * shared + [each] * own
            for each in np.resize(prompts, len(trace))
        ],
        hash_block_tokens=span,
    ).reset_index(drop=True)


def catalog(model, gpu, overheads=VLLM_OVERHEADS):
    return CatalogTimings(gpu, *describe_model(model), GPUS[gpu], overheads)


def p90s_ms(timings, trace, **keys):
    requests = evaluate(scenario_of(timings, read_trace(trace), **keys)).requests
    return 1e3 * requests["ttft_s"].groupby(trace["stage"]).quantile(0.9).drop(-1)


def h100(data, is_adjusted):
    """Two things are not stated of that fleet. Adjusted, `estimated` has equal weights, and every request takes as
    much longer, in the gateway and the client, as those of the lightest `random` run did."""
    timings, found = catalog("Qwen/Qwen3-32B", "h100_sxm"), []
    for name, stages in pd.read_csv(data / "measured/h100_routers.csv").groupby("routing"):
        stages = stages.sort_values("rate_per_s", ignore_index=True)
        keys = {"engine_version": "0.10", "tensor_parallel": 2}
        keys |= {"replicas": 8, "kv_blocks": stages["kv_tokens"][0] // 16, "routing": H100_ROUTERS[name]}
        if is_adjusted:
            own = {name: getattr(VLLM_OVERHEADS, name) for name in FrontEnd.model_fields}
            keys["front_end"] = own | {"request_ms": own["request_ms"] + H100_OFFSET_MS}
        if is_adjusted and name == "estimated":
            keys["llm_d_weights"] = {"prefix": 1, "queue": 1, "kv_cache": 1}
        draws = [
            p90s_ms(timings, h100_trace(stages, np.random.default_rng(seed)), seed=seed, **keys)
            for seed in range(SEEDS)
        ]
        found.append(stages.assign(arm=name, predicted_ms=np.median(draws, axis=0)))
    return pd.concat(found)


def a100_trace(runs, requests):
    """Each request at its measured time, after one turn of each of the users with whom the caches were warmed."""
    warm = pd.DataFrame({"user": np.arange(1, WARM_USERS + 1), "prompt_tokens": 21_073, "output_tokens": 100})
    parts = [warm.assign(stage=-1, arrival_s=2.0 * warm.index)]
    for place, run in enumerate(runs["run"]):
        own = requests[requests["run"] == run]
        parts.append(own.assign(stage=place, arrival_s=own["arrival_s"] + DRAIN_S * (place + 1)))
    trace = pd.concat(parts, ignore_index=True)
    shared = [0] * (SYSTEM_TOKENS // SPAN)
    hashes = [
        shared + [user] * (tokens // SPAN - len(shared))
        for user, tokens in trace[["user", "prompt_tokens"]].values
    ]
    kept = trace[["stage", "arrival_s", "prompt_tokens", "output_tokens"]]
    return kept.assign(session_id=trace["user"], hash_ids=hashes, hash_block_tokens=SPAN)


def as_fast_as_when_idle(data):
    """Those A100s prefill half as long again as the catalog's. This takes that one factor from the lightest run."""
    runs = pd.read_csv(data / "measured/a100_routers.csv").set_index("run")
    alone = pd.DataFrame({"arrival_s": [0], "prompt_tokens": [21_073], "output_tokens": [1]})

    def throttled(pct):
        return catalog(LLAMA_8B, "a100_sxm", VLLM_OVERHEADS._replace(throttling_pct=pct))

    def excess_ms(pct):
        scenario = scenario_of(
            throttled(pct), alone, engine_version="0.8", shared_prefix_tokens=SYSTEM_TOKENS
        )
        return 1e3 * evaluate(scenario).requests["ttft_s"][0] - runs["ttft_p50_ms"]["naive-0.1"]

    return throttled(brentq(excess_ms, 0, 500, xtol=0.1))


def a100(data, timings, arms=A100_ARMS, **keys):
    runs, found = pd.read_csv(data / "measured/a100_routers.csv"), []
    requests = pd.read_csv(data / "measured/a100_routers_requests.csv")
    for arm, routing in arms.items():
        own = runs[runs["arm"] == arm].sort_values("start_in_arm_s")
        trace = a100_trace(own, requests)
        stated = {"engine_version": "0.8", "replicas": 8, "max_model_len": 32_000, "routing": routing} | keys
        draws = [p90s_ms(timings, trace, seed=seed, **stated) for seed in range(SEEDS)]
        found.append(own.assign(predicted_ms=np.median(draws, axis=0)))
    return pd.concat(found)


def losing_rate(rates, p90s_ms, limit_ms):
    """Where the p90 last crosses the limit, between two rates on a logarithmic scale. NaN if it ends below."""
    within = np.flatnonzero(p90s_ms <= limit_ms)
    if not len(within) or within[-1] == len(rates) - 1:
        return np.nan if len(within) else rates[0]
    pair = slice(within[-1], within[-1] + 2)
    return np.interp(np.log(limit_ms), np.log(p90s_ms[pair]), rates[pair])


def report(runs, limit_ms):
    measured, predicted = (
        runs.pivot(index="rate_per_s", columns="arm", values=name) for name in ("ttft_p90_ms", "predicted_ms")
    )
    print("p90 TTFT in ms, predicted/measured:")
    print(
        (
            predicted.round().astype(int).astype(str) + "/" + measured.round().astype(int).astype(str)
        ).to_string()
    )
    pairs = [
        (measured[slow] >= 2 * measured[fast], predicted[slow] > predicted[fast])
        for slow, fast in permutations(measured, 2)
    ]
    in_order, apart = sum((far & right).sum() for far, right in pairs), sum(far.sum() for far, _ in pairs)
    print(f"In the measured order: {in_order} of the {apart} pairs that differ twofold.")
    for arm in measured:
        ours, theirs = (
            losing_rate(each.index.to_numpy(), each[arm].to_numpy(), limit_ms)
            for each in (predicted, measured)
        )
        factors = np.exp(np.log(predicted[arm] / measured[arm]).abs())
        print(
            f"{arm}: loses {limit_ms} ms at {ours:.3g}/s against {theirs:.3g} ({100 * (ours / theirs - 1):+.0f}%); "
            f"{(factors <= 1.5).sum()} of {len(factors)} p90s within a factor of 1.5"
        )


if __name__ == "__main__":
    fleet, folder = sys.argv[1], Path(sys.argv[2])
    if fleet == "offload":  # vLLM's own offload, from 0.12, stands for theirs
        keys = {"kv_offload": {"size_gib": OFFLOAD_GIB}, "engine_version": "0.12"}
        report(a100(folder, as_fast_as_when_idle(folder), OFFLOAD_ARMS, **keys), 5000)
    elif fleet == "h100":
        for is_adjusted in (False, True):
            print("Adjusted:" if is_adjusted else "With default settings:")
            report(h100(folder, is_adjusted), 2000)
    else:
        for timings in (catalog(LLAMA_8B, "a100_sxm"), as_fast_as_when_idle(folder)):
            print(f"With arithmetic {timings.overheads.throttling_pct:.0f}% slower than it was timed:")
            report(a100(folder, timings), 5000)
