"""Seeded random scenarios on every kind of timings. As a script, it stores their requests: FILE.npz"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from inferlab import compiled
from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.search.evaluate import evaluate
from inferlab.serving import scheduler
from inferlab.serving.routing import ROUTERS
from inferlab.studies.predictor.in_one_process import gated
from inferlab.timings.catalog.timings import CatalogTimings
from made_up_timings import SHAPE, write_llmservingsim
from scenarios import LINEAR, scenario_of

SCENARIOS = 120


def random_trace(rng, count):
    prompts = rng.integers(1, 1500, count)
    hashes = [
        rng.integers(2, size=prompt // 64).tolist() if rng.random() < 0.7 else None for prompt in prompts
    ]
    arrival_s = np.cumsum(rng.exponential(rng.choice([0.005, 0.05, 0.5]), count))
    columns = {
        "prompt_tokens": prompts,
        "output_tokens": rng.integers(0, 300, count),
        "prefix_hashes": hashes,
    }
    return pd.DataFrame({"arrival_s": arrival_s - arrival_s[0], **columns, "prefix_span_tokens": 64})


def every_timings():
    with tempfile.TemporaryDirectory() as folder:
        operators = gated(*read_timings(timing_files(str(write_llmservingsim(Path(folder)))), SHAPE), SHAPE)
    listed = [
        ("Qwen/Qwen3-8B", "l40s"),
        ("openai/gpt-oss-20b", "h100_sxm"),
        ("Qwen/Qwen3-30B-A3B", "h200_sxm"),
    ]
    return [
        LINEAR,
        operators,
        *(CatalogTimings(gpu, *describe_model(model), GPUS[gpu]) for model, gpu in listed),
    ]


def random_scenario(seed, timings):
    rng = np.random.default_rng(seed)

    def one_of(*values):
        return values[rng.integers(len(values))]

    ranks = one_of(1, 2) if timings.shape and timings.shape.experts else 1
    return scenario_of(
        timings,
        random_trace(rng, 60),
        replicas=one_of(1, 2, 5),
        routing=one_of(*ROUTERS),
        seed=seed,
        data_parallel=ranks,
        expert_parallel=ranks,
        max_num_seqs=one_of(2, 16, 256),
        max_num_batched_tokens=one_of(256, 2048),
        kv_blocks=one_of(100, 300, 10_000),
        async_scheduling=one_of(False, True),
        concurrency=one_of(None, None, 12),
        speculation=one_of(None, None, {"k": 3, "alpha": 0.7, "draft_cost": 0.1}),
    )


if __name__ == "__main__":
    kinds, columns = (
        every_timings(),
        {"is_compiled": [compiled.is_compiled(), scheduler.__file__.endswith(".so")]},
    )
    for seed in range(SCENARIOS):
        outcome = evaluate(random_scenario(seed, kinds[seed % len(kinds)])).outcome
        columns |= {f"{name} {seed}": values for name, values in outcome.every.items()}
    np.savez(sys.argv[1], **columns)
