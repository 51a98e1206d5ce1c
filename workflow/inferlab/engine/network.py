"""A transformers model, run with the engine's attention and matrix kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from inferlab.engine.attention import Attend, Scoring
from inferlab.engine.linear import replace_projections
from inferlab.hardware.device import Device


def _engine_attention(
    module: Any, q: Tensor, k: Tensor, v: Tensor, attention_mask: None, *, attend: Attend, **options: Any
) -> tuple[Tensor, None]:
    # transformers passes [1, heads, T, D], and hands on keywords that it does not know.
    scoring = Scoring(
        options.get("scaling") or q.shape[-1] ** -0.5,
        options.get("sliding_window"),
        options.get("softcap"),
        options.get("s_aux"),
    )
    kv = torch.cat([k[0], v[0]]).transpose(0, 1)
    return attend(module.layer_idx, q[0].transpose(0, 1).contiguous(), kv, scoring)[None], None


class WrappedNetwork(nn.Module):
    """Any supported family, through transformers' own forward pass."""

    def __init__(self, model: Any, device: Device) -> None:
        super().__init__()
        AttentionInterface.register("inferlab", _engine_attention)
        model.set_attn_implementation("inferlab")
        replace_projections(model, device)
        self.model = model
        self.layers: nn.ModuleList = getattr(model.base_model, "layers", None) or model.base_model.h

    def forward(self, tokens: Tensor, positions: Tensor, attend: Attend, keep: Tensor) -> Tensor:
        """tokens, positions [T] -> logits [len(keep), vocabulary]."""
        output = self.model(
            tokens[None], position_ids=positions[None], use_cache=False, logits_to_keep=keep, attend=attend
        )
        logits: Tensor = output.logits[0]
        return logits
