"""Timings of another model, and stray copies of a file."""

import json
import shutil

import pandas as pd
import pytest

import made_up_timings as gpu
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.formats.timing_files import ignored_copies, timing_files
from inferlab.formats.timing_origin import layer_dimensions, read_origin, require_model
from inferlab.formats.timing_tables import ATTENTION
from inferlab.formats.timings import read_timings
from inferlab.records.tables import write_table

# From the published configs.
LLAMA_8B = ModelShape("llama", 32, 4096, 32, 8, 128, 128256, 0, 131072, 14336)
QWEN_32B = ModelShape("qwen3", 64, 5120, 64, 8, 128, 151936, 0, 40960, 25600)
QWEN_MOE = ModelShape("qwen3_moe", 48, 2048, 32, 4, 128, 151936, 128, 40960, 8 * 768, experts_per_token=8)


def check(folder, model, shape):
    require_model(read_origin(timing_files(str(folder))), model, shape)


def named(tmp_path, how, name):
    folder = gpu.write_llmservingsim(tmp_path / (f"gpu-{name.lower()}" if how == "folder" else "timings"))
    if how == "meta.json":
        (folder / how).write_text(json.dumps({"model": f"org/{name}"}))
    elif how == "meta.yaml":
        (folder / how).write_text(f"gpu: Some GPU\nmodel: org/{name}\n")
    return folder


@pytest.mark.parametrize("how", ["meta.json", "meta.yaml", "folder"])
@pytest.mark.parametrize(
    ("stated", "model", "shape"),
    [
        ("Llama-3.1-8B", "models/qwen3-32b", QWEN_32B),
        ("Llama-3.1-8B", "mine", QWEN_32B),
        ("Llama-3.1-70B", "mine", LLAMA_8B),
        ("Llama-2-7b", "meta-llama/Llama-3.1-8B", LLAMA_8B),
        ("Qwen3-8B", "meta-llama/Llama-3.1-8B", LLAMA_8B),
        ("Qwen2.5-32B", "mine", QWEN_32B),
        ("Qwen3-32B", "Qwen/Qwen3-30B-A3B", QWEN_MOE),
    ],
)
def test_timings_that_name_another_model_are_refused(tmp_path, how, stated, model, shape):
    folder = named(tmp_path, how, stated)
    for path in (folder, folder / "tp1"):
        with pytest.raises(InputError, match=rf"(?i)another model: .*{stated}.*Set `model`"):
            check(path, model, shape)


@pytest.mark.parametrize("how", ["meta.json", "folder"])
@pytest.mark.parametrize(
    ("stated", "model", "shape"),
    [
        ("Llama-3.1-8B", "my-fine-tune", LLAMA_8B),
        ("Meta-Llama-3-8B-Instruct", "NousResearch/Hermes-3-Llama-3.1-8B", LLAMA_8B),
        ("DeepSeek-R1-Distill-Llama-8B", "meta-llama/Llama-3.1-8B", LLAMA_8B),
        ("Qwen3-30B-A3B-Instruct-2507", "mine", QWEN_MOE),
        ("h100-80gb-qwen3_32b", "Qwen/Qwen3-32B", QWEN_32B),
        ("monday", "mine", QWEN_32B),
    ],
)
def test_another_name_for_the_same_model_is_not(tmp_path, how, stated, model, shape):
    folder = named(tmp_path, how, stated)
    check(folder, model, shape)
    assert len(read_timings(timing_files(str(folder))).attention)


def test_our_own_profile_is_known_by_its_dimensions(tmp_path, clean_timings):
    stamp = {"format": 1, "models": {"a": "0"}, "measured_on": [], "dimensions": layer_dimensions(gpu.SHAPE)}
    write_table(tmp_path / "attention.parquet", ATTENTION, clean_timings.attention, stamp)
    check(tmp_path, "b", gpu.SHAPE)
    with pytest.raises(InputError, match="another model"):
        check(tmp_path, "a", gpu.SHAPE._replace(mlp_width=2048))


def test_vidurs_operators_of_another_width_are_refused(tmp_path):
    gpu.vidur_table().to_csv(tmp_path / "attention.csv", index=False)
    (tmp_path / "mlp.csv").write_text(
        "time_stats.mlp_up_proj.median,n_expanded_embd,num_tokens\n0.2,2816,16\n"
    )
    with pytest.raises(InputError, match="2816 wide where this one's is 4096"):
        read_timings(timing_files(str(tmp_path)), gpu.SHAPE)


@pytest.mark.parametrize(
    ("original", "copy", "rows"),
    [
        ("tp1/dense.csv", "tp1/dense - old.csv", slice(None)),
        ("tp1/dense.csv", "tp1/dense2.csv", slice(5)),
        ("tp1/attention.csv", "tp1/attention (1).csv", slice(None)),
        ("tp1/per_sequence.csv", "tp1/per_sequence.tsv", slice(None)),
        ("tp1/dense.csv", "tp1_monday/dense.csv", slice(None)),
    ],
)
def test_a_stray_copy_with_other_times_is_refused_by_name(tmp_path, original, copy, rows):
    folder = gpu.write_llmservingsim(tmp_path)
    (folder / copy).parent.mkdir(exist_ok=True)
    pd.read_csv(folder / original)[rows].eval("time_us = 2 * time_us").to_csv(folder / copy, index=False)
    with pytest.raises(InputError, match="stray copy") as refusal:
        read_timings(timing_files(str(folder)), select={"tp": [1]})
    assert copy in str(refusal.value) and original in str(refusal.value)


def test_a_copy_by_name_is_refused_even_at_other_sizes_and_an_exact_one_changes_nothing(
    tmp_path, clean_timings
):
    folder = gpu.write_llmservingsim(tmp_path)
    shutil.copy(folder / "tp1/dense.csv", folder / "tp1/dense - Copy.csv")
    assert len(read_timings(timing_files(str(folder))).dense) == len(clean_timings.dense)
    (folder / "tp1/dense_old.csv").write_text("layer,tokens,time_us\nqkv_proj,77,5\n")
    with pytest.raises(InputError, match=r"dense_old\.csv is named like a stray copy"):
        read_timings(timing_files(str(folder)))


def test_files_that_divide_the_points_between_them_are_read_together(tmp_path):
    for tp in (1, 2):
        gpu.vidur_table(num_tensor_parallel_workers=tp).to_csv(
            tmp_path / f"attention_tp{tp}.csv", index=False
        )
    assert len(read_timings(timing_files(str(tmp_path))).attention) == 2 * len(gpu.vidur_table())


@pytest.mark.parametrize(
    ("folder", "model"),
    [("vllm-ollama-compare", "qwen3-32b"), ("qwen3-0_6b", "qwen3-0.6b"), ("llama-2-gpus", "llama-3.1-8b")],
)
def test_a_folders_name_that_only_looks_like_another_model_is_accepted(tmp_path, folder, model):
    files = timing_files(str(gpu.write_llmservingsim(tmp_path / folder)))
    assert require_model(read_origin(files), model, gpu.SHAPE._replace(family=model[:5])) is None


def test_a_copy_that_is_not_read_is_named(tmp_path):
    folder = gpu.write_llmservingsim(tmp_path)
    for name in ("Copy of dense.csv", "dense.csv.bak", "notes.txt"):
        shutil.copy(folder / "tp1/dense.csv", folder / "tp1" / name)
    assert ignored_copies(str(folder)) == ["tp1/Copy of dense.csv", "tp1/dense.csv.bak"]
