import json
import subprocess
import sys

import pandas as pd
import pytest

from emulated_gpu import emulated_gpu
from inferlab.architecture.config import shape_of
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine import graphs
from inferlab.gpu_check import judging, run, subjects, trials
from inferlab.gpu_check.profiling import Profile

ABSENT = [
    "pydantic",
    "snakemake",
    "psutil",
    "pynvml",
    "aiohttp",
    "matplotlib",
    "pytest",
    "aiconfigurator_core",
]
BARE = f"""import runpy, sys
sys.modules.update(dict.fromkeys({ABSENT}))
runpy.run_module("inferlab.gpu_check", run_name="__main__")"""


class Card:
    is_cuda, dtype = True, pd.Series(dtype="float16").dtype

    def __init__(self, gib=80):
        self.free_bytes = lambda: gib * 2**30


@pytest.mark.slow
def test_it_measures_with_only_torch_transformers_and_the_data_libraries(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", BARE, "--device", "cpu"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (file,) = tmp_path.iterdir()
    report = json.loads(file.read_text())
    verdicts = {each["check"]: each for each in report["verdicts"]}
    assert [line.split()[0] for line in done.stdout.splitlines()[1:-1]] == [
        each["status"] for each in verdicts.values()
    ]
    for model, tables in report["profiles"].items():
        assert (
            verdicts[f"Profile, {model}"]["status"] == "PASS"
            and verdicts[f"Whole steps, {model}"]["status"] == "NOTE"
        )
        assert all(row["median_ms"] > 0 for row in tables["steps"])
    assert len(report["profiles"]) == 2 and "needs pydantic" in verdicts["Gate, a tiny Llama"]["finding"]


def test_a_check_that_breaks_is_a_failed_line_and_the_others_still_run(monkeypatch, tmp_path, capsys):
    def breaks(*_):
        raise RuntimeError("CUDA error:\nan illegal memory access")

    for module, name in ((trials, "cuda_tests"), (trials, "energy_meter"), (run, "profile")):
        monkeypatch.setattr(module, name, breaks)
    assert not run.gpu_check("cpu", "auto", tmp_path / "check.json")
    verdicts = json.loads((tmp_path / "check.json").read_text())["verdicts"]
    assert "FAIL  Profile, a tiny Llama: RuntimeError: CUDA error: an illegal" in capsys.readouterr().out
    assert len(verdicts) == 14 and all(
        "Traceback" in each["details"] for each in verdicts if each["status"] == "FAIL"
    )


@pytest.mark.slow
def test_graphs_that_replay_stale_inputs_fail(monkeypatch, cpu):
    dense, _ = subjects.subjects(cpu)
    monkeypatch.setattr(trials, "_decode_ms", lambda runner: 1)
    with emulated_gpu(monkeypatch) as (device, _):
        assert trials.graphs_against_eager(dense, device).status == "PASS"
        pack = graphs.pack
        monkeypatch.setattr(
            graphs, "pack", lambda store, spans, tokens, sizes: pack(store, spans, [0] * len(tokens), sizes)
        )
        assert trials.graphs_against_eager(dense, device).status == "FAIL"


def test_the_model_is_llama_8b_or_as_much_of_it_as_fits():
    assert count_parameters(subjects.subjects(Card())[0].config) == 8_030_261_248  # as Meta publishes it
    assert subjects.subjects(Card(gib=16))[0].name == "Llama 3.1 8B cut to 16 layers"


@pytest.mark.parametrize(("step_ms", "status"), [(7.0, "PASS"), (7.3, "FAIL")])
def test_a_decode_is_held_against_the_time_to_read_its_weights(step_ms, status):
    # 15.01 GB without the embedding, and 0.03 GB of keys and values, take 5.01 ms at 3,000 GB/s.
    steps = pd.DataFrame([{"kind": "decode", "batch_size": 1, "kv_cache_size": 200, "median_ms": step_ms}])
    ceilings = pd.DataFrame([{"bandwidth_gb_per_s": 3000}])
    profile = Profile(shape_of(subjects.subjects(Card())[0].config), None, None, None, steps, ceilings, None)
    assert judging.bandwidth_floor(profile, Card()).status == status
