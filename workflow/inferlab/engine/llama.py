"""The Llama layout with four matrix products a layer in place of seven, and a third of the calls.

On a small model, Python's overhead in transformers' forward pass costs as much as reading the weights.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, rms_norm

from inferlab.engine.attention import Attend, Scoring
from inferlab.engine.linear import join_projections, make_projection
from inferlab.hardware.device import Device


class LlamaLayer(nn.Module):
    def __init__(self, source: Any, config: Any, device: Device) -> None:
        super().__init__()
        attention, mlp = source.self_attn, source.mlp
        self.index, self.head_dim, self.eps = attention.layer_idx, attention.head_dim, config.rms_norm_eps
        self.q_heads = config.num_attention_heads
        self.qk_heads = self.q_heads + config.num_key_value_heads
        shared_window = config.sliding_window if config.model_type == "mistral" else None
        self.scoring = Scoring(attention.scaling, getattr(attention, "sliding_window", shared_window))
        self.attention_norm = source.input_layernorm.weight.detach().clone()
        self.mlp_norm = source.post_attention_layernorm.weight.detach().clone()
        self.qk_norm: Tensor | None = None
        if hasattr(attention, "q_norm"):
            q_norm = attention.q_norm.weight.expand(self.q_heads, -1)
            k_norm = attention.k_norm.weight.expand(config.num_key_value_heads, -1)
            self.qk_norm = torch.cat([q_norm, k_norm]).detach()
        self.projections = nn.ModuleList(
            [
                join_projections([attention.q_proj, attention.k_proj, attention.v_proj], device),
                make_projection(attention.o_proj.weight, attention.o_proj.bias, device),
                join_projections([mlp.gate_proj, mlp.up_proj], device),
                make_projection(mlp.down_proj.weight, mlp.down_proj.bias, device),
            ]
        )
        self.activation = mlp.act_fn

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, attend: Attend) -> Tensor:
        """x [T, hidden]; cos and sin [T, 1, D], with the first half of sin negated."""
        to_qkv, from_heads, to_gate_up, down = self.projections
        tokens, hidden = x.shape
        qkv = to_qkv.forward(rms_norm(x, [hidden], self.attention_norm, self.eps))
        qkv = qkv.view(tokens, -1, self.head_dim)
        qk = qkv[:, : self.qk_heads]
        if self.qk_norm is not None:
            qk.copy_(rms_norm(qk, [self.head_dim], eps=self.eps) * self.qk_norm)
        swapped = qk.roll(self.head_dim // 2, -1)
        qk.mul_(cos).addcmul_(swapped, sin)
        heads = attend(self.index, qkv[:, : self.q_heads], qkv[:, self.q_heads :], self.scoring)
        x = from_heads.forward(heads.reshape(tokens, -1)).add_(x)
        gate, up = to_gate_up.forward(rms_norm(x, [hidden], self.mlp_norm, self.eps)).chunk(2, -1)
        output: Tensor = down.forward(self.activation.forward(gate).mul_(up)).add_(x)
        return output


class LlamaNetwork(nn.Module):
    """Takes the weights out of a transformers model, which is left without its layers."""

    def __init__(self, model: Any, device: Device) -> None:
        super().__init__()
        base = model.model
        self.embedding, self.rotary, self.norm = base.embed_tokens.weight.detach(), base.rotary_emb, base.norm
        self.layers = nn.ModuleList()
        while len(base.layers):  # one at a time, so that the weights are never held twice
            self.layers.append(LlamaLayer(base.layers.pop(0), model.config, device))
        self.head = make_projection(model.lm_head.weight, None, device)

    def forward(self, tokens: Tensor, positions: Tensor, attend: Attend, keep: Tensor) -> Tensor:
        """tokens, positions [T] -> logits [len(keep), vocabulary]."""
        x = embedding(tokens, self.embedding)
        cos, sin = (part[0, :, None] for part in self.rotary(x, positions[None]))
        sin[..., : sin.shape[-1] // 2].neg_()
        for layer in self.layers:
            x = layer(x, cos, sin, attend)
        logits: Tensor = self.head(self.norm(x[keep]))
        return logits
