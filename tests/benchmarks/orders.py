"""Would a plan have recommended the fleets of measured runs? docs/benchmarks.md says where they come from.

python tests/benchmarks/orders.py DATA_FOLDER [CONFIDENCE_PCT]
"""

import json
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from gpus import CACHED_RATES, QWEN_4B
from sweeps import OBJECTIVES_MS, measured_runs, trace_of

from inferlab.architecture.described import describe_model
from inferlab.architecture.model_files import installed_catalog
from inferlab.planning.fleets import demand_of
from inferlab.planning.hardware import Catalog
from inferlab.planning.settings import Plan
from inferlab.search.confidence import Odds

# The sweeps' own, and looser ones that the fleets with long prompts can meet.
OBJECTIVES_MS = [*OBJECTIVES_MS, (2000, 100), (5000, 100), (10_000, 200)]
SPARE = 1.6
HASH_BLOCK_TOKENS = 400


class Run(NamedTuple):
    series: str
    rate_per_s: float
    at_least_ms: tuple[float, float]
    """The p90 of TTFT and TPOT, or what they are known not to be below."""
    is_exact: bool
    keys: dict
    trace: pd.DataFrame


def poisson(rate_per_s, duration_s, prompt_tokens, output_tokens, shape=1):
    gaps_s = np.random.default_rng(0).gamma(shape, size=max(100, round(rate_per_s * duration_s)))
    lengths = {"prompt_tokens": prompt_tokens, "output_tokens": output_tokens}
    return pd.DataFrame({"arrival_s": gaps_s.cumsum() / gaps_s.mean() / rate_per_s, **lengths})


def flags(model, gpu, version, seqs, tokens, **more):
    limits = {"tensor_parallel": 1, "replicas": 1, "max_num_seqs": seqs, "max_num_batched_tokens": tokens}
    return {"model": str(model), "gpus": {gpu: {}}, "engine_version": version} | limits | more


def sweeps(data):
    keys = flags(data / "models/llama-3.1-8b", "h100_sxm", "0.11", 1024, 8192, prefix_caching=False)
    for run in measured_runs(data).to_dict("records"):
        p90s = run["ttft_p90_ms"], run["tpot_p90_ms"]
        yield Run(run["sweep"], run["rate_per_s"], p90s, True, keys, trace_of(run))


def rtx_5090(data, scratch):
    config = json.loads((installed_catalog().folder / "model_configs/Qwen--Qwen3-8B_config.json").read_text())
    (scratch / "config.json").write_text(json.dumps(config | QWEN_4B))
    models = {"Qwen/Qwen3-4B": scratch, "Qwen/Qwen3-8B": "Qwen/Qwen3-8B"}
    runs = pd.read_csv(data / "measured/rtx5090.csv")
    for run in runs[~runs["rate_per_s"].isin(CACHED_RATES)].itertuples():
        yield Run(
            run.run.rpartition("-")[0],
            run.rate_per_s,
            (run.ttft_p50_ms, run.tpot_p50_ms),
            False,
            flags(models[run.model], "rtx_5090", run.engine_version, 256, 2048),
            poisson(run.rate_per_s, run.duration_s, run.prompt_tokens, run.output_tokens),
        )


def h100_fleet(data):
    """Each of 150 groups has five prompts that share a prefix."""
    for run in pd.read_csv(data / "measured/h100_routers.csv").query("routing == 'random'").itertuples():
        trace = poisson(run.rate_per_s, 300, run.shared_tokens + run.question_tokens, run.output_tokens)
        prompts = np.random.default_rng(0).integers(run.groups * run.prompts_per_group, size=len(trace))
        shared, own = (tokens // HASH_BLOCK_TOKENS for tokens in (run.shared_tokens, run.question_tokens))
        trace["hash_ids"] = [
            [100 * (prompt % run.groups) + block for block in range(shared)]
            + [10**6 + 100 * prompt + block for block in range(own)]
            for prompt in prompts
        ]
        keys = flags(run.model, "h100_sxm", "0.10", 1024, 8192, tensor_parallel=2, replicas=run.replicas)
        trace = trace.assign(hash_block_tokens=HASH_BLOCK_TOKENS)
        yield Run("random", run.rate_per_s, (run.ttft_p90_ms, 0), False, keys, trace)


def a100_fleets(data):
    """Behind a Kubernetes service or a plain gateway. A user's 20,000 tokens follow 1,000 that all share."""
    model, requests = data / "models/llama-3.1-8b", pd.read_csv(data / "measured/a100_routers_requests.csv")
    runs = pd.read_csv(data / "measured/a100_routers.csv").query("arm in ('naive', 'aibrix_naive')")
    for run in runs.itertuples():
        trace = requests[requests["run"] == run.run].sort_values("arrival_s")
        trace = trace[["arrival_s", "prompt_tokens", "output_tokens"]].assign(
            hash_ids=[[0, *range(100 * user + 1, 100 * user + 21)] for user in trace["user"]],
            hash_block_tokens=1000,
        )
        keys = flags(model, "a100_sxm", run.engine_version, 256, 32_000, replicas=run.replicas)
        yield Run(run.arm, run.rate_per_s, (run.ttft_p90_ms, run.tpot_p90_ms), True, keys, trace)
    for run in pd.read_csv(data / "measured/a100_pools.csv").dropna(subset="replicas").itertuples():
        keys = flags(model, "a100_sxm", "0.8", 256, 2048, replicas=int(run.replicas))
        trace = poisson(run.rate_per_s, run.duration_s, run.prompt_mean, run.output_mean, run.gamma_shape)
        yield Run(run.run, run.rate_per_s, (run.ttft_p50_ms, run.tpot_p50_ms), False, keys, trace)


def rtx_pro_fleet(data):
    for run in pd.read_csv(data / "measured/rtx_pro_pools.csv").dropna(subset="replicas").itertuples():
        limits = run.max_num_seqs, run.max_num_batched_tokens
        keys = flags(run.model, run.gpu, run.engine_version, *limits, replicas=2, routing=run.routing)
        trace = poisson(run.rate_per_s, run.duration_s, run.prompt_tokens, run.output_tokens)
        at_least_ms = run.ttft_p90_ms, run.itl_p50_ms
        yield Run(str(limits), run.rate_per_s, at_least_ms, False, keys | {"prefix_caching": False}, trace)


@cache
def catalog_of(model):
    return Catalog(*describe_model(model))


def is_recommended(run, objective, confidence_pct):
    objectives = {"ttft_s": {"p90": objective[0] / 1e3}, "tpot_s": {"p90": objective[1] / 1e3}}
    plan = Plan(**run.keys, trace="run.csv", objectives=objectives, confidence_pct=confidence_pct)
    (gpu,) = plan.gpus
    hardware = catalog_of(plan.model).hardware(plan, gpu, demand_of(plan, run.trace), None)
    assert not isinstance(hardware, str), hardware
    (fleet,) = hardware.candidates
    return Odds(fleet, confidence_pct).is_confident(fleet)


def cases(runs):
    """Each run that missed an objective, and a lone replica's busiest run that also met it at 60% more traffic."""
    for series in dict.fromkeys(run.series for run in runs):
        own = sorted((run for run in runs if run.series == series), key=lambda run: run.rate_per_s)
        for objective in OBJECTIVES_MS:
            missed = [run for run in own if np.greater(run.at_least_ms, objective).any()]
            for place, run in enumerate(missed):
                yield "missed" if place else "first to miss", run, objective
            lost_at = missed[0].rate_per_s if missed else np.inf
            met = [run for run in own if run.rate_per_s < lost_at and run.is_exact]
            spare = [run for run in met if SPARE * run.rate_per_s <= met[-1].rate_per_s]
            if spare and spare[-1].keys["replicas"] == 1:
                yield "60% to spare", spare[-1], objective


def main(data, confidence_pct=90):
    rows = []
    with TemporaryDirectory() as scratch:
        sources = {
            "H100 sweeps": sweeps(data),
            "RTX 5090": rtx_5090(data, Path(scratch)),
            "H100 fleet": h100_fleet(data),
            "A100 fleets": a100_fleets(data),
            "RTX PRO 6000 fleet": rtx_pro_fleet(data),
        }
        for source, runs in sources.items():
            for kind, run, objective in cases(list(runs)):
                recommended = is_recommended(run, objective, float(confidence_pct))
                rows.append((source, kind, recommended))
                if recommended != (kind == "60% to spare"):
                    print(f"Wrong: {kind}, {run.series} at {run.rate_per_s:.3g}/s, {objective}", flush=True)
    found = pd.DataFrame(rows, columns=["source", "kind", "recommended"])
    print(found.groupby(["kind", "source"])["recommended"].agg(recommended="sum", cases="size").to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
