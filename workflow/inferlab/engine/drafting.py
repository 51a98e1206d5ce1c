"""Drafts for all the requests of a step."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch.nn.functional import pad

from inferlab.engine.completion import Completion
from inferlab.engine.lookup import PromptLookup
from inferlab.engine.runner import Cached, Feed, Stepper
from inferlab.engine.sampler import distribution, draw_from, sample
from inferlab.engine.verification import Proposal

Chunks = Sequence[tuple[Completion, int]]


class Drafter(Protocol):
    def offer(self, request: Completion, most: int) -> int:
        """How many tokens it would draft next. The scheduler may grant fewer."""

    def propose(self, chunks: Chunks) -> dict[Completion, Proposal]:
        """For each request whose chunk of the step has room for drafts."""

    def forget(self, request: Completion) -> None: ...


class Speculation(NamedTuple):
    drafter: Drafter
    k: int


class LookupDrafter:
    def __init__(self, longest: int = 3, shortest: int = 2) -> None:
        self._sizes = longest, shortest
        self._lookups: dict[Completion, PromptLookup] = {}

    def offer(self, request: Completion, most: int) -> int:
        if request not in self._lookups:
            self._lookups[request] = PromptLookup(*self._sizes)
        return len(self._lookups[request].continuation(request.token_ids, most))

    def propose(self, chunks: Chunks) -> dict[Completion, Proposal]:
        return {
            request: Proposal(self._lookups[request].continuation(request.token_ids, drafted))
            for request, tokens in chunks
            if (drafted := request.drafted(tokens))
        }

    def forget(self, request: Completion) -> None:
        self._lookups.pop(request, None)


def draft_logits(draft: Stepper, feeds: Sequence[Feed], target_vocab_size: int) -> torch.Tensor:
    """A step of the draft, with logits over the target's vocabulary.

    One tokenizer may be padded to two embedding sizes. An id that the draft lacks is read as 0, which can only
    cost acceptances, and it never proposes an id that the target lacks.
    """
    size = draft.shape.vocab_size
    known = [feed._replace(tokens=[each if each < size else 0 for each in feed.tokens]) for feed in feeds]
    return pad(draft.step(known), (0, target_vocab_size - size), value=-torch.inf)


class ModelDrafter:
    """One pass of the draft for each place. The first also takes the step's prompt chunks."""

    def __init__(self, runner: Stepper, target_vocab_size: int) -> None:
        self._runner, self._target_vocab_size = runner, target_vocab_size
        self._sequences: dict[Completion, Cached] = {}

    def offer(self, request: Completion, most: int) -> int:
        return most

    def propose(self, chunks: Chunks) -> dict[Completion, Proposal]:
        wanted = {request: drafted for request, tokens in chunks if (drafted := request.drafted(tokens))}
        tokens: dict[Completion, list[int]] = {request: [] for request in wanted}
        chances: dict[Completion, list[torch.Tensor]] = {request: [] for request in wanted}
        feeds, drafting = self._catching_up(chunks), list(wanted)
        while feeds:
            logits = draft_logits(self._runner, feeds, self._target_vocab_size)
            if not drafting:
                break
            states = [request.sampler for request in drafting]
            if all(state.settings.is_greedy for state in states):
                drawn = sample(logits, states)
            else:
                # Its penalties miss the tokens drafted so far. That can cost acceptances, and nothing else.
                drawn = draw_from(q := distribution(logits, states), states)
                for request, row in zip(drafting, q, strict=True):
                    if not request.sampler.settings.is_greedy:
                        chances[request].append(row)
            for request, token in zip(drafting, drawn.tolist(), strict=True):
                tokens[request].append(token)
            drafting = [request for request in drafting if len(tokens[request]) < wanted[request]]
            feeds = [Feed(self._sequences[request], tokens[request][-1:]) for request in drafting]
        return {
            request: Proposal(tokens[request], torch.stack(chances[request]) if chances[request] else None)
            for request in wanted
        }

    def _catching_up(self, chunks: Chunks) -> list[Feed]:
        """What each request has that the draft has not seen: after a fully accepted round, two tokens."""
        feeds = []
        for request, tokens in chunks:
            if request not in self._sequences:
                self._sequences[request] = self._runner.open()
            sequence, is_drafting = self._sequences[request], request.drafted(tokens) > 0
            sequence.length = min(sequence.length, request.computed)  # rejected drafts are dropped
            if is_drafting or not request.is_decoding():
                unseen = request.token_ids[sequence.length : request.computed + tokens]
                feeds.append(Feed(sequence, unseen, keep=int(is_drafting)))
        return feeds

    def forget(self, request: Completion) -> None:
        if request in self._sequences:
            self._runner.close(self._sequences.pop(request))
