"""The timings of a Python call: which keywords describe them, and opening them with no workflow."""

import json
import subprocess
import sys
import timeit

import numpy as np
import pandas as pd
import pytest

import inferlab
from inferlab.architecture.parallelism import Parallelism
from inferlab.calls.timings import open_timings, split_source
from inferlab.errors import InputError
from inferlab.step import Step
from made_up_timings import decode_ms, step_ms, vidur_table, write_llmservingsim

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 10,
    "hidden_size": 1024,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 6144,
    "vocab_size": 8192,
    "max_position_embeddings": 4096,
}
DESCRIBED = {"gpu": "mine", "device_memory_gib": 8, "peak_bandwidth_gb_per_s": 900, "peak_tflop_per_s": 90}
TOKEN_BYTES = 10 * 2 * 2 * 128 * 2


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text(json.dumps(CONFIG))
    return tmp_path / "model"


def write_log(path, step_s=0.01):
    """Of a server that has one request at a time, the longest with 1,000 tokens."""
    prompts, outputs = np.random.default_rng(0).integers([100, 20], [800, 60], (60, 2)).T
    prompts[7], outputs[7] = 950, 50
    ttft_s = step_s + 1e-4 * prompts
    log = {"arrival_s": 3.1 * np.arange(60), "prompt_tokens": prompts, "output_tokens": outputs}
    pd.DataFrame(log | {"ttft_s": ttft_s, "e2e_s": ttft_s + step_s * (outputs - 1)}).to_csv(path, index=False)
    return path


def opened(**keywords):
    return open_timings(split_source(keywords)[0])


def test_keys_that_both_have_go_to_the_cell(model):
    cell = {"weights": "fp8", "device_memory_gib": 40, "tensor_parallel": 2, "max_num_seqs": 8, "replicas": 3}
    source, left = split_source({"model": model, "gpu": "h100_sxm", "path": None} | cell)
    assert left == cell and source.model_dump(exclude_none=True) == {"model": str(model), "gpu": "h100_sxm"}


def test_and_also_to_an_entry_that_needs_them():
    source, cell = split_source({"model": "m"} | DESCRIBED)
    assert source.device_memory_gib == 8 and cell == {"device_memory_gib": 8}
    asked = {"layout": {"time_unit": "ms"}, "max_num_seqs": 4, "weights": "fp8"}
    source, cell = split_source({"log": "l"} | asked)
    assert (source.layout.time_unit, source.max_num_seqs, source.weights, cell) == ("ms", None, None, asked)
    source, cell = split_source({"log": "l", "model": "m", "gpu": "l40s", "tensor_parallel": 4} | asked)
    assert (source.tensor_parallel, source.weights, cell) == (4, "fp8", asked)


def test_a_block_size_selects_rows_only_where_files_mix_several(tmp_path):
    vidur_table().to_csv(one := tmp_path / "one.csv", index=False)
    pd.concat([vidur_table(), vidur_table(block_size=32)]).to_csv(two := tmp_path / "two.csv", index=False)
    assert [split_source({"path": path, "block_size": 32})[0].block_size for path in (one, two)] == [None, 32]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": "m"}, "give a path, a server, a log, or else a gpu and a model"),
        ({"log": "l", "gate_error_pct": -1}, "gate_error_pct: Input should be greater than 0"),
        ({"log": "no.csv"}, "no.csv does not exist"),
        ({"path": "no"}, "no does not exist"),
        ({"path": __file__}, "needs `model`"),
        ({"server": "mine"}, "Use a study folder"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        opened(**keywords)


def test_the_catalog_is_remembered_until_the_models_config_changes(model, catalog):
    source, _ = split_source({"model": model, "gpu": "h200_sxm"})
    timings = open_timings(source)
    assert (timings.engine, timings.memory_gib, timings.speculates) == ("vllm", 139.8, False)
    assert opened(model=model, gpu="h200_sxm", weights="fp8") is timings
    assert min(timeit.repeat(lambda: open_timings(source), number=1, repeat=50)) < 1e-3
    (model / "config.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": 12}))
    assert open_timings(source).shape.layers == 12


def test_a_second_call_does_not_look_for_a_hub_model_again(catalog, monkeypatch):
    timings = opened(model="Qwen/Qwen3-8B", gpu="h100_sxm")
    monkeypatch.delattr("inferlab.architecture.hub.model_folder")
    assert opened(model="Qwen/Qwen3-8B", gpu="h100_sxm") is timings


def test_the_catalog_needs_no_slow_import_once_the_model_is_known(model, catalog):
    opened(model=model, gpu="h100_sxm")
    program = f"""
import sys
from inferlab.architecture.parallelism import Parallelism
from inferlab.calls.timings import open_timings, split_source
open_timings(split_source(dict(model={str(model)!r}, gpu="h100_sxm"))[0]).pricer(Parallelism())
sys.exit(" ".join(sys.modules.keys() & {{"torch", "transformers", "sklearn", "snakemake"}}) or None)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_files_are_fitted_and_validated(tmp_path, model, capsys):
    folder = write_llmservingsim(tmp_path / "gpu")
    timings = opened(path=folder, model=model, gpu="l40s")
    pricer = timings.pricer(Parallelism())
    assert pricer.verdict.passed and capsys.readouterr().err == ""
    assert pricer.price(Step(decodes=[512] * 4)).ms == pytest.approx(
        step_ms(decode_ms(4, 2048), 4, 4), rel=0.03
    )
    assert (timings.engine, timings.memory_gib, timings.sizing.token_bytes()) == ("vllm", 44.39, TOKEN_BYTES)
    assert opened(path=folder, model=model, gpu="l40s") is timings


def test_a_log_is_fitted_again_once_it_is_edited(tmp_path):
    timings = opened(log=(log := write_log(tmp_path / "log.csv")))
    assert (timings.engine, timings.memory_gib, timings.speculates) == ("server", None, False)
    assert timings.verdict.passed and opened(log=log, max_num_seqs=4) is timings
    slower = opened(log=write_log(log, step_s=0.02))
    assert slower.pricer(Parallelism()).price(Step(decodes=[500])).ms == pytest.approx(20, rel=0.05)


def test_an_unknown_cache_has_an_alternative_with_only_what_was_seen_in_use(tmp_path):
    timings = opened(log=write_log(tmp_path / "log.csv"))
    caches = [each.host.limits.kv_tokens for each in timings.alternatives()]
    assert timings.host.limits.kv_tokens is None and list(filter(None, caches)) == [1008]
    assert "only the 1008 tokens that were seen in use" in timings.verdict.doubts[0]
    assert not any(each.alternatives() for each in timings.alternatives())


def test_a_logs_model_and_gpu_give_its_cache(tmp_path, model):
    log = write_log(tmp_path / "log.csv")
    timings = opened(
        log=log, model=model, device_memory_gib=10, tensor_parallel=2, kv_cache="fp8", speculates=True
    )
    gpu = DESCRIBED | {"device_memory_gib": 10, "peak_fp8_tflop_per_s": 180}
    served = inferlab.replay(**gpu, model=model, trace=log, tensor_parallel=2, kv_cache="fp8")
    assert timings.host.limits.kv_tokens == pytest.approx(served.kv_tokens, abs=16)
    assert {each.host.limits for each in timings.alternatives()} == {timings.host.limits}
    assert (timings.memory_gib, timings.speculates) == (10, True)
    with pytest.raises(InputError, match=r"does not fit on the server.*tensor_parallel 1"):
        opened(log=log, model=model, device_memory_gib=0.8)
