"""`inferlab.replay`, as its docs show it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import inferlab
from inferlab.errors import InputError
from inferlab.planning import estimate
from made_up_logs import catalog_log
from made_up_timings import write_llmservingsim

H100 = {"model": "Qwen/Qwen3-8B", "gpu": "h100_sxm"}
pytestmark = pytest.mark.usefixtures("catalog")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    lengths = {"prompt_tokens": rng.integers(100, 2000, 200), "output_tokens": rng.integers(1, 50, 200)}
    return pd.DataFrame({"arrival_s": rng.permutation(200) / 10} | lengths, index=list("ab") * 100)


def test_requests_come_back_in_the_order_of_a_frame_or_a_file(frame, tmp_path):
    frame.to_csv(tmp_path / "trace.csv", index=False)
    before = frame.copy()
    ours, of_file, of_sorted = (
        inferlab.replay(**H100, trace=trace, replicas=3).requests
        for trace in (frame, tmp_path / "trace.csv", frame.sort_values("arrival_s"))
    )
    assert frame.equals(before) and ours[list(frame)].equals(frame.reset_index(drop=True))
    pd.testing.assert_frame_equal(ours, of_file)
    pd.testing.assert_frame_equal(ours.sort_values("arrival_s", ignore_index=True), of_sorted)
    assert set(ours["replica"]) == {0, 1, 2} and ours["tpot_s"].isna().equals(ours["output_tokens"] == 1)


def test_the_cache_and_the_gpu_hours_are_those_of_the_deployment(frame):
    """Qwen3 8B has 15.3 GiB of weights, and keeps 144 KiB for a token."""
    run = inferlab.replay(**H100, trace=frame, replicas=3, tensor_parallel=2, reserved_gib=1)
    assert run.kv_tokens == pytest.approx((2 * (79.19 * 0.92 - 1) - 15.3) * 2**20 / 144, rel=0.005)
    assert run.gpu_hours == pytest.approx(
        6 * (run.requests["arrival_s"] + run.requests["e2e_s"]).max() / 3600
    )


def test_a_frame_may_have_hashes_of_any_block_size():
    columns = {"hash_ids": [[1, 2, 3], [1, 2, 9], None], "hash_block_tokens": 64}
    frame = pd.DataFrame({"arrival_s": [0, 1, 2], "prompt_tokens": 200, "output_tokens": 5} | columns)
    assert inferlab.replay(**H100, trace=frame).requests["prefix_hit_tokens"].tolist() == [0, 128, 0]


def test_a_request_beyond_the_models_context_is_rejected_and_said_to_be():
    run = inferlab.replay(
        **H100,
        trace=pd.DataFrame({"arrival_s": [0, 1], "prompt_tokens": [40_950, 40_960], "output_tokens": 10}),
    )
    assert run.requests["e2e_s"].notna().tolist() == [True, False] and not run.sustained
    assert any("1 requests were rejected" in note and "model's context" in note for note in run.notes)


def test_estimate_has_the_same_defaults():
    trace = pd.DataFrame({"arrival_s": [0] * 3000, "prompt_tokens": 900, "output_tokens": 30})
    means = inferlab.replay(**H100, trace=trace, concurrency=300).requests[["ttft_s", "tpot_s"]].mean()
    found = estimate(**H100, prompt_tokens=900, output_tokens=30, concurrency=300)
    assert [found.ttft_s, found.tpot_s] == means.tolist()


@pytest.mark.slow
def test_timings_may_be_files_or_a_log(frame, tmp_path):
    from transformers import LlamaConfig

    sizes = {
        "hidden_size": 1024,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "intermediate_size": 6144,
    }
    LlamaConfig(num_hidden_layers=10, vocab_size=8192, max_position_embeddings=4096, **sizes).save_pretrained(
        tmp_path
    )
    files = {"model": tmp_path, "path": write_llmservingsim(tmp_path / "gpu"), "trace": frame}
    with pytest.raises(InputError, match="give device_memory_gib or kv_blocks"):
        inferlab.replay(**files)
    assert inferlab.replay(**files, device_memory_gib=24).sustained
    (log := catalog_log(requests=400, rate_per_s=8)).to_csv(tmp_path / "log.csv", index=False)
    assert inferlab.replay(log=tmp_path / "log.csv").requests["e2e_s"].mean() == pytest.approx(
        log["e2e_s"].mean(), rel=0.05
    )


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"replica": 2}, "replica: unknown setting"),
        ({"replicas": 5000}, "replicas: .*1024"),
        ({"routing": "sticky"}, "routing"),
        ({"gpu": "l40s", "model": "Qwen/Qwen3-32B"}, "no room for the KV cache"),
        ({"measure": True}, "measures nothing"),
        ({"prompt_tokens": 9, "output_tokens": 9}, "a trace or typical lengths, not both"),
        (
            {"trace": pd.DataFrame({"arrival_s": [0], "prompt_tokens": [-1], "output_tokens": 1})},
            "row 0.*prompt_tokens",
        ),
    ],
)
def test_a_mistake_is_named(frame, keywords, said):
    with pytest.raises(InputError, match=said):
        inferlab.replay(**H100 | {"trace": frame} | keywords)


@pytest.mark.slow
def test_once_a_models_shape_is_cached_neither_call_imports_torch_or_snakemake():
    inferlab.replay(**H100)
    script = f"""
import sys, inferlab
traffic = dict(prompt_tokens=100, output_tokens=10, rate_per_s=1)
inferlab.replay(**{H100}, **traffic)
inferlab.plan(model={H100["model"]!r}, gpus={{"h100_sxm": {{}}}}, tensor_parallel=1, **traffic)
print({{"torch", "transformers", "snakemake"}} & set(sys.modules))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
