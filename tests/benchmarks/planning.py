"""How the catalog's pricer does where it has no entry, and against timings and runs from other people.

python tests/benchmarks/planning.py missing | chunks | windows | runs | gemma DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from inferlab import replay
from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS, TIMED_GPUS
from inferlab.architecture.link import Link
from inferlab.records.tables import as_frame
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.serving.work import work_of
from inferlab.step import Chunk, Step
from inferlab.studies.replay.analyze import compare
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.tables import REQUESTS
from inferlab.timings.catalog.attention import Heads
from inferlab.timings.catalog.experts import scaled_from, timed_layers
from inferlab.timings.catalog.files import kernel_table
from inferlab.timings.catalog.layers import AttentionLayers
from inferlab.timings.catalog.products import TOKENS
from inferlab.timings.catalog.timings import CatalogTimings
from scenarios import scenario_of

PRO = GPUS["rtx_pro_6000_server"]


def report(what, ratios):
    errors = np.abs(np.log(ratios := np.ravel(ratios)))
    half, most = np.exp(np.quantile(errors, [0.5, 0.9]))
    print(
        f"{what}: median ratio {np.median(ratios):.2f}; half within {half:.2f}×, nine in ten within {most:.2f}×"
    )


def missing(_):
    """Each of some timed expert layers from the nearest other."""
    ratios, sizes = [], np.isin(TOKENS, [1, 8, 64, 512, 4096])
    for gpu in TIMED_GPUS.values():
        layers = list(timed_layers(gpu))
        for layer in layers[::25]:
            nearest = min((each for each in layers if each != layer), key=layer.distance)
            ratios.append((scaled_from(gpu, nearest, layer) / scaled_from(gpu, layer, layer))[sizes])
    report("experts from the nearest shape", ratios)


def chunks(data):
    """The catalog has no cached prefixes and no mixed steps. LLMServingSim timed them on the same card."""
    rows = pd.read_csv(data / "vllm-runs/rtxpro6000-qwen3-32b/tp2/attention.csv")
    layer = AttentionLayers(PRO, Heads(32, 4, 256, 16, False), 1, None)
    rows["ms"] = [
        layer.ms(work_of(Step([Chunk(chunk, cached)] if chunk else [], [kv] * n)))
        for chunk, cached, n, kv, _ in rows.itertuples(index=False)
    ]
    kinds = {"whole prompts": "kv_prefill == 0 and n_decode == 0", "decodes": "prefill_chunk == 0"}
    kinds |= {
        "chunks after a prefix": "kv_prefill > 0 and n_decode == 0",
        "mixed": "prefill_chunk > 0 and n_decode > 0",
    }
    for kind, query in kinds.items():
        report(kind, rows.query(query).eval("1000 * ms / time_us"))


def windows(_):
    """A prefill under a sliding window is priced from full attention. The catalog has timed some such windows."""
    ratios, heads = [], ["num_heads", "num_key_value_heads", "head_dim", "kv_cache_dtype", "window_size"]
    for gpu in TIMED_GPUS.values():
        rows = kernel_table(gpu, "context_attention").query(
            "0 < window_size < isl <= 16384 and batch_size == 1"
        )
        for (queries, kv, size, dtype, window), own in list(rows.groupby(heads, observed=True))[::5]:
            layer = AttentionLayers(
                gpu, Heads(queries, kv, 2 * size, 8 if dtype == "fp8" else 16, False), 1, window
            )
            ratios += [layer.ms(work_of(Step([Chunk(row.isl, 0)]))) / row.latency for row in own.itertuples()]
    report("prefills under a window", ratios)


def gemma(data):
    """Poisson arrivals at two replicas of Gemma 4 26B, each on an RTX PRO 6000."""
    found = pd.read_csv(data / "measured/rtx_pro_pools.csv", dtype={"engine_version": str}).query(
        "replicas == 2"
    )
    keys = ["model", "gpu", "engine_version", "routing", "max_num_seqs", "max_num_batched_tokens"]
    for index, run in found.iterrows():
        arrival_s = np.random.default_rng(index).exponential(1 / run["rate_per_s"], run["requests"]).cumsum()
        trace = pd.DataFrame({"arrival_s": arrival_s, **run[["prompt_tokens", "output_tokens"]]})
        requests = replay(trace=trace, replicas=2, **run[keys]).requests
        for metric in ("ttft", "tpot"):
            ratio = 1e3 * requests[f"{metric}_s"].mean() / run[f"{metric}_mean_ms"]
            found.loc[index, f"{metric}_error_pct"] = 100 * (ratio - 1)
    print(found.groupby("rate_per_s")[["ttft_error_pct", "tpot_error_pct"]].median().round().to_string())


def runs(data):
    for name, model, gpu, deployment in (
        (
            "rtxpro6000-qwen3-32b",
            "qwen3-32b",
            PRO,
            {"max_num_seqs": 128, "tensor_parallel": 2, "link": Link()},
        ),
        ("rtxpro6000-qwen3-32b", "qwen3-32b", PRO, {"max_num_seqs": 128, "tensor_parallel": 2}),
    ):
        timings = CatalogTimings(name, *describe_model(data / "models" / model), gpu)
        trace = prepare_trace(str(data / "vllm-runs" / name / "requests.jsonl"), Traffic())
        scenario = scenario_of(
            timings, trace, engine_version="0.19", max_num_batched_tokens=2048, **deployment
        )
        rows = compare(name, as_frame(replay_cell(scenario).requests, REQUESTS), trace)
        errors = {
            row["metric"]: round(float(row["error_pct"]), 1) for row in rows if row["statistic"] == "mean"
        }
        link, blocks = scenario.deployment.link, scenario.cache.blocks
        print(f"{name}, link {link}, {blocks} blocks: errors of the means in % {errors}")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
