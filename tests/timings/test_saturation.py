"""The rate at which one H100 loses a latency objective, against what llm-inferno measured with vLLM 0.11.

The overheads were fitted to those sweeps, so this guards the published figures and says nothing about other servers.
`python tests/benchmarks/sweeps.py DATA` scores them all.
"""

import pandas as pd
import pytest

from benchmarks import sweeps
from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.timings.catalog.timings import CatalogTimings

MOST_ERROR = 0.1  # from docs/benchmarks.md


@pytest.mark.parametrize(
    ("prompt", "output", "objective_ms", "measured_per_s"),
    [
        (64, 64, (1000, 15), 155),
        (256, 64, (200, 50), 101),
        (256, 1024, (1000, 20), 9.8),
        (1024, 256, (1000, 30), 18.8),
        (4096, 64, (500, 100), 8.1),
    ],
)
def test_an_objective_is_lost_near_the_measured_rate(catalog, prompt, output, objective_ms, measured_per_s):
    timings = CatalogTimings("h100", *describe_model("meta-llama/Meta-Llama-3.1-8B"), GPUS["h100_sxm"])
    run = {"run": "sweep", "loop": "open", "engine_version": "0.11", "duration_s": 360, "first_burst": True}
    for name, tokens in (("prompt", prompt), ("output", output)):
        run |= {f"{name}_min": tokens // 2, f"{name}_max": 3 * tokens // 2}
    runs = pd.DataFrame(
        run | {"rate_per_s": measured_per_s * (1 + each)} for each in (-MOST_ERROR, MOST_ERROR)
    )
    below, above = sweeps.strains(sweeps.replay_runs(runs, timings), objective_ms)
    assert below < 1 < above
