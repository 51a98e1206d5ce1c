"""Replay and the gate on public data. docs/benchmarks.md says where the files come from.

python tests/benchmarks/replay.py accuracy | gate DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from inferlab.architecture.config import read_config, shape_of
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.records.tables import as_frame
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.replay.analyze import compare
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.tables import REQUESTS
from scenarios import scenario_of

TOKEN_BUDGET = 2048  # of both runs
RUNS = {
    "rtx4090-llama-3.1-8b": ("llama-3.1-8b", {"max_num_seqs": 256, "kv_blocks": 2588}),
    "rtxpro6000-qwen3-32b": ("qwen3-32b", {"max_num_seqs": 128, "tensor_parallel": 2, "kv_blocks": 28600}),
}


def load(data, timings, model):
    shape = shape_of(read_config(data / "models" / model))
    return *read_timings(timing_files(str(data / timings)), shape), shape


def accuracy(data):
    for name, (model, deployment) in RUNS.items():
        attention, dense, shape = load(data, f"vllm-runs/{name}", model)
        trace = prepare_trace(str(data / "vllm-runs" / name / "requests.jsonl"), Traffic())
        timings = gated(attention, dense, shape)
        scenario = scenario_of(timings, trace, max_num_batched_tokens=TOKEN_BUDGET, **deployment)
        requests, _, run = replay_cell(scenario, attention)
        print(
            f"{name}: {requests['preemptions'].sum()} preemptions, {run['beyond_range_pct']:.1f}% beyond the range"
        )
        table = pd.DataFrame(compare(name, as_frame(requests, REQUESTS), trace))
        print(table.drop(columns=["cell", "too_few"]).round(2).to_string(), end="\n\n")


def gate(data):
    """Each part in turn, multiplied by random factors of 1 to 30, and with its times shuffled."""
    rng = np.random.default_rng(0)
    ways = {"multiplied": lambda ms: ms * rng.uniform(1, 30, len(ms)), "shuffled": rng.permutation}
    for name, (model, _) in RUNS.items():
        attention, dense, shape = load(data, f"vllm-runs/{name}", model)
        print(name, "clean:", gated(attention, dense, shape).gate["reason"][0])
        parts = [("kind", kind) for kind in attention["kind"].unique()]
        parts += [("operator", operator) for operator in dense["operator"].unique()]
        for (column, part), (way, scramble) in ((each, way) for each in parts for way in ways.items()):
            spoiled = {"kind": attention.copy(), "operator": dense.copy()}
            table = spoiled[column]
            rows = table[column] == part
            table.loc[rows, "median_ms"] = scramble(table.loc[rows, "median_ms"].to_numpy())
            (verdict,) = gated(*spoiled.values(), shape).gate.itertuples()
            print(
                f"  {part} {way}: {'PASSES' if verdict.passed else f'fails in {verdict.failed_parts}'}",
                flush=True,
            )


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
