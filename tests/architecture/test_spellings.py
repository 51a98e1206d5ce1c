"""Contexts, precisions and formats as vLLM reads and spells them."""

import pytest
from pydantic import ValidationError

from inferlab.architecture.config import read_config, shape_of
from inferlab.architecture.described import describe_model
from inferlab.architecture.memory import Precisions
from inferlab.errors import InputError
from inferlab.settings import Runtime
from plans import QWEN2_5, YARN, written

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    ("fields", "context"),
    [
        ({}, 32768),
        (YARN, 131072),
        (YARN | {"max_position_embeddings": 131072}, 131072),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 65536),
        ({"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 4096}}, 32768),
    ],
)
def test_rope_scaling_extends_the_context_unless_it_is_counted_already(tmp_path, fields, context):
    written(tmp_path, QWEN2_5 | fields)
    assert shape_of(read_config(tmp_path)).max_context == context


@pytest.mark.parametrize(
    ("key", "spelled", "meant"),
    [
        ("weights", "fp16", "bf16"),
        ("weights", "torch.bfloat16", "bf16"),
        ("weights", "awq", "int4"),
        ("weights", "GPTQ-Marlin", "int4"),
        ("weights", "fp8_e4m3", "fp8"),
        ("weights", "fp8_per_block", "fp8_block"),
        ("weights", "modelopt_fp4", "nvfp4"),
        ("kv_cache", "fp8_e4m3", "fp8"),
        ("kv_cache", "half", "bf16"),
        ("kv_cache", "auto", None),
    ],
)
def test_a_precision_is_understood_as_vllm_spells_it(key, spelled, meant):
    assert getattr(Precisions(**{key: spelled}), key) == meant


def test_a_runtime_keeps_the_two_16_bit_formats_apart():
    assert [Runtime(dtype=name).dtype for name in ("fp16", "BF16")] == ["float16", "bfloat16"]


@pytest.mark.parametrize(
    "keys", [{"weights": "q4_k_m"}, {"weights": "compressed-tensors"}, {"kv_cache": "awq"}]
)
def test_a_word_that_names_no_precision_is_refused_with_those_that_do(keys):
    with pytest.raises(ValidationError, match="'bf16'"):
        Precisions(**keys)


def test_an_mlx_checkpoint_is_refused(tmp_path):
    stated = {"group_size": 64, "bits": 4}
    with pytest.raises(InputError, match=r"MLX checkpoint with 4 bits.*weights"):
        describe_model(written(tmp_path, QWEN2_5 | {"quantization": stated, "quantization_config": stated}))


@pytest.mark.parametrize("file", ["model-q4_k_m.gguf", "Q4_K_M/model-00001-of-00002.gguf"])
def test_gguf_files_are_not_sized_by_the_config_beside_them(tmp_path, file):
    written(tmp_path, QWEN2_5)
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_bytes(b"GGUF")
    for model in (tmp_path, tmp_path / file, "someone/Qwen2.5-7B-Instruct-GGUF"):
        with pytest.raises(InputError, match=r"GGUF format.*converted from"):
            describe_model(model)
