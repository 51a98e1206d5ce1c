"""Decoding one sequence, plainly or with drafts that the target verifies (arXiv 2211.17192)."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from inferlab.engine.runner import Feed, Runner


class Draw:
    """Turns logits into tokens: greedily at temperature 0, otherwise from a seeded stream."""

    def __init__(self, temperature: float, seed: int, device: torch.device) -> None:
        self.temperature = temperature
        self.generator = torch.Generator(device).manual_seed(seed)

    def probabilities(self, logits: Tensor) -> Tensor:
        return ((logits - logits.amax(-1, keepdim=True)) / self.temperature).softmax(-1)

    def token(self, weights: Tensor) -> int:
        return int(torch.multinomial(weights, 1, generator=self.generator))


class Proposal(NamedTuple):
    tokens: list[int]
    probabilities: Tensor | None = None
    """[len(tokens), vocabulary], or None where the tokens were not drawn at random."""


class Proposer(Protocol):
    def start(self, prompt: Sequence[int]) -> None: ...

    def propose(self, tokens: Sequence[int], k: int, draw: Draw) -> Proposal:
        """Up to k tokens that might follow `tokens`, which only ever grow between calls."""


class Round(NamedTuple):
    drafted: int
    accepted: int
    rejected: bool
    emitted: int
    draft_s: float
    verify_s: float


@dataclass
class Generation:
    token_ids: list[int] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)
    """For each token, the target's best logit less its second best."""
    rounds: list[Round] = field(default_factory=list)
    prefill_s: float = 0
    draft_prefill_s: float = 0
    total_s: float = 0


def residual(p: Tensor, q: Tensor) -> Tensor:
    """What the target wants more of than the draft offered. Where rounding leaves nothing, p."""
    rest = (p - q).clamp(min=0)
    return torch.where(rest.sum(-1, keepdim=True) > 0, rest, p)


def verify(logits: Tensor, proposal: Proposal, draw: Draw) -> tuple[int, int]:
    """How many drafted tokens stand, and the token after them. logits [drafted + 1, vocabulary]."""
    drafted = len(proposal.tokens)
    if draw.temperature == 0:
        best = logits.argmax(-1).tolist()
        accepted = next((i for i in range(drafted) if proposal.tokens[i] != best[i]), drafted)
        return accepted, best[accepted]
    p = draw.probabilities(logits)
    if not drafted:
        return 0, draw.token(p[0])
    tokens = torch.tensor(proposal.tokens, device=p.device)[:, None]
    q = proposal.probabilities
    if q is None:
        q = torch.zeros_like(p[:drafted]).scatter_(1, tokens, 1)
    uniform = torch.rand(drafted, 1, generator=draw.generator, device=p.device)
    stands = (uniform * q.gather(1, tokens) < p.gather(1, tokens)).flatten().tolist()
    accepted = [*stands, False].index(False)
    return accepted, draw.token(p[drafted] if accepted == drafted else residual(p[accepted], q[accepted]))


@torch.inference_mode()
def generate(
    target: Runner,
    prompt: Sequence[int],
    max_new_tokens: int,
    end_ids: Collection[int],
    draw: Draw,
    proposer: Proposer | None = None,
    k: int = 0,
) -> Generation:
    def now() -> float:
        target.device.synchronize()
        return time.perf_counter()

    result, tokens, best_two = Generation(), list(prompt), []
    start = now()
    with target.sequence() as sequence:
        logits = target.step([Feed(sequence, prompt)])
        tokens.append(verify(logits, Proposal([]), draw)[1])
        best_two.append(logits.topk(2).values)
        result.prefill_s = now() - start
        if proposer is not None:
            proposer.start(prompt)
            result.draft_prefill_s = now() - start - result.prefill_s

        while (room := len(prompt) + max_new_tokens - len(tokens)) and tokens[-1] not in end_ids:
            began, proposal = now(), Proposal([])
            if proposer is not None and room > 1:
                proposal = proposer.propose(tokens, min(k, room - 1), draw)
            drafted, drafted_at = len(proposal.tokens), now()
            logits = target.step([Feed(sequence, [tokens[-1], *proposal.tokens], keep=drafted + 1)])
            accepted, following = verify(logits, proposal, draw)
            block = [*proposal.tokens[:accepted], following]
            emitted = next((i + 1 for i, token in enumerate(block) if token in end_ids), len(block))
            tokens += block[:emitted]
            sequence.length = len(tokens) - 1
            best_two.append(logits[:emitted].topk(2).values)
            # What was drafted past an end token was neither accepted nor rejected.
            rejected = accepted < drafted and emitted > accepted
            times = drafted_at - began, now() - drafted_at
            result.rounds.append(Round(drafted, min(accepted, emitted), rejected, emitted, *times))
    result.total_s = now() - start
    result.token_ids = tokens[len(prompt) :]
    result.margins = (-torch.cat(best_two).diff()).flatten().tolist()
    return result
