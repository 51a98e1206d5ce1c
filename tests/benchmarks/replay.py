"""Replay against measured vLLM runs, and its speed. docs/benchmarks.md says where the files come from.

python tests/benchmarks/replay.py accuracy | speed DATA_FOLDER
"""

import resource
import sys
import time
from pathlib import Path

import pandas as pd
from inferlab.studies.replay.evidence import Evidence

from inferlab.architecture.config import read_config, shape_of
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.predictors import StepCostModel
from inferlab.predictors.step_cost import COST_MODEL
from inferlab.records.tables import as_frame
from inferlab.studies.predictor.settings import Selection
from inferlab.studies.replay.analyze import compare
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.settings import Deployment, Workload
from inferlab.studies.replay.tables import REQUESTS
from inferlab.studies.replay.workload import prepare_trace

RUNS = {
    "rtx4090-llama-3.1-8b": ("llama-3.1-8b", Deployment(max_num_seqs=256, kv_blocks=2588)),
    "rtxpro6000-qwen3-32b": ("qwen3-32b", Deployment(tensor_parallel=2, kv_blocks=28600)),
}


def fitted(timings, model, tp):
    shape = shape_of(read_config(model))
    tables = read_timings(timing_files(str(timings)), shape, Selection().model_dump())
    cost_model = as_frame(StepCostModel.fit(tables.attention, tables.dense, shape, tp).rows(), COST_MODEL)
    gates = pd.DataFrame([{"timings": "", "tp": tp, "passed": True, "reason": "not judged here"}])
    return Evidence("", cost_model, gates, shape, None), tables.attention


def accuracy(data):
    for name, (model, deployment) in RUNS.items():
        folder = data / "vllm-runs" / name
        evidence, attention = fitted(folder, data / "models" / model, deployment.tensor_parallel)
        trace = prepare_trace(str(folder / "requests.jsonl"), Workload())
        requests, _, run = replay_cell(trace, deployment, evidence, attention)
        print(
            f"{name}: {requests['preemptions'].sum()} preemptions, {run['beyond_range_pct']:.1f}% beyond the range"
        )
        table = pd.DataFrame(compare(name, as_frame(requests, REQUESTS), trace))
        print(
            table.query("statistic in ('mean', 'p99')")
            .drop(columns=["cell", "too_few"])
            .round(2)
            .to_string(),
            end="\n\n",
        )


def speed(data):
    evidence, _ = fitted(data / "vidur-format/a800-llama-2-7b", data / "models/llama-2-7b", 1)
    start = time.perf_counter()
    hour = prepare_trace(str(data / "traces/azure_conv.csv"), Workload(cap_tokens=4096))
    print(f"reading: {time.perf_counter() - start:.2f} s")
    span = hour["arrival_s"].max()
    ten = pd.concat(
        [hour.assign(arrival_s=hour["arrival_s"] + turn * span) for turn in range(10)], ignore_index=True
    )
    for trace in (hour, ten, hour):
        start = time.perf_counter()
        requests, _, run = replay_cell(trace, Deployment(kv_blocks=7000), evidence, None)
        print(
            f"{len(trace)} requests, {run['steps']} steps: {time.perf_counter() - start:.2f} s, "
            f"mean end to end {requests['e2e_s'].mean():.2f} s, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB at most"
        )


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
