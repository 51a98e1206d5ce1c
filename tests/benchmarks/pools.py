"""Separate prefill and decode pools against measured ones. docs/benchmarks.md says where the files come from.

python tests/benchmarks/pools.py rtx | a100 | sglang DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq

sys.path.append(str(Path(__file__).parents[1]))

import inferlab
from benchmarks.routers import catalog
from inferlab.search.evaluate import evaluate
from scenarios import scenario_of

SEEDS = 3
MEANS = {"ttft_mean_ms": "ttft_s", "tpot_mean_ms": "tpot_s"}


def pools_of(run):
    if pd.isna(run["prefill_workers"]):
        return {"replicas": int(run["replicas"])}
    return {"replicas": int(run["decode_workers"]), "prefill": {"replicas": int(run["prefill_workers"])}}


def means_ms(timings, run, arrivals, slower=1, **keys):
    """The mean of a few draws of the arrivals."""
    draws = []
    for seed in range(SEEDS):
        drawn = arrivals | {"seed": seed, "spread": 0}
        scenario = scenario_of(timings, synthetic=drawn, seed=seed, **pools_of(run), **keys)
        draws.append(evaluate(scenario.with_steps_slower(slower)).requests)
    return {name: 1e3 * np.mean([each[column].mean() for each in draws]) for name, column in MEANS.items()}


def rtx(data, is_scaled):
    """Scaled, every step takes the one factor that gives the replicas their TPOT at 6 requests per second."""
    runs = pd.read_csv(data / "measured/rtx_pro_pools.csv", dtype={"engine_version": str})
    timings = catalog(runs["model"][0], runs["gpu"][0])
    flags = [
        "engine_version",
        "max_num_seqs",
        "max_num_batched_tokens",
        "memory_utilization",
        "max_model_len",
    ]

    def predicted(run, slower, link_gb_per_s=1):
        arrivals = run[["requests", "rate_per_s", "prompt_tokens", "output_tokens"]].to_dict()
        keys = run[flags].to_dict() | {"routing": "round_robin", "prefix_caching": False}
        return means_ms(timings, run, arrivals, slower, kv_link={"bandwidth_gb_per_s": link_gb_per_s}, **keys)

    def matching(run, name, predict, low, high):
        return brentq(lambda value: predict(value)[name] - run[name], low, high, xtol=0.005)

    busy, lightest = (runs[runs["rate_per_s"] == rate].iloc[0] for rate in (6, 0.5))
    slower = matching(busy, "tpot_mean_ms", lambda each: predicted(busy, each), 0.5, 1.5) if is_scaled else 1
    link = matching(lightest, "ttft_mean_ms", lambda each: predicted(lightest, slower, each), 0.3, 100)
    print(
        f"With steps times {slower:.2f}, the run at 0.5 requests per second gives a link of {link:.2f} GB/s."
    )
    return runs, [predicted(run, slower, link) for _, run in runs.iterrows()]


def a100(data):
    runs = pd.read_csv(data / "measured/a100_pools.csv")
    timings, keys = catalog("meta-llama/Meta-Llama-3.1-8B", "a100_sxm"), {"engine_version": "0.9"}
    keys["max_num_batched_tokens"] = (
        8192  # the default of May 2025, which their longest gaps between tokens show
    )

    def predicted(run):
        lengths = {"prompt_tokens": int(run["prompt_mean"]), "output_tokens": int(run["output_mean"])}
        arrivals = {
            "requests": run["sent"],
            "rate_per_s": run["rate_per_s"],
            "burstiness": run["gamma_shape"] ** -0.5,
        }
        return means_ms(timings, run, arrivals | lengths, **keys)

    return runs, [predicted(run) for _, run in runs.iterrows()]


def report_ratios(runs, predicted):
    """Of each kind of pools to each kind of replicas at the same rate. Repeated runs are averaged."""
    alike = ["rate_per_s"]
    runs = runs.join(pd.DataFrame(predicted).add_prefix("our_"))
    runs["kind"] = runs["run"].str.extract(r"(?i)(B2-\d+|\dp\dd(?:-\d{4})?|\dreplicas)")
    means = runs.groupby([*alike, "kind"])[[*MEANS, *(f"our_{name}" for name in MEANS)]].mean()
    print(means.round(1).to_string())
    is_pools = means.index.get_level_values("kind").str.contains("(?i)p\\dd")
    pairs = (
        means[is_pools].reset_index().merge(means[~is_pools].reset_index(), on=alike, suffixes=("", "_of"))
    )
    table = pairs[[*alike, "kind", "kind_of"]].copy()
    for name in MEANS:
        theirs, ours = (pairs[each] / pairs[f"{each}_of"] for each in (name, f"our_{name}"))
        table[f"{name[:4]} measured"], table[f"{name[:4]} ours"] = theirs, ours
        table[f"{name[:4]} error %"] = 100 * (ours / theirs - 1)
        is_apart = np.abs(np.log(theirs)) > np.log(1.25)
        print(
            f"{name}: the better is named rightly in {((ours > 1) == (theirs > 1))[is_apart].sum()} of {is_apart.sum()}"
        )
    print(table.round(2).to_string(index=False))


def sglang(data):
    """Answers end early, so their lengths are drawn around the measured mean."""
    runs, found = pd.read_csv(data / "measured/h200_sglang_pools.csv"), []
    keys = {"model": "openai/gpt-oss-120b", "gpu": "h200_sxm", "engine": "sglang", "routing": "round_robin"}
    for _, run in runs.iterrows():
        rng, most = np.random.default_rng(0), run["max_output_tokens"]
        outputs = rng.integers(1, min(2 * run["output_mean"], most) + 1, run["requests"])
        trace = pd.DataFrame(
            {"arrival_s": 0, "prompt_tokens": run["prompt_tokens"], "output_tokens": outputs}
        )
        stated = {"tensor_parallel": 2, "concurrency": run["concurrency"], "max_tokens": most}
        requests = inferlab.replay(trace=trace, **keys, **stated, **pools_of(run)).requests
        found.append({name: 1e3 * requests[column].mean() for name, column in MEANS.items()})
    ours = pd.DataFrame(found)
    errors = 100 * (ours / runs[list(MEANS)] - 1)
    print(runs[["run", *MEANS]].join(ours.add_prefix("our_")).round(1).to_string(index=False))
    print(
        pd.DataFrame({"median error %": errors.abs().median(), "bias %": errors.median()})
        .round(1)
        .to_string()
    )


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    if name == "rtx":
        for is_scaled in (False, True):
            report_ratios(*rtx(folder, is_scaled))
    elif name == "a100":
        report_ratios(*a100(folder))
    else:
        sglang(folder)
