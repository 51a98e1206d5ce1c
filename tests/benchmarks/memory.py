"""The KV cache against what vLLM logged at start-up. docs/memory.md says where the files come from.

python tests/benchmarks/memory.py DATA_FOLDER

It exits with 1 if a text model's cache is more than 1 GiB below or 0.5 GiB above its log's.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import inferlab
from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.architecture.memory import GIB, Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.serving import vllm_memory
from inferlab.serving.launch import Launch

LOWEST_GIB, HIGHEST_GIB = -1, 0.5
LIMITS = {"max_num_seqs": 1024, "max_num_batched_tokens": 8192}
ONE_REQUEST = pd.DataFrame({"arrival_s": [0.0, 1.0], "prompt_tokens": 8, "output_tokens": 2})


def config(family, layers, hidden, width, heads, kv_heads, vocabulary, context, **others):
    return {
        "model_type": family,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        "max_position_embeddings": context,
        "tie_word_embeddings": False,
    } | others


def compressed(model, kind):
    group = {"targets": ["Linear"], "weights": {"num_bits": 8, "type": kind, "strategy": "channel"}}
    group["input_activations"] = {"num_bits": 8, "type": kind, "strategy": "token", "dynamic": True}
    stored = {"quant_method": "compressed-tensors", "config_groups": {"0": group}, "ignore": ["lm_head"]}
    return model | {"quantization_config": stored}


# The dimensions of each model's config.json. The error of the weights shows a wrong one.
TIED = {"tie_word_embeddings": True}
LLAMA_8B = config("llama", 32, 4096, 14336, 32, 8, 128256, 131072)
LLAMA_70B = config("llama", 80, 8192, 28672, 64, 8, 128256, 131072)
QWEN_7B = config("qwen2", 28, 3584, 18944, 28, 4, 152064, 32768)
GRANITE_8B = config("granite", 40, 4096, 12800, 32, 8, 49155, 131072, **TIED)
DEEPSEEK_LITE = config("deepseek_v2", 27, 2048, 10944, 16, 16, 102400, 163840) | {
    "kv_lora_rank": 512,
    "q_lora_rank": None,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "moe_intermediate_size": 1408,
    "n_routed_experts": 64,
    "n_shared_experts": 2,
    "num_experts_per_tok": 6,
    "first_k_dense_replace": 1,
}
QWEN_MOE = config("qwen2_moe", 24, 2048, 5632, 16, 16, 151936, 8192) | {
    "moe_intermediate_size": 1408,
    "shared_expert_intermediate_size": 5632,
    "num_experts": 60,
    "num_experts_per_tok": 4,
}
GPTQ = {"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": True}}
TEXT_MODELS = {
    "CodeLlama-7b-hf": config("llama", 32, 4096, 11008, 32, 32, 32016, 16384),
    "DeepSeek-V2-Lite-Chat": DEEPSEEK_LITE,
    "Llama-3.3-70B-Instruct-fp8-dynamic": compressed(LLAMA_70B, "float"),
    "Llama-3.3-70B-Instruct-quantized.w8a8": compressed(LLAMA_70B, "int"),
    "Llama-3.1-8B-Instruct": LLAMA_8B,
    "Meta-Llama-3.1-8B-Instruct-quantized.w4a16": LLAMA_8B | GPTQ,
    "Meta-Llama-3.1-8B-Instruct-quantized.w8a8": compressed(LLAMA_8B, "int"),
    "Qwen2.5-7B-Instruct": QWEN_7B,
    "Qwen2.5-7B-Instruct-fp8-dynamic": compressed(QWEN_7B, "float"),
    "Qwen2.5-7B-Instruct-quantized.w8a8": compressed(QWEN_7B, "int"),
    "Qwen1.5-MoE-A2.7B": QWEN_MOE,
    "gemma-7b": config("gemma", 28, 3072, 24576, 16, 16, 256000, 8192, head_dim=256, **TIED),
    "gemma-2-2b-it": config("gemma2", 26, 2304, 9216, 8, 4, 256000, 8192, head_dim=256, **TIED),
    "gemma-2-9b-it": config("gemma2", 42, 3584, 14336, 16, 8, 256000, 8192, head_dim=256, **TIED),
    "gemma-2-27b-it": config("gemma2", 46, 4608, 36864, 32, 16, 256000, 8192, head_dim=128, **TIED),
    "granite-3.1-2b-instruct": config("granite", 40, 2048, 8192, 32, 8, 49155, 131072, **TIED),
    "granite-3.1-8b-instruct": GRANITE_8B,
    "granite-3.3-8b-instruct": GRANITE_8B | {"vocab_size": 49159},
    "phi-2": config("phi", 32, 2560, 10240, 32, 32, 51200, 2048),
    "phi-4": config("phi3", 40, 5120, 17920, 40, 10, 100352, 16384),
}


def model_folder(name, data, scratch):
    """None for a multimodal model, whose log includes its vision tower."""
    if (data / "models" / name).is_dir():
        return data / "models" / name
    if name not in TEXT_MODELS:
        return None
    (scratch / name).mkdir(exist_ok=True)
    (scratch / name / "config.json").write_text(json.dumps(TEXT_MODELS[name]))
    return scratch / name


def errors_of(row, folder):
    """In GiB. The cache is that of the public call, and its terms are those of the model behind it."""
    stated = {
        "weights": "fp8" if row.quantization == "fp8" else None,
        "kv_cache": "fp8" if row.kv_cache_dtype == "fp8" else None,
        "memory_utilization": row.gpu_memory_utilization,
    }
    run = inferlab.replay(
        model=str(folder),
        gpu="h100_sxm",
        trace=ONE_REQUEST,
        engine_version="0.19",
        tensor_parallel=row.tp,
        max_model_len=row.max_model_len,
        **stated,
    )
    memory, gpu, (shape, sizing) = Memory(**stated), GPUS["h100_sxm"], describe_model(folder)
    launch = Launch(
        memory, shape, memory.applied_to(sizing), Parallelism(row.tp), gpu, gpu.memory_gib, **LIMITS
    )
    budget = vllm_memory.budget(launch, (0, 19))
    return {
        "model": folder.name,
        "tp": row.tp,
        "weights": budget.weight_bytes / GIB - row.weights_memory_gib,
        "activations": budget.other_bytes["activation"] / GIB - row.activation_memory_gib,
        "non_torch": budget.other_bytes["non_torch"] / GIB - row.non_torch_forward_gib,
        "graphs": vllm_memory.graph_bytes(launch) / GIB - row.cuda_graph_actual_gib,
        "cache": (run.kv_tokens / row.kv_cache_tokens - 1) * row.kv_cache_memory_gib,
    }


def rtx_4090(data):
    """A run on a small card with small limits, which recorded its blocks."""
    meta = json.loads((data / "vllm-runs/rtx4090-llama-3.1-8b/meta.json").read_text())
    run = inferlab.replay(
        model=str(data / "models/llama-3.1-8b"),
        gpu=meta["hardware"]["device_name"],
        trace=ONE_REQUEST,
        engine_version=meta["vllm_version"],
        **{name: meta["engine_kwargs"][name] for name in (*LIMITS, "max_model_len")},
    )
    print(f"RTX 4090: {run.kv_tokens:,} tokens, and {meta['kv_cache']['num_kv_tokens']:,} in its record")


def main(data):
    logs = pd.read_csv(data / "measured/h100_vllm_memory.csv")
    with TemporaryDirectory() as scratch:
        folders = [model_folder(name.split("/")[1], data, Path(scratch)) for name in logs["model"]]
        errors = pd.DataFrame(
            errors_of(row, folder) for row, folder in zip(logs.itertuples(), folders, strict=True) if folder
        )
    print(errors.round(2).to_string(index=False))
    print(errors.drop(columns=["model", "tp"]).agg(["min", "median", "max"]).round(2))
    is_within = errors["cache"].between(LOWEST_GIB, HIGHEST_GIB)
    print(
        f"{is_within.sum()} of {len(errors)} are within the bounds; {folders.count(None)} rows are multimodal"
    )
    rtx_4090(data)
    return 0 if is_within.all() else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
