"""Attention by its definition, in float64, against which every timed step is checked."""

from collections.abc import Sequence

import torch
from torch import Tensor

from inferlab.engine.kv_store import KVStore
from inferlab.engine.packing import Span
from inferlab.engine.scoring import Scoring

TOLERANCE = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 3e-2}


def _by_definition(query: Tensor, seen: Tensor, scoring: Scoring) -> Tensor:
    """query [H, D] over the keys and values `seen` [2K, keys, D]."""
    k, v = seen.chunk(2)
    scores = query.double().unflatten(0, (len(k), -1)) @ k.mT * scoring.scale
    if scoring.softcap is not None:
        scores = torch.tanh(scores / scoring.softcap) * scoring.softcap
    if scoring.sinks is not None:
        scores = torch.cat([scores, scoring.sinks.double().view(len(k), -1, 1)], -1)
    output: Tensor = scores.softmax(-1)[..., : k.shape[1]] @ v
    return output.flatten(0, 1)


def reference_error(
    output: Tensor, q: Tensor, kv: Tensor, store: KVStore, spans: Sequence[Span], scoring: Scoring
) -> float:
    """The worst relative error of a few rows of the first layer's output."""
    errors, tokens = [], sum(span.new for span in spans)
    for span, first in ((spans[0], 0), (spans[-1], tokens - spans[-1].new)):
        cached = store.layers[0, span.slot * store.capacity :][: span.cached]
        whole = torch.cat([cached, kv[first : first + span.new]]).double().transpose(0, 1)
        for offset in {0, span.new // 2, span.new - 1}:
            end = span.cached + offset + 1
            truth = _by_definition(
                q[first + offset], whole[:, max(0, end - (scoring.window or end)) : end], scoring
            )
            errors.append((output[first + offset] - truth).norm() / truth.norm())
    return float(torch.stack(errors).max())
