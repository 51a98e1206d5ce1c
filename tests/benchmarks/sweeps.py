"""Tails and saturation against measured open-loop sweeps of one H100. docs/benchmarks.md says where they come from.

python tests/benchmarks/sweeps.py DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.traffic import Traffic
from inferlab.search.evaluate import evaluate
from inferlab.serving.load import Load
from inferlab.serving.overheads import VLLM_OVERHEADS
from inferlab.timings.catalog.timings import CatalogTimings

OBJECTIVES_MS = [(1000, 15), (1000, 20), (1000, 30), (1000, 50), (200, 50), (500, 100)]
"""For the p90 of TTFT and of TPOT."""
SHARES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
STATISTICS = [f"{metric}_{how}_ms" for metric in ("ttft", "tpot") for how in ("mean", *SHARES)]
# Of the server. Its cache is what 0.9 of 79.19 GiB leaves beside 14.99 of weights and 5.0 of activations.
SERVER = {"max_num_seqs": 1024, "max_num_batched_tokens": 8192, "kv_blocks": 26_255, "prefix_caching": False}
MOST_ERRORS_PCT = 1
RATE_STEP = 1.05
SPARE_REQUESTS = 1.2  # so that the users of a closed loop do not run out before the time is up


def measured_runs(data, loop="open"):
    """Those at a rate, each sweep from its lowest. The `closed` ones have one user, or 512."""
    runs = pd.read_csv(data / "measured/h100_sweeps.csv", dtype={"engine_version": str})
    return runs.query("loop == @loop and 100 * errors < @MOST_ERRORS_PCT * requests")


def trace_of(run, seed=0):
    """One second's requests at once, and then evenly spaced ones. Lengths are uniform in their ranges."""
    rate, rng = run["rate_per_s"], np.random.default_rng(seed)
    if run["loop"] == "closed":
        arrival_s = np.zeros(int(SPARE_REQUESTS * run["requests"] + 2 * run["concurrency"]))
    else:
        arrival_s = np.arange(int(rate * run["duration_s"]) + 1) / rate
        arrival_s[: int(rate) if run["first_burst"] else 0] = 0

    def lengths(name):
        return rng.integers(run[f"{name}_min"], run[f"{name}_max"] + 1, len(arrival_s))

    return pd.DataFrame(
        {"arrival_s": arrival_s, "prompt_tokens": lengths("prompt"), "output_tokens": lengths("output")}
    )


def llama_8b(data, overheads=VLLM_OVERHEADS):
    model = describe_model(data / "models/llama-3.1-8b")
    return CatalogTimings("h100_sxm", *model, GPUS["h100_sxm"], overheads)


def scenario_of_run(run, timings, objectives=None):
    traffic = Traffic(concurrency=int(run["concurrency"])) if run["loop"] == "closed" else Traffic()
    demand = Demand(Load.of(trace_of(run)), traffic, run["run"])
    return Scenario.of(
        timings, Deployment(engine_version=run["engine_version"], **SERVER), demand, objectives
    )


def statistics(scenario, duration_s):
    """Of the requests that end in time, as the load generator counts them."""
    own = evaluate(scenario).outcome.counted
    has_ended, found = own["arrival_s"] + own["e2e_s"] <= duration_s, {}
    for metric in ("ttft", "tpot"):
        ms = 1e3 * own[f"{metric}_s"][has_ended]
        found[f"{metric}_mean_ms"] = ms.mean()
        found |= {f"{metric}_{name}_ms": np.quantile(ms, share) for name, share in SHARES.items()}
    return found


def replay_run(run, timings):
    """The `STATISTICS` of a row of `measured_runs`."""
    return statistics(scenario_of_run(run, timings), run["duration_s"])


def replay_runs(runs, timings):
    return pd.DataFrame([replay_run(run, timings) for run in runs.to_dict("records")], runs.index)


def strains(runs, objective):
    return np.maximum(runs["ttft_p90_ms"] / objective[0], runs["tpot_p90_ms"] / objective[1])


def rate_lost(sweep, objective):
    """Between the last run that meets it and the first that does not. NaN if the sweep has no such pair."""
    strain, rates = np.log(strains(sweep, objective).to_numpy()), sweep["rate_per_s"].to_numpy()
    first = np.argmax(strain > 0)
    return np.interp(0, strain[first - 1 : first + 1], rates[first - 1 : first + 1]) if first else np.nan


def edge_errors_pct(runs, replayed, timings):
    """By sweep and objective. Where the replays have not yet lost it, the sweep goes on to higher rates."""
    errors = {}
    for name, sweep in runs.groupby("sweep"):
        ours, last = sweep.assign(**replayed.loc[sweep.index]), sweep.iloc[-1].to_dict()
        for objective in OBJECTIVES_MS:
            if np.isnan(measured := rate_lost(sweep, objective)):
                continue
            while strains(ours, objective).max() <= 1:
                last["rate_per_s"] *= RATE_STEP
                ours = pd.concat([ours, pd.DataFrame([last | replay_run(last, timings)])])
            errors[name, "{}/{}".format(*objective)] = 100 * (rate_lost(ours, objective) / measured - 1)
    return pd.Series(errors)


def report(runs, replayed, edges):
    print(edges.unstack().round(1).to_string(na_rep=""))
    print(
        f"The rate at which a p90 objective is lost, {len(edges)} cases: median error "
        f"{edges.abs().median(skipna=False):.1f}%, from {edges.min():+.1f}% to {edges.max():+.1f}%"
    )
    errors = 100 * (replayed / runs[STATISTICS] - 1)
    summary = {"median error": errors.abs().median(), "nine in ten": errors.abs().quantile(0.9)}
    print(f"In % over {len(runs)} runs:")
    print(pd.DataFrame(summary | {"bias": errors.median()}).T.round(1).to_string())


def score(data, overheads=VLLM_OVERHEADS):
    runs, timings = measured_runs(data), llama_8b(data, overheads)
    replayed = replay_runs(runs, timings)
    report(runs, replayed, edge_errors_pct(runs, replayed, timings))
    return runs, replayed


if __name__ == "__main__":
    score(Path(sys.argv[1]))
