"""The next token of each request in a batch, where some have a drafted token for that place (arXiv 2211.17192)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from inferlab.engine.sampler import States, distribution, draw_from, sample, uniforms


class Proposal(NamedTuple):
    tokens: list[int]
    probabilities: Tensor | None = None
    """[len(tokens), vocabulary], or None where the tokens were not drawn at random."""


def residual(p: Tensor, q: Tensor) -> Tensor:
    """What the target wants more of than the draft offered. Where rounding leaves nothing, p."""
    rest = (p - q).clamp(min=0)
    return torch.where(rest.sum(-1, keepdim=True) > 0, rest, p)


def _kept_or_replaced(logits: Tensor, states: States, drafted: Tensor, q: Tensor) -> Tensor:
    """logits and q [requests, vocabulary], drafted [requests, 1]."""
    p = distribution(logits, states)
    stands = uniforms(states, p) * q.gather(1, drafted) <= p.gather(1, drafted)
    return torch.where(stands[:, 0], drafted[:, 0], draw_from(residual(p, q), states))


def next_tokens(logits: Tensor, states: States, proposals: Sequence[Proposal], place: int) -> Tensor:
    """Token ids [requests], from the target's own distribution. A draft stands where it equals its token.

    A draft that was not drawn at random needs no more than a plain draw, which then agrees with it or not.
    """
    chances = {
        row: each.probabilities[place]
        for row, each in enumerate(proposals)
        if each.probabilities is not None and place < len(each.tokens)
    }
    if not chances:
        return sample(logits, states)
    tokens = torch.empty(len(states), dtype=torch.long, device=logits.device)
    if plain := [row for row in range(len(states)) if row not in chances]:
        tokens[plain] = sample(logits[plain], [states[row] for row in plain])
    rows = list(chances)
    drafted = torch.tensor([[proposals[row].tokens[place]] for row in rows], device=logits.device)
    q = torch.stack(list(chances.values()))
    tokens[rows] = _kept_or_replaced(logits[rows], [states[row] for row in rows], drafted, q)
    return tokens
