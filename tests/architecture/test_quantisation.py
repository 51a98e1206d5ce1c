"""Sizes that follow the checkpoint. The truths are worked out from the tensors that each format stores."""

import json

import pytest
from typer.testing import CliRunner

from inferlab.architecture.config import read_config
from inferlab.architecture.layers import sizing_of
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import SIZING, Sizing
from inferlab.cli import app
from inferlab.errors import InputError
from inferlab.records.tables import as_frame

GIB = 2**30
LLAMA = {"model_type": "llama", "vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}
LLAMA_70B = LLAMA | {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80}
LLAMA_70B |= {"num_attention_heads": 64, "max_position_embeddings": 131072}
ATTENTION, MLP = 32 * 4096 * (4096 + 1024) * 2, 32 * 3 * 4096 * 14336
LINEAR, REST = ATTENTION + MLP, 2 * (8_030_261_248 - ATTENTION - MLP)
MIXTRAL = {"model_type": "mixtral", "num_hidden_layers": 2}


def compressed(ignore=("lm_head",), **weights):
    group = {"targets": ["Linear"], "weights": weights}
    return {"quant_method": "compressed-tensors", "ignore": list(ignore), "config_groups": {"group_0": group}}


def size(tmp_path, fields, *options, beside=None):
    (tmp_path / "config.json").write_text(json.dumps(fields))
    if beside:
        (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": beside}))
    result = CliRunner().invoke(app, ["size", str(tmp_path), "--json", *options], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("quantisation", "linear_bytes"),
    [
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, LINEAR / 2 + LINEAR / 128 * 2.5),
        (
            {"quant_method": "gptq", "bits": 4, "group_size": 32},
            LINEAR / 2 + LINEAR / 32 * 2.5 + 32 * 38912 * 4,
        ),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, LINEAR + 32 * (43008 * 3 + 38912 * 4)),
        (
            {"quant_method": "gptq", "bits": 4, "dynamic": {"+:.*mlp.*": {"bits": 8}}},
            ATTENTION * (0.5 + 2.5 / 128) + MLP * (1 + 3 / 128) + 32 * 38912 * 4,
        ),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, LINEAR + LINEAR / 128**2 * 4),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, LINEAR / 2 + LINEAR / 64 * 4),
        (compressed(num_bits=4, type="int", group_size=32), LINEAR / 2 + LINEAR / 32 * 2),
        (compressed(num_bits=4, type="float", group_size=16), LINEAR / 2 + LINEAR / 16),
        (compressed(["lm_head", "re:.*self_attn.*"], num_bits=8, type="float"), 2 * ATTENTION + MLP),
        ({"quant_method": "fp8", "modules_to_not_convert": ["model.layers.1.mlp"]}, LINEAR + MLP / 32),
        ({"quant_method": "fp8", "ignored_layers": ["down_proj"]}, LINEAR + MLP / 3),
    ],
)
@pytest.mark.slow
def test_weights_take_what_the_checkpoints_tensors_do(tmp_path, quantisation, linear_bytes):
    sizes = size(tmp_path, LLAMA | {"quantization_config": quantisation})
    assert sizes["weight_bytes"] == pytest.approx(linear_bytes + REST, rel=1e-4)


def test_a_file_beside_the_config_is_read_for_the_weights_and_the_cache(tmp_path):
    beside = {
        "quant_algo": "NVFP4",
        "kv_cache_quant_algo": "FP8",
        "exclude_modules": ["model.layers.*.self_attn*"],
    }
    sizes = size(tmp_path, LLAMA, beside=beside)
    assert sizes["weight_bytes"] == pytest.approx(2 * ATTENTION + MLP * 4.5 / 8 + REST, rel=1e-6)
    assert sizes["kv_token_bytes"] == 65_536 and "nvfp4" in sizes["assumed"]


def test_layers_that_are_listed_one_by_one_go_by_their_checkpoint_names(tmp_path):
    experts = [
        f"model.layers.0.block_sparse_moe.experts.{each}.w{part}" for each in range(8) for part in (1, 2, 3)
    ]
    beside = {
        "quant_algo": "MIXED_PRECISION",
        "quantized_layers": {each: {"quant_algo": "FP8"} for each in experts},
    }
    whole = size(tmp_path, MIXTRAL)["weight_bytes"]
    assert whole - size(tmp_path, MIXTRAL, beside=beside)["weight_bytes"] == 8 * 3 * 4096 * 14336


def test_a_70b_in_fp8_leaves_an_h200_room_for_one_whole_context(tmp_path):
    fields = LLAMA_70B | {"quantization_config": compressed(num_bits=8, type="float")}
    sizes = size(tmp_path, fields, "--context", "131072", "--gpu", "H200")
    assert sizes["weight_bytes"] / GIB == pytest.approx(67.7, rel=0.002) and sizes["requests_that_fit"] == 1


def test_gpt_oss_120b_keeps_only_its_experts_in_mxfp4(tmp_path):
    kept = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens", "lm_head"]
    fields = {
        "model_type": "gpt_oss",
        "quantization_config": {"quant_method": "mxfp4", "modules_to_not_convert": kept},
    }
    assert size(tmp_path, fields)["weight_bytes"] / GIB == pytest.approx(60.8, rel=0.002)


def test_a_stated_precision_spares_the_embeddings_counts_the_scales_and_is_said(tmp_path):
    sizes = size(tmp_path, LLAMA, "--weights", "int4")
    assert sizes["weight_bytes"] == LINEAR / 2 + LINEAR / 128 * 2.5 + REST
    assert "int4 at 4.16 bits" in sizes["assumed"] and "as was asked" in sizes["assumed"]
    fp8 = LLAMA | {"quantization_config": {"quant_method": "fp8"}}
    assert size(tmp_path, fp8, "--weights", "bf16")["weight_bytes"] == 2 * 8_030_261_248


def test_fp32_doubles_the_weights_and_the_cache(tmp_path):
    usual, wide = size(tmp_path, LLAMA), size(tmp_path, LLAMA, "--weights", "fp32", "--kv-cache", "fp32")
    assert all(wide[name] == 2 * usual[name] for name in ("weight_bytes", "kv_cache_bytes"))


def test_an_unknown_method_is_sized_at_16_bits_and_said_to_be(tmp_path):
    sizes = size(tmp_path, LLAMA | {"quantization_config": {"quant_method": "mine"}})
    assert sizes["weight_bytes"] == 2 * 8_030_261_248 and "method mine is not known" in sizes["assumed"]


def test_a_width_that_no_weight_has_is_refused(tmp_path):
    with pytest.raises(InputError, match="-4 bits"):
        size(tmp_path, LLAMA | {"quantization_config": {"quant_method": "awq", "bits": -4}})


def test_a_vision_tower_is_said_to_be_left_out(tmp_path):
    assert "only the language model" in size(tmp_path, {"model_type": "qwen3_vl"})["assumed"]
    assert "only the language model" not in size(tmp_path, LLAMA)["assumed"]


def test_a_language_model_that_is_silent_on_tying_follows_its_wrapper(tmp_path):
    text = {"num_hidden_layers": 48, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128}
    text |= {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
    fields = {"model_type": "qwen3_vl_moe", "tie_word_embeddings": False, "text_config": text}
    assert size(tmp_path, fields)["parameters"] == 30_532_122_624


@pytest.mark.slow
def test_a_sparse_latent_in_fp8_counts_its_scales_and_its_16_bit_rope(tmp_path):
    assert size(tmp_path, {"model_type": "deepseek_v32"}, "--kv-cache", "fp8")["kv_token_bytes"] == 48_068


def test_a_context_beyond_the_models_is_said(tmp_path):
    fields = {"model_type": "llama", "max_position_embeddings": 4096}
    assert "beyond the model's 4,096" in size(tmp_path, fields, "--context", "100000")["warning"]
    assert size(tmp_path, fields, "--context", "4096")["warning"] is None


def test_a_known_class_under_another_model_type_is_sized(tmp_path):
    fields = {"model_type": "kimi_k2", "architectures": ["DeepseekV3ForCausalLM"], "vocab_size": 163840}
    fields |= {"n_routed_experts": 384, "num_attention_heads": 64, "num_key_value_heads": 64}
    assert round(size(tmp_path, fields | {"first_k_dense_replace": 1})["parameters"] / 1e9) == 1026


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model_type": "step3p7"}, "step3p7"),
        ({"model_type": "qwen3", "num_hidden_layers": 10**12}, "from 1 to 1024"),
        ({"model_type": "llava", "text_config": {"num_hidden_layers": 10**12}}, "from 1 to 1024"),
        (LLAMA | {"quantization_config": {"quant_method": "gptq"}}, "malformed.*bits"),
        (LLAMA | {"quantization_config": compressed(["re:("], num_bits=8)}, "malformed"),
    ],
)
def test_a_refusal_is_short(tmp_path, fields, message):
    with pytest.raises(InputError, match=message) as refusal:
        size(tmp_path, fields)
    assert len(str(refusal.value)) < 500


def test_data_parallel_ranks_share_only_the_experts_and_a_stored_table_is_the_same(tmp_path):
    size(tmp_path, MIXTRAL)
    sizing, experts = sizing_of(read_config(tmp_path)), 2 * 2 * 8 * 3 * 4096 * 14336
    others = sizing.weight_bytes() - experts
    assert sizing.weight_bytes(Parallelism(data=4, expert=4)) == others + experts / 4
    assert sizing.weight_bytes(Parallelism(data=4)) == others + experts / 4
    assert Sizing.of(as_frame(sizing.rows(), SIZING)) == sizing
    assert "The nearest that does is 2" in sizing.why_not_split(Parallelism(tensor=3))
    assert "8 experts" in sizing.why_not_split(Parallelism(data=3, expert=3))
