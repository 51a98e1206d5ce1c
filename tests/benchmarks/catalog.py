"""The catalog's estimates against measured vLLM servers. docs/benchmarks.md says where the files come from.

python tests/benchmarks/catalog.py development | test DATA_FOLDER

Run `test` only when the constants in serving/overheads.py are frozen.
"""

import sys
from functools import cache, partial
from pathlib import Path

import pandas as pd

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
UNSTATED_VERSION = "0.24"  # those rows scheduled asynchronously
described = cache(describe_model)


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
    shape, sizing = described(CONFIGS.get(model, model))
    if model in (LLAMA, MINIMAX):
        sizing = Precisions(weights={"fp4": "nvfp4"}.get(row["precision"], "fp8"), kv_cache="fp8").applied_to(
            sizing
        )
    version = str(row["backend_version"])
    deployment = Deployment(
        engine_version=version if version.startswith("0.") else UNSTATED_VERSION,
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


def predictions(rows, overheads=VLLM_OVERHEADS):
    return pd.DataFrame([predict(row, overheads) for row in rows.to_dict("records")], rows.index)


def error_pct(rows, metric):
    return 100 * (1e3 * rows[f"{metric}_s"] / rows[f"silicon_{metric}_ms"] - 1)


def is_in_interval(rows, metric):
    return (rows[f"silicon_{metric}_ms"] / 1e3).between(rows[f"{metric}_low_s"], rows[f"{metric}_high_s"])


def score(rows):
    rows = rows.join(predictions(rows))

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
    score({"development": partial(development_set, folder), "test": held_out_set}[command]())
