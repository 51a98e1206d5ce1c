"""A transformers model, run with the engine's attention and matrix kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from inferlab.engine.linear import replace_projections
from inferlab.engine.scoring import Attend, Scoring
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
        self.model, self.head = model, model.get_output_embeddings()
        family = model.config.model_type
        self._divisor = model.config.logits_scaling if family == "granite" else None
        self._cap = model.config.final_logit_softcapping if family in ("gemma2", "gemma3_text") else None
        self.layers: nn.ModuleList = getattr(model.base_model, "layers", None) or model.base_model.h

    def forward(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """tokens, positions [T] -> hidden states [T, hidden]."""
        output = self.model.base_model(
            tokens[None], position_ids=positions[None], use_cache=False, attend=attend
        )
        hidden: Tensor = output.last_hidden_state[0]
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(hidden)
        if self._divisor is not None:
            logits = logits / self._divisor
        return logits if self._cap is None else torch.tanh(logits / self._cap) * self._cap
