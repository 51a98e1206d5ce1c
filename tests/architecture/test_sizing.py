import json

import pytest
import torch
from typer.testing import CliRunner

from inferlab.architecture.config import read_config, shape_of
from inferlab.architecture.layers import sizing_of
from inferlab.architecture.memory import Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import SIZING, Sizing
from inferlab.cli import app
from inferlab.errors import InputError
from inferlab.records.tables import as_frame
from tiny import GQA, tiny_config, tiny_model

# Dimensions from each model's published config.json. The rest are its family's defaults.
LLAMA_8B = {"model_type": "llama", "vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}
QWEN3 = {"vocab_size": 151936, "head_dim": 128}
PUBLISHED = {
    "Llama-3.1-8B": (LLAMA_8B, 8_030_261_248, 131_072 * 8192),
    "Qwen3-0.6B": (
        QWEN3
        | {"model_type": "qwen3", "hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28}
        | {"num_attention_heads": 16, "num_key_value_heads": 8, "tie_word_embeddings": True},
        596_049_920,
        114_688 * 8192,
    ),
    "Qwen3-30B-A3B": (
        QWEN3 | {"model_type": "qwen3_moe", "num_hidden_layers": 48},
        30_532_122_624,
        98_304 * 8192,
    ),
    "gpt-oss-20b": (
        {"model_type": "gpt_oss", "num_hidden_layers": 24, "num_local_experts": 32},
        20_914_757_184,
        204_472_320,
    ),
    "DeepSeek-V3": ({"model_type": "deepseek_v3"}, 671_026_404_352, 70_272 * 8192),
}
MAMBA = {
    "mamba_n_heads": 4,
    "mamba_d_head": 16,
    "mamba_d_state": 8,
    "mamba_n_groups": 1,
    "mamba_chunk_size": 8,
}
LINEAR = {f"linear_{part}_head_dim": 8 for part in ("key", "value")} | {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
FAMILIES = {
    **{name: {} for name in ("llama", "qwen3", "mistral", "gemma3_text", "gpt2", "gpt_oss", "qwen3_moe")},
    "gpt_bigcode": {"multi_query": True},
    "falcon": {"multi_query": True},
    "lfm2": {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
    "bamba": MAMBA | {"num_key_value_heads": 2, "attn_layer_indices": [1]},
    "qwen3_next": GQA
    | LINEAR
    | {"layer_types": ["linear_attention", "full_attention"], "num_experts": 4, "num_experts_per_tok": 2}
    | {"moe_intermediate_size": 8, "shared_expert_intermediate_size": 8},
    "mamba": {"state_size": 4},
}


def folder_with(tmp_path, fields):
    (tmp_path / "config.json").write_text(json.dumps(fields))
    return tmp_path


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.slow
def test_published_models(tmp_path, name):
    fields, parameters, kv_bytes = PUBLISHED[name]
    arguments = ["size", str(folder_with(tmp_path, fields)), "--context", "8192", "--batch", "3", "--json"]
    sizes = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert (sizes["parameters"], sizes["kv_cache_bytes"]) == (parameters, 3 * kv_bytes)
    assert name != "Qwen3-30B-A3B" or sizes["active_parameters"] == 3_353_032_704


@pytest.mark.parametrize("family", FAMILIES)
def test_sizes_are_what_transformers_allocates(family):
    tokens, model = 21, tiny_model(family, **FAMILIES[family]).to(torch.bfloat16)
    with torch.no_grad():
        output = model(torch.arange(tokens)[None], use_cache=True)
    layers = (output.get("past_key_values") or output["cache_params"]).layers
    kv_bytes = state_bytes = 0
    for layer in layers:
        if (keys := getattr(layer, "keys", None)) is not None and keys.numel():
            held = keys.shape[2]  # one fewer than a window
            kv_bytes += (keys.nbytes + layer.values.nbytes) // held * min(tokens, held + 1)
        for name in ("conv_states", "recurrent_states"):
            state_bytes += sum(each.nbytes for each in getattr(layer, name, {}).values() if each is not None)
    sizing = sizing_of(tiny_config(family, **FAMILIES[family]))
    assert sizing.parameters == model.num_parameters()
    assert (sizing.kv_bytes(tokens), sizing.state_bytes()) == (kv_bytes, state_bytes) != (0, 0)
    assert Sizing.of(as_frame(sizing.rows(), SIZING)).kv_bytes(tokens) == kv_bytes


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "mamba"])
def test_short_layers_are_those_whose_cache_stops_growing(family):
    config = tiny_config(family, **FAMILIES[family])
    growing = [layer for layer in sizing_of(config).layers if layer.kv_heads and not layer.window]
    assert shape_of(config).short_layers == config.num_hidden_layers - len(growing)


def test_a_window_as_long_as_the_context_shortens_nothing(tmp_path):
    fields = {"model_type": "phi3", "sliding_window": 262_144}
    assert shape_of(read_config(folder_with(tmp_path, fields))).short_layers == 0


def test_heads_are_copied_once_ranks_outnumber_them_and_a_latent_always_is(tmp_path):
    llama = sizing_of(read_config(folder_with(tmp_path, LLAMA_8B)))
    totals = [Memory().describe(llama, 1, 1, Parallelism(tp))["kv_cache_bytes"] for tp in (1, 8, 16)]
    assert totals == [131_072, 131_072, 262_144]
    latent = sizing_of(read_config(folder_with(tmp_path, {"model_type": "deepseek_v3"})))
    assert latent.token_bytes(tp=8) == 70_272
    with pytest.raises(InputError, match="does not divide"):
        Memory().describe(llama, 1, 1, Parallelism(3))


@pytest.mark.parametrize(
    "chosen",
    [
        {"model_type": "qwen3_moe", "num_experts": 8, "num_experts_per_tok": 2},
        {"model_type": "ernie4_5_moe", "moe_num_experts": 8, "moe_k": 2, "moe_layer_start_index": 0},
    ],
)
def test_each_family_names_the_experts_of_a_token_in_its_own_way(tmp_path, chosen):
    sizes = {"num_hidden_layers": 2, "hidden_size": 640, "moe_intermediate_size": 32}
    config = read_config(folder_with(tmp_path, chosen | sizes))
    sizing = sizing_of(config)
    assert shape_of(config).mlp_width == 2 * 32
    assert sizing.parameters - sizing.active_parameters == 2 * 6 * 3 * 640 * 32


def test_how_many_requests_fit(tmp_path):
    options = ["--device-memory-gib", "24", "--context", "6144", "--json"]
    sizes = json.loads(
        CliRunner().invoke(app, ["size", str(folder_with(tmp_path, LLAMA_8B)), *options]).stdout
    )
    assert sizes["requests_that_fit"] == 6  # 22.08 - 14.96 - (1.03 + 0.25 + 0.83) GiB, at 0.75 GiB each
    assert sizes["kv_saving_pct"] == 75


def test_a_multimodal_config_is_sized_by_its_language_model(tmp_path):
    sizing = sizing_of(read_config(folder_with(tmp_path, {"model_type": "llava", "text_config": LLAMA_8B})))
    assert (sizing.parameters, sizing.token_bytes()) == (8_030_261_248, 131_072)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model_type": "qwen3", "num_hidden_layers": 1, "layer_types": ["psychic"]}, "psychic"),
        ({"model_type": "llama", "hidden_size": "wide"}, "hidden_size"),
        ({"model_type": "llama", "num_hidden_layers": 10**6}, "num_hidden_layers"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "evil.Config"}}, "mine"),
        (
            {"model_type": "llama", "num_hidden_layers": 1, "layer_types": ["sliding_attention"]},
            "sliding_window",
        ),
        ({"model_type": "t5"}, "encoder"),
    ],
)
def test_what_cannot_be_sized_is_refused_by_name(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        sizing_of(read_config(folder_with(tmp_path, fields)))
