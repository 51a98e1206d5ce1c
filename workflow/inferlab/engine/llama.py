"""The Llama layout with four matrix products per layer in place of seven, and a third of the calls.

On a small model, Python's overhead in transformers' forward pass costs as much as reading the weights.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, rms_norm

from inferlab.engine.linear import join_projections, make_projection
from inferlab.engine.scoring import Attend, Scoring
from inferlab.hardware.device import Device

MOST_PACKERS = 4  # each holds a layer's weights twice


class Norm:
    """RMS norm. A GPU has one kernel for it. A CPU composes it of ten operations, where float32 needs four."""

    def __init__(self, weight: Tensor, eps: float) -> None:
        self._weight, self._eps, size = weight.detach().clone(), eps, weight.shape[-1]
        self._is_composed = not weight.is_cuda and weight.dtype == torch.float32
        self._scaled_weight = self._weight * size**0.5
        self._least_length = weight.new_tensor((size * eps) ** 0.5)

    def __call__(self, x: Tensor) -> Tensor:
        if self._is_composed:
            length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).hypot_(self._least_length)
            return torch.div(x, length).mul_(self._scaled_weight)
        if self._weight.dim() > 1:  # a weight for each head
            return rms_norm(x, x.shape[-1:], eps=self._eps).mul_(self._weight)
        return rms_norm(x, x.shape[-1:], self._weight, self._eps)


class GatedMlp(nn.Module):
    def __init__(self, source: Any, device: Device) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            [
                join_projections([source.gate_proj, source.up_proj], device),
                make_projection(source.down_proj.weight, source.down_proj.bias, device),
            ]
        )
        self.activation = source.act_fn

    def forward(self, x: Tensor) -> Tensor:
        to_gate_up, down = self.projections
        gate, up = to_gate_up.forward(x).chunk(2, -1)
        output: Tensor = down.forward(self.activation.forward(gate).mul_(up))
        return output


class SparseMlp(nn.Module):
    """transformers' own router and experts."""

    kernel = "grouped_mm"

    def __init__(self, source: Any) -> None:
        super().__init__()
        self.block = source

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.block.forward(x[None])[0]
        return output


class LlamaLayer(nn.Module):
    def __init__(self, source: Any, config: Any, device: Device) -> None:
        super().__init__()
        attention, mlp = source.self_attn, source.mlp
        self.index, self.head_dim = attention.layer_idx, attention.head_dim
        self.q_heads = config.num_attention_heads
        self.qk_heads = self.q_heads + config.num_key_value_heads
        shared_window = config.sliding_window if config.model_type in ("mistral", "mixtral") else None
        self.scoring = Scoring(attention.scaling, getattr(attention, "sliding_window", shared_window))
        self.attention_norm = Norm(source.input_layernorm.weight, config.rms_norm_eps)
        self.mlp_norm = Norm(source.post_attention_layernorm.weight, config.rms_norm_eps)
        self.qk_norm: Norm | None = None
        if hasattr(attention, "q_norm"):
            q_norm = attention.q_norm.weight.expand(self.q_heads, -1)
            k_norm = attention.k_norm.weight.expand(config.num_key_value_heads, -1)
            self.qk_norm = Norm(torch.cat([q_norm, k_norm]), config.rms_norm_eps)
        self.projections = nn.ModuleList(
            [
                join_projections([attention.q_proj, attention.k_proj, attention.v_proj], device),
                make_projection(attention.o_proj.weight, attention.o_proj.bias, device),
            ]
        )
        self.mlp = SparseMlp(mlp) if hasattr(mlp, "experts") else GatedMlp(mlp, device)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, attend: Attend) -> Tensor:
        """x [T, hidden]; cos and sin [T, 1, D], with the first half of sin negated."""
        to_qkv, from_heads = self.projections
        tokens = x.shape[0]
        qkv = to_qkv.forward(self.attention_norm(x))
        qkv = qkv.view(tokens, -1, self.head_dim)
        qk = qkv[:, : self.qk_heads]
        if self.qk_norm is not None:
            qk.copy_(self.qk_norm(qk))
        swapped = qk.roll(self.head_dim // 2, -1)
        qk.mul_(cos).addcmul_(swapped, sin)
        heads = attend(self.index, qkv[:, : self.q_heads], qkv[:, self.q_heads :], self.scoring)
        x = from_heads.forward(heads.reshape(tokens, -1)).add_(x)
        return self.mlp.forward(self.mlp_norm(x)).add_(x)


class LlamaNetwork(nn.Module):
    """Takes the weights out of a transformers model, which is left without its layers."""

    def __init__(self, model: Any, device: Device) -> None:
        super().__init__()
        base = model.model
        self.embedding, self.rotary = base.embed_tokens.weight.detach(), base.rotary_emb
        self.norm = Norm(base.norm.weight, model.config.rms_norm_eps)
        # Packing a matrix for a CPU takes one thread. A source layer is dropped as soon as it is packed.
        sources = (base.layers.pop(0) for _ in range(len(base.layers)))
        with ThreadPoolExecutor(1 if device.is_cuda else min(device.threads, MOST_PACKERS)) as packers:
            self.layers = nn.ModuleList(
                packers.map(lambda source: LlamaLayer(source, model.config, device), sources)
            )
        self.head = make_projection(model.lm_head.weight, None, device)

    def forward(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """tokens, positions [T] -> hidden states [T, hidden]."""
        x = embedding(tokens, self.embedding)
        cos, sin = (part[0, :, None] for part in self.rotary(x, positions[None]))
        sin[..., : sin.shape[-1] // 2].neg_()
        for layer in self.layers:
            x = layer(x, cos, sin, attend)
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(self.norm(hidden))
        return logits
