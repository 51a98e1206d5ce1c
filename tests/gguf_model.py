"""SmolLM2 as a GGUF file, so that llama.cpp serves the very weights that the engine runs."""

import json

import gguf
from safetensors.torch import load_file

from inferlab.architecture.hub import model_folder
from tiny import SMOLLM


def _pair_up(weight, heads):
    """transformers rotates a head's two halves, and llama.cpp its adjacent pairs."""
    return weight.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)


def write_gguf(path, checkpoint=SMOLLM, model=None):
    """A Llama `model` of transformers takes the place of the checkpoint's, and gets its tokenizer."""
    folder = model_folder(checkpoint, "weights")
    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    if model:
        sizes = (
            "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads".split()
        )
        config |= {size: getattr(model.config, size) for size in sizes}
    weights = model.state_dict() if model else load_file(folder / "model.safetensors")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = (
        tokenizer["model"]["vocab"],
        {token["content"] for token in tokenizer["added_tokens"]},
    )
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens]
    )
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in weights.items():
        heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}.get(
            name.split(".")[-2]
        )
        weight = _pair_up(weight, heads) if heads else weight
        # conda-forge's build converts 16-bit weights in software, at a third of the speed.
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
