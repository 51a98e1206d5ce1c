"""The catalog's estimates against measured vLLM servers. docs/benchmarks.md says where the files come from.

python tests/benchmarks/catalog.py fit | development | test DATA_FOLDER

`fit` reads the development set alone. Run `test` only when the constants in serving/overheads.py are frozen.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.architecture.memory import Precisions
from inferlab.architecture.model_files import installed_catalog
from inferlab.errors import InputError
from inferlab.planning.closed_loop import Users, replay_users
from inferlab.scenario.deployment import Deployment
from inferlab.serving.overheads import VLLM_OVERHEADS
from inferlab.timings.catalog.timings import CatalogTimings

QWEN, LLAMA, MINIMAX = "Qwen/Qwen3-32B", "meta-llama/Llama-3.1-70B", "MiniMaxAI/MiniMax-M2.5"
CONFIGS = {LLAMA: "meta-llama/Meta-Llama-3.1-70B"}
METRICS = ["ttft", "tpot"]
# The constants that are fitted, and how far each is moved to find its effect.
NUDGES = {
    "layer_us": 2,
    "sequence_us": 4,
    "eager_layer_us": 40,
    "large_step_pct": 3,
    "request_ms": 3,
    "prompt_token_us": 1.5,
}
MOST_NUDGES = 2


def development_set(data):
    return pd.read_csv(data / "serving-runs/hopper_vllm.csv")


def held_out_set():
    rows = pd.read_csv(installed_catalog().folder / "systems/silicon_sample.csv")
    rows = rows[(rows["backend"] == "vllm") & (rows["mode"] == "agg") & (rows["attention_dp_size"] == 1)]
    on_blackwell = (rows["model_path"] == LLAMA) & rows["system"].str.startswith("b")
    rows = rows[(rows["model_path"] == MINIMAX) | on_blackwell]
    keys = (
        "model_path system precision isl osl batch_size tp_size moe_ep_size silicon_ttft_ms silicon_tpot_ms"
    )
    return rows.drop_duplicates(keys.split()).reset_index(drop=True)


def predict(row, overheads=VLLM_OVERHEADS):
    """A closed loop of ten requests for each user, with lengths from 0.8 to 1 of those stated."""
    model, users = row["model_path"], int(row["batch_size"])
    shape, sizing = describe_model(CONFIGS.get(model, model))
    if model in (LLAMA, MINIMAX):
        sizing = Precisions(weights={"fp4": "nvfp4"}.get(row["precision"], "fp8"), kv_cache="fp8").applied_to(
            sizing
        )
    deployment = Deployment(
        tensor_parallel=int(row["tp_size"]),
        expert_parallel=int(row["moe_ep_size"]) if shape.experts else 1,
        max_num_seqs=users,
        max_num_batched_tokens=8192,
    )
    prompt, output = ((int(0.8 * row[name]), int(row[name])) for name in ("isl", "osl"))
    timings = CatalogTimings(model, shape, sizing, GPUS[row["system"]], overheads)
    try:
        return vars(
            replay_users(
                timings, deployment, Users(concurrency=users, prompt_tokens=prompt, output_tokens=output)
            )
        )
    except InputError as error:
        return {"refusal": str(error)}


def pool_for(rows):
    for model in set(rows["model_path"]):
        describe_model(CONFIGS.get(model, model))
    return ProcessPoolExecutor(mp_context=get_context("fork"))


def predictions(pool, rows, overheads=VLLM_OVERHEADS):
    found = pool.map(partial(predict, overheads=overheads), rows.to_dict("records"), chunksize=4)
    return pd.DataFrame(list(found), rows.index)


def log_errors(pool, rows, overheads):
    found = predictions(pool, rows, overheads)
    return np.log([1e3 * found[f"{name}_s"] / rows[f"silicon_{name}_ms"] for name in METRICS])


def overheads_of(values):
    return VLLM_OVERHEADS._replace(**dict(zip(NUDGES, values.tolist(), strict=True)))


def fit(data, rounds=3):
    """Gauss-Newton through the real simulator, with a loss that gives wild rows little say.

    How the Qwen rows were loaded is not stated, and the rows of 512 users ran under a sequence cap that is not
    stated either. Long answers take most of the time and tell nothing more.
    """
    rows = development_set(data).query("model_path != @QWEN and osl <= 1024 and batch_size < 512")
    values = np.array([getattr(VLLM_OVERHEADS, name) for name in NUDGES], dtype=float)
    nudges = np.array(list(NUDGES.values()))

    def best_move(chosen):
        def residuals(move):
            # TPOT varies a third as much as TTFT between like runs.
            return ((errors + slopes @ move) * [[1], [3]])[:, chosen].ravel()

        bounds = np.maximum(-values / nudges, -MOST_NUDGES) - 1e-9, MOST_NUDGES
        return least_squares(residuals, 0 * values, bounds=bounds, loss="cauchy", f_scale=0.15).x

    with pool_for(rows) as pool:
        for _ in range(int(rounds)):
            errors = log_errors(pool, rows, overheads_of(values))
            moved = [log_errors(pool, rows, overheads_of(values + nudge)) for nudge in np.diag(nudges)]
            slopes, answered = np.stack(moved, axis=-1) - errors[..., None], np.isfinite(errors).all(axis=0)
            left_out = np.full(errors.shape, np.nan)
            for model in set(rows["model_path"]):
                own = (rows["model_path"] == model).to_numpy()
                left_out[:, own] = (errors + slopes @ best_move(answered & ~own))[:, own]
            print(
                "loss",
                np.log1p((errors * [[1], [3]] / 0.15) ** 2)[:, answered].mean().round(4),
                end=", then ",
            )
            values = np.maximum(values + best_move(answered) * nudges, 0)
            print(overheads_of(values.round(1)), flush=True)
    for share in (0.5, 0.9):
        ratios = np.exp(np.nanquantile(np.abs(left_out), share, axis=1)).round(2)
        print(
            f"With each model left out of the fit, {share:.0%} of TTFT and TPOT lie within factors of {ratios}"
        )


def error_pct(rows, metric):
    return 100 * (1e3 * rows[f"{metric}_s"] / rows[f"silicon_{metric}_ms"] - 1)


def is_in_interval(rows, metric):
    return (rows[f"silicon_{metric}_ms"] / 1e3).between(rows[f"{metric}_low_s"], rows[f"{metric}_high_s"])


def score(rows):
    with pool_for(rows) as pool:
        rows = rows.join(predictions(pool, rows))

    def summary(rows):
        found = {"rows": len(rows), "answered": rows["ttft_s"].count()}
        for name in METRICS:
            measured = rows[f"silicon_{name}_ms"] / 1e3
            signed = error_pct(rows, name)
            found |= {f"{name} {how}": signed.abs().agg(how) for how in ("median", "mean", "max")}
            found[f"{name} bias"] = signed.median()
            found[f"{name} held"] = 100 * is_in_interval(rows, name).mean()
            if f"aic_{name}_ms" in rows:
                theirs = (100 * (rows[f"aic_{name}_ms"] / 1e3 / measured - 1)).abs()
                found |= {f"AIC {name} {how}": theirs.agg(how) for how in ("median", "mean", "max")}
        return found

    groups = {" on ".join(key): group for key, group in rows.groupby(["model_path", "system"])}
    groups |= {"all but Qwen": rows[rows["model_path"] != QWEN], "all": rows}
    print(pd.DataFrame({name: summary(group) for name, group in groups.items()}).T.round(1).to_string())
    if "refusal" in rows:
        print(rows["refusal"].value_counts().to_string())
    return rows


if __name__ == "__main__":
    command, folder = sys.argv[1], Path(sys.argv[2])
    if command == "fit":
        fit(folder, *sys.argv[3:])
    else:
        score(development_set(folder) if command == "development" else held_out_set())
