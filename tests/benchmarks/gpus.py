"""Estimates from a GPU's peaks against timed kernels and measured servers. docs/gpus.md gives the sources.

python tests/benchmarks/gpus.py fit | steps | servers DATA_FOLDER

`fit` and `steps` read the catalog alone. Fit nothing to what `servers` prints.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS, TIMED_GPUS
from inferlab.architecture.model_files import installed_catalog
from inferlab.architecture.parallelism import Parallelism
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.search.confidence import INTERVAL_END, with_error
from inferlab.search.evaluate import evaluate
from inferlab.step import Chunk, Step
from inferlab.studies.replay.analyze import latencies_of
from inferlab.timings.catalog.ceilings import USUAL_TFLOP_PER_J
from inferlab.timings.catalog.files import kernel_table
from inferlab.timings.catalog.timings import CatalogTimings
from scenarios import scenario_of

LARGE_PRODUCTS = "1024 <= m <= 8192 and 4096 <= n <= 32768 and 4096 <= k <= 16384"
STEPS = {
    "decode": [Step(decodes=[2000] * count) for count in (1, 16, 128)],
    "prefill": [Step([Chunk(tokens, 0)]) for tokens in (512, 8192)],
}
MODELS = ("Qwen/Qwen3-8B", "Qwen/Qwen3-32B", "Qwen/Qwen3-30B-A3B", "openai/gpt-oss-20b")
FP8_MODELS = ("Qwen/Qwen3-32B-FP8", "Qwen/Qwen3-30B-A3B-FP8", "nvidia/Llama-3.1-70B-Instruct-FP8")
# It differs from the 8B in these.
QWEN_4B = {"hidden_size": 2560, "intermediate_size": 9728, "tie_word_embeddings": True}
# Its runs at these rates repeated earlier prompts, and so hit the prefix cache.
CACHED_RATES = (2, 4)


def fit(_):
    """The share of its peak that each timed GPU reaches in large products, by that peak for each watt."""
    rows = []
    for gpu in TIMED_GPUS.values():
        for dtype, precision in (("bfloat16", "bf16"), ("fp8", "fp8"), ("nvfp4", "nvfp4")):
            timed = kernel_table(gpu, "gemm").query(f"gemm_dtype == '{dtype}' and {LARGE_PRODUCTS}")
            if len(timed) and (peak := gpu.peak_tflop_per_s(precision)):
                share = timed.eval("2.0 * m * n * k / latency").median() / 1e9 / peak
                rows.append((gpu.name, precision, peak / gpu.power_w, share))
    shares = pd.DataFrame(rows, columns=["gpu", "precision", "tflop_per_j", "share"])
    x, y = np.log(shares["tflop_per_j"] / USUAL_TFLOP_PER_J), np.log(shares["share"])
    slope, intercept = np.polyfit(x, y, 1)
    others = [shares["gpu"] != gpu for gpu in shares["gpu"]]
    left_out = [np.polyval(np.polyfit(x[kept], y[kept], 1), x[row]) for row, kept in enumerate(others)]
    print(shares.assign(from_the_others=np.exp(left_out)).round(2).to_string(index=False))
    print(f"share {np.exp(intercept):.2f}, exponent {-slope:.2f}, most {shares['share'].max():.2f}")


def steps(_):
    """Each timed GPU as if only its peaks were known."""
    rows = []
    for model in (*MODELS, *FP8_MODELS):
        for gpu in TIMED_GPUS.values():
            if model in FP8_MODELS and not gpu.fp8_tflop_per_s:
                continue
            timed, from_peaks = (
                CatalogTimings("", *describe_model(model), each).pricer(Parallelism())
                for each in (gpu, gpu._replace(has_timings=False))
            )
            for kind, step in ((kind, step) for kind, listed in STEPS.items() for step in listed):
                truth_ms, price = timed.price(step).ms, from_peaks.price(step)
                rows.append(
                    (
                        model in FP8_MODELS,
                        kind,
                        price.ms / truth_ms,
                        price.low_ms <= truth_ms <= price.high_ms,
                    )
                )
    found = pd.DataFrame(rows, columns=["is_fp8", "kind", "ratio", "is_covered"])
    for name, own in [*found.groupby(["is_fp8", "kind"]), ("all", found)]:
        half, most = np.exp(np.quantile(np.abs(np.log(own["ratio"])), [0.5, 0.9]))
        print(
            f"{name}: median ratio {own['ratio'].median():.2f}; half within {half:.2f}×, nine in ten within "
            f"{most:.2f}×; the interval holds {100 * own['is_covered'].mean():.0f}%"
        )


def _with_interval(scenario, measure):
    """The estimate, and the ends of its 90% interval as a plan draws them."""
    return [measure(evaluate(with_error(scenario, end))) for end in (0, -INTERVAL_END, INTERVAL_END)]


def _compared(name, measured, estimates):
    value, *ends = estimates
    return {"what": name, "measured": measured, "estimate": value, "low": min(ends), "high": max(ends)}


def _rtx_5090(data, scratch):
    config = json.loads((installed_catalog().folder / "model_configs/Qwen--Qwen3-8B_config.json").read_text())
    (scratch / "config.json").write_text(json.dumps(config | QWEN_4B))
    models = {"Qwen/Qwen3-4B": scratch, "Qwen/Qwen3-8B": "Qwen/Qwen3-8B"}
    for run in pd.read_csv(data / "measured/rtx5090.csv").itertuples():
        if run.rate_per_s in CACHED_RATES:
            continue
        timings = CatalogTimings(run.run, *describe_model(models[run.model]), GPUS["rtx_5090"])
        count = run.duration_s * run.rate_per_s
        # The client stretches its Poisson arrivals to last exactly as long as asked.
        arrivals = np.random.default_rng(run.seed).exponential(size=count).cumsum()
        lengths = {"prompt_tokens": run.prompt_tokens, "output_tokens": run.output_tokens}
        rows = pd.DataFrame({"arrival_s": arrivals * run.duration_s / arrivals[-1], **lengths})
        limits = {"max_num_seqs": 256, "max_num_batched_tokens": 2048}  # vLLM's own on a card of that size
        scenario = scenario_of(
            timings, prepare_trace(rows, Traffic()), engine_version=run.engine_version, **limits
        )
        for metric in ("ttft", "tpot"):
            medians = _with_interval(
                scenario, lambda own, name=metric: 1e3 * own.requests[f"{name}_s"].median()
            )
            yield _compared(f"{run.run} median {metric} ms", getattr(run, f"{metric}_p50_ms"), medians)
        if run.output_tokens_per_s < 0.9 * run.rate_per_s * run.output_tokens:  # it was saturated
            rates = _with_interval(scenario, lambda own: own.requests["output_tokens"].sum() / own.end_s())
            yield _compared(f"{run.run} tokens/s", run.output_tokens_per_s, rates)


def _rtx_4090(data):
    timings = CatalogTimings("4090", *describe_model(data / "models/llama-3.1-8b"), GPUS["rtx_4090"])
    trace = prepare_trace(str(data / "vllm-runs/rtx4090-llama-3.1-8b/requests.jsonl"), Traffic())
    scenario = scenario_of(
        timings, trace, engine_version="0.19", max_num_seqs=256, max_num_batched_tokens=2048
    )
    for metric in ("ttft_s", "tpot_s", "e2e_s"):
        means = _with_interval(scenario, lambda own, name=metric: 1e3 * own.requests[name].mean())
        yield _compared(
            f"4090 mean {metric[:-2]} ms", 1e3 * latencies_of(trace, "measured_")[metric].mean(), means
        )


def servers(data):
    with TemporaryDirectory() as scratch:
        found = pd.DataFrame([*_rtx_5090(data, Path(scratch)), *_rtx_4090(data)])
    found["error_pct"] = 100 * (found["estimate"] / found["measured"] - 1)
    print(found.round(1).to_string(index=False))
    print(
        f"{found['measured'].between(found['low'], found['high']).sum()} of {len(found)} are within the interval"
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
