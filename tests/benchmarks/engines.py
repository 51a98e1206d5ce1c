"""The catalog's estimates against measured SGLang and TensorRT-LLM servers, from the catalog's `silicon_sample.csv`.

python tests/benchmarks/engines.py development | fit | others | test

Run `test` only when the constants in serving/overheads.py are frozen.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks.catalog import CONFIGS, LLAMA, METRICS, described, error_pct, is_in_interval
from inferlab.architecture.gpus import GPUS
from inferlab.architecture.memory import Precisions
from inferlab.architecture.model_files import installed_catalog
from inferlab.errors import InputError
from inferlab.planning.closed_loop import Users, replay_users
from inferlab.scenario.deployment import Deployment
from inferlab.serving.engines import ENGINES
from inferlab.timings.catalog.timings import CatalogTimings

GPT_OSS, DEEPSEEK, QWEN = "openai/gpt-oss-120b", "deepseek-ai/DeepSeek-R1", "Qwen/Qwen3.5-397B-A17B"
MODELS = {"trtllm": [LLAMA, GPT_OSS], "sglang": [DEEPSEEK, QWEN]}
# With where each starts. SGLang's two models disagree on layer_us, and both have experts, so that stays vLLM's.
FITTED = {"sglang": {"expert_launch_us": 1000.0}, "trtllm": {"layer_us": 12.0, "expert_launch_us": 1000.0}}
WEIGHTS, TYPICAL_ERROR = {"ttft": 1, "tpot": 3}, 0.15


def single_pools():
    """Larger values of `tp_size` mix up tensor and expert parallelism."""
    rows = pd.read_csv(installed_catalog().folder / "systems/silicon_sample.csv")
    rows = rows[(rows["mode"] == "agg") & (rows["attention_dp_size"] == 1) & (rows["tp_size"] <= 8)]
    keys = "backend model_path system precision isl osl batch_size tp_size silicon_ttft_ms silicon_tpot_ms"
    return rows[~rows.round({"silicon_ttft_ms": 1, "silicon_tpot_ms": 2}).duplicated(keys.split())]


def rows_on(system):
    rows = single_pools()
    is_chosen = [model in MODELS.get(engine, ()) for engine, model in rows[["backend", "model_path"]].values]
    return rows[np.array(is_chosen) & (rows["system"] == system)]


def others():
    """Nothing is fitted to these: TensorRT-LLM's probably speculate, and GLM-5's attention is sparse."""
    rows = single_pools()
    rows = rows[rows["system"] == "h200_sxm"]
    return rows[
        ((rows["backend"] == "trtllm") & (rows["model_path"] == DEEPSEEK))
        | rows["model_path"].str.contains("GLM")
    ]


def predict(row, overheads=None):
    """As the vLLM rows are loaded, with 16,384 tokens a step."""
    model, engine, users = row["model_path"], ENGINES[row["backend"]], int(row["batch_size"])
    shape, sizing = described(CONFIGS.get(model, model).replace("zhipuai", "zai-org"))
    weights = {"fp4": "nvfp4", "fp8": "fp8_block" if shape.experts else "fp8"}.get(row["precision"])
    is_as_stored = model == GPT_OSS or sizing.is_stored_as(weights or "bf16")
    # SGLang's latent attention over an FP8 cache is up to six times slower on Hopper, and those runs are not.
    cache = "bf16" if (engine.name, row["system"]) == ("sglang", "h200_sxm") else "fp8"
    sizing = Precisions(weights=None if is_as_stored else weights, kv_cache=cache).applied_to(sizing)
    deployment = Deployment(
        engine=engine.name,
        tensor_parallel=int(row["tp_size"]),
        expert_parallel=int(row["moe_ep_size"]) if shape.experts else 1,
        max_num_seqs=users,
        max_num_batched_tokens=16384,
        prefix_caching=False,
    )
    gpu = GPUS[row["system"]]._replace(kernels=engine.kernels)
    timings = CatalogTimings(model, shape, sizing, gpu, overheads or engine.fitted_overheads)
    prompt, output = ((int(0.8 * row[name]), int(row[name])) for name in ("isl", "osl"))
    try:
        return vars(
            replay_users(
                timings, deployment, Users(concurrency=users, prompt_tokens=prompt, output_tokens=output)
            )
        )
    except InputError as error:
        return {"refusal": str(error)}


def predictions(rows, overheads=None):
    return rows.join(pd.DataFrame([predict(row, overheads) for row in rows.to_dict("records")], rows.index))


def score(rows):
    rows = predictions(rows)

    def summary(own):
        found = {"rows": len(own), "answered": own["ttft_s"].count()}
        for name in METRICS:
            signed = error_pct(own, name).fillna(np.inf)
            found |= {f"{name} median": signed.abs().median(), f"{name} bias": signed.median()}
            found[f"{name} most too fast"] = 1 / (1 + signed.min() / 100)
            found[f"{name} held"] = 100 * is_in_interval(own, name).mean()
        return found

    groups = {" ".join(key): own for key, own in rows.groupby(["backend", "model_path", "precision"])}
    groups |= dict(list(rows.groupby("backend")))
    print(pd.DataFrame({name: summary(own) for name, own in groups.items()}).T.round(1).to_string())
    if "refusal" in rows:
        print(rows["refusal"].value_counts().to_string())
    return rows


def log_errors(rows, overheads):
    found = predictions(rows, overheads)
    return pd.DataFrame({name: np.log1p(error_pct(found, name) / 100) for name in METRICS}).dropna()


def fitted(engine, rows):
    start, names = ENGINES[engine].fitted_overheads, list(FITTED[engine])

    def with_values(values):
        return start._replace(**dict(zip(names, values.tolist(), strict=True)))

    def residuals(values):
        return (log_errors(rows, with_values(values)) * pd.Series(WEIGHTS)).to_numpy().ravel()

    first = np.array(list(FITTED[engine].values()))
    options = {"bounds": (0, np.inf), "diff_step": 0.1, "x_scale": first, "max_nfev": 30}
    return with_values(least_squares(residuals, first, loss="cauchy", f_scale=TYPICAL_ERROR, **options).x)


def fit():
    """Long answers take most of the time and tell nothing more."""
    rows = rows_on("h200_sxm")
    # These waited 20 steps to gather a batch, which is a setting: their TTFT is higher by that than at TP 8.
    has_waited = (rows["model_path"] == LLAMA) & (rows["isl"] == rows["osl"]) & (rows["tp_size"] < 8)
    for engine, own in rows[(rows["osl"] <= 1024) & ~has_waited].groupby("backend"):
        overheads = fitted(engine, own)
        print(engine, {name: round(getattr(overheads, name), 1) for name in FITTED[engine]}, flush=True)
        for model, left_out in own.groupby("model_path"):
            errors = log_errors(left_out, fitted(engine, own.drop(left_out.index)))
            factors = np.exp(errors.abs().quantile(0.9)).round(2).to_dict()
            print(f"  with {model} left out, nine of its means in ten lie within {factors}", flush=True)


if __name__ == "__main__":
    scored = {
        "development": lambda: rows_on("h200_sxm"),
        "others": others,
        "test": lambda: rows_on("b200_sxm"),
    }
    fit() if sys.argv[1] == "fit" else score(scored[sys.argv[1]]())
