"""The models and steps that the check times. They are written out here, so nothing is downloaded."""

from typing import Any, NamedTuple

from transformers import AutoConfig

from inferlab.architecture.skeleton import count_parameters
from inferlab.hardware.device import Device
from inferlab.studies.profile.grid import Axes
from inferlab.studies.profile.measure_dense import DenseAxes
from inferlab.studies.profile.sweep import Visits

MOST_MEMORY_SHARE = 0.6  # for the weights


class Subject(NamedTuple):
    name: str
    config: Any
    attention: Axes
    dense: DenseAxes
    steps: Axes
    visits: Visits


def _config(family: str, hidden: int, heads: int, kv_heads: int, head_dim: int, **sizes: int) -> Any:
    heads_of = {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": head_dim}
    return AutoConfig.for_model(
        family, hidden_size=hidden, max_position_embeddings=32768, dtype="bfloat16", **heads_of, **sizes
    )


def _fitting(subject: Subject, device: Device) -> Subject:
    """Layers are alike, so a small card is checked with fewer of them."""
    config, name = subject.config, subject.name
    room = MOST_MEMORY_SHARE * device.free_bytes() / device.dtype.itemsize
    while config.num_hidden_layers > 1 and count_parameters(config) > room:
        config.num_hidden_layers //= 2
        name = f"{subject.name} cut to {config.num_hidden_layers} layers"
    return subject._replace(name=name)


def _for_a_gpu(device: Device) -> list[Subject]:
    dense = _config(
        "llama", 4096, 32, 8, 128, intermediate_size=14336, num_hidden_layers=32, vocab_size=128256
    )
    experts = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
    sparse = _config("qwen3_moe", 2048, 32, 4, 128, num_hidden_layers=12, vocab_size=151936, **experts)
    grids = (
        Axes(
            (16, 64, 128, 256, 512, 1024, 2048),
            (0, 128, 256, 512, 1000, 2000, 4000, 8000),
            (1, 2, 4, 8, 16, 32, 64),
            (),
            48,
        ),
        DenseAxes(
            (1, 2, 4, 8, 16, 32, 64, 128, 160, 192, 256, 384, 512, 544, 1024, 2048, 2112),
            (1, 2, 4, 8, 16, 32, 64),
        ),
        Axes((128, 512, 2048), (0, 200, 3000), (1, 8, 32), (), 6),
        Visits(passes=2, samples=7, visit_s=0.1, disturbed_ratio=1.15, retimes=1),
    )
    named = {"Llama 3.1 8B": dense, "a quarter of Qwen3 30B-A3B": sparse}
    return [_fitting(Subject(name, config, *grids), device) for name, config in named.items()]


def _for_a_cpu() -> list[Subject]:
    sizes = {"num_hidden_layers": 2, "vocab_size": 1024}
    experts = {"num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
    grids = (
        Axes((4, 8, 16, 32, 64), (0, 16, 32, 64, 96, 128), (1, 2, 4), (), 4),
        DenseAxes((1, 4, 16, 68), (1, 5)),
        Axes((16,), (0, 48), (1, 4), (), 1),
        Visits(passes=1, samples=3, visit_s=0.05, disturbed_ratio=1.15, retimes=0),
    )
    return [
        Subject("a tiny Llama", _config("llama", 128, 4, 2, 32, intermediate_size=256, **sizes), *grids),
        Subject("a tiny mixture of experts", _config("qwen3_moe", 128, 4, 2, 32, **sizes, **experts), *grids),
    ]


def subjects(device: Device) -> list[Subject]:
    """A dense model, and then one with experts."""
    return _for_a_gpu(device) if device.is_cuda else _for_a_cpu()
