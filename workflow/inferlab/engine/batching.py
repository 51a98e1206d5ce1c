"""Continuous batching: the scheduler picks each step's tokens, the runner runs them, the sampler draws."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import torch
from torch import Tensor

from inferlab.engine.completion import Completion, Token
from inferlab.engine.drafting import LookupDrafter, ModelDrafter, Speculation
from inferlab.engine.loading import load_draft, load_runner
from inferlab.engine.runner import Feed, Runner, Stepper
from inferlab.engine.sampler import SamplerState, sample
from inferlab.engine.tokenizer import Tokenizer, share_with_draft
from inferlab.engine.verification import Proposal, next_tokens
from inferlab.errors import InputError
from inferlab.hardware.device import Device
from inferlab.serving.blocks import BlockPool
from inferlab.serving.limits import StepLimits
from inferlab.serving.request import Request
from inferlab.serving.scheduler import Scheduler

if TYPE_CHECKING:
    from inferlab.engine.settings import EngineSettings, SamplerSettings

BLOCK_SIZE = 16
NO_DRAFT = Proposal([])


def context_limit(settings: "EngineSettings", tokenizer: Tokenizer) -> int:
    """The most tokens that a prompt and its answer may have together."""
    blocks = settings.kv_blocks and settings.kv_blocks * BLOCK_SIZE
    return min(filter(None, (settings.max_model_len, tokenizer.max_context, blocks)))


class Limits(NamedTuple):
    max_num_seqs: int
    max_num_batched_tokens: int
    max_length: int
    kv_blocks: int | None = None

    @classmethod
    def of(cls, settings: "EngineSettings", max_length: int) -> "Limits":
        return cls(settings.max_num_seqs, settings.max_num_batched_tokens, max_length, settings.kv_blocks)

    def reserve_on(self, runner: Runner) -> None:
        runner.reserve(self.max_num_seqs, self.max_length, self.max_num_batched_tokens)


def _completions(requests: list[Request]) -> list[Completion]:
    """The scheduler hands back what it was given."""
    return cast(list[Completion], list(requests))


class Batcher:
    """Token ids in, token ids out."""

    def __init__(
        self,
        runner: Stepper,
        limits: Limits,
        end_ids: frozenset[int] = frozenset(),
        speculation: Speculation | None = None,
    ) -> None:
        """The runner, and a draft's, have reserved room for the limits."""
        self.runner, self.max_length, self._end_ids = runner, limits.max_length, end_ids
        self._speculation, self.speculates = speculation, speculation is not None
        blocks = limits.kv_blocks or limits.max_num_seqs * -(-limits.max_length // BLOCK_SIZE)
        self.scheduler = Scheduler(
            StepLimits(limits.max_num_seqs, limits.max_num_batched_tokens), BlockPool(blocks, BLOCK_SIZE)
        )

    def running(self) -> list[Completion]:
        return _completions(self.scheduler.running)

    @torch.inference_mode()
    def step(self) -> list[Completion]:
        """Run one step, and return the completions that gained tokens."""
        chunks = [(request, request.scheduled) for request in _completions(self.scheduler.schedule())]
        for request in _completions(self.scheduler.preempted):
            self._close(request)
        if not chunks:
            return []
        proposals = self._speculation.drafter.propose(chunks) if self._speculation else {}
        feeds = []
        for request, count in chunks:
            request.cached = request.cached or self.runner.open()
            end, drafted = request.computed + count, proposals.get(request, NO_DRAFT).tokens
            keep = 1 + len(drafted) if end >= request.length else 0
            feeds.append(Feed(request.cached, request.token_ids[request.computed : end] + drafted, keep))
        logits = self.runner.step(feeds)
        advanced = [request for request, _ in chunks if self.scheduler.complete(request)]
        self._draw(logits, advanced, [proposals.get(request, NO_DRAFT) for request in advanced])
        for request in advanced:
            if self._speculation:
                self._roll_back(request)
            if reason := self._why_it_ends(request):
                self.finish(request, reason)
            elif self._speculation:
                drafter, k = self._speculation
                request.drafts = drafter.offer(request, min(k, request.room_for_drafts()))
        return advanced

    def _draw(self, logits: Tensor, requests: list[Completion], proposals: list[Proposal]) -> None:
        """Place by place, so that each token's penalties see the drafts that stood before it."""
        rows = list(accumulate((1 + len(each.tokens) for each in proposals), initial=0))
        undecided, place = list(range(len(requests))), 0
        while undecided:
            own = [requests[each] for each in undecided]
            own_logits = logits
            if len(own) < len(logits):
                own_logits = logits[self.runner.device.send([rows[each] + place for each in undecided])]
            states = [request.sampler for request in own]
            ids = next_tokens(own_logits, states, [proposals[each] for each in undecided], place)
            for request, token in zip(own, _tokens(own_logits, ids, own), strict=True):
                request.output.append(token)
                request.token_ids.append(token.id)
                request.sampler.history.append(token.id)
                request.gained = place + 1
            undecided = [
                each
                for each in undecided
                if proposals[each].tokens[place : place + 1] == requests[each].token_ids[-1:]
                and not self._why_it_ends(requests[each])
            ]
            place += 1

    def _roll_back(self, request: Completion) -> None:
        self.scheduler.accept(request, request.gained - 1)
        if request.cached:
            request.cached.length = request.computed

    def _why_it_ends(self, request: Completion) -> str | None:
        if request.token_ids[-1] in self._end_ids and not request.ignore_eos:
            return "stop"
        return "length" if len(request.output) == request.max_new_tokens else None

    def finish(self, request: Completion, reason: str) -> None:
        if request.finish_reason is None:
            request.finish_reason = reason
            self.scheduler.remove(request)
            self._close(request)

    def run(self, requests: Iterable[Completion]) -> Iterator[Completion]:
        """Each request as it finishes."""
        for request in requests:
            self.scheduler.add(request)
        while len(self.scheduler):
            yield from (request for request in self.step() if request.finish_reason)

    def _close(self, request: Completion) -> None:
        if request.cached is not None:
            self.runner.close(request.cached)
            request.cached = None
        if self._speculation:
            self._speculation.drafter.forget(request)


class Engine(Batcher):
    runner: Runner

    def __init__(
        self,
        runner: Runner,
        tokenizer: Tokenizer,
        settings: "EngineSettings",
        k: int = 0,
        draft: Runner | None = None,
    ) -> None:
        """With a `k` it speculates: by the `draft`, or without one by looking n-grams up."""
        limits = Limits.of(settings, context_limit(settings, tokenizer))
        limits.reserve_on(runner)
        if draft:
            limits.reserve_on(draft)
        drafter = ModelDrafter(draft, runner.shape.vocab_size) if draft else LookupDrafter()
        super().__init__(runner, limits, tokenizer.end_ids, Speculation(drafter, k) if k else None)
        self.tokenizer = tokenizer

    @classmethod
    def load(
        cls, folder: Path, settings: "EngineSettings", device: Device, k: int = 0, draft: Path | None = None
    ) -> "Engine":
        tokenizer = Tokenizer(folder)
        if draft:
            share_with_draft(tokenizer, Tokenizer(draft), settings.model, f"in {draft}")
        runner = load_runner(folder, device)
        return cls(runner, tokenizer, settings, k, load_draft(draft, device) if draft else None)

    def prepare(
        self,
        prompt: Sequence[int],
        max_new_tokens: int,
        settings: "SamplerSettings",
        seed: int,
        top_logprobs: int = 0,
        ignore_eos: bool = False,
    ) -> Completion:
        """A checked request, ready for `scheduler.add`."""
        if not prompt or min(prompt) < 0 or max(prompt) >= self.runner.shape.vocab_size:
            raise InputError("The prompt is empty, or has a token id outside the vocabulary.")
        if not 0 < max_new_tokens <= self.max_length - len(prompt):
            raise InputError(
                f"A prompt of {len(prompt)} tokens and {max_new_tokens} new ones do not fit "
                f"the context of {self.max_length}."
            )
        breakers = self.tokenizer.containing(
            settings.dry_sequence_breakers if settings.dry_multiplier else ()
        )
        state = SamplerState(settings, prompt, seed, breakers)
        return Completion(prompt, max_new_tokens, state, top_logprobs, ignore_eos)


def draw_on_device(logits: Tensor, states: Sequence[SamplerState]) -> Tensor:
    return _with_logprobs(logits, sample(logits, states), 0)


def _with_logprobs(logits: Tensor, tokens: Tensor, alternatives: int) -> Tensor:
    """[2, sequences, 1 + alternatives]: the ids of the drawn token and the likeliest ones, and their logprobs."""
    ids = tokens[:, None]
    if alternatives:
        ids = torch.cat([ids, logits.topk(alternatives).indices], 1)
    return torch.stack([ids.double(), logits.log_softmax(-1).gather(1, ids).double()])


def _tokens(logits: Tensor, ids: Tensor, requests: list[Completion]) -> list[Token]:
    most = min(logits.shape[1], max(request.top_logprobs for request in requests))
    # This copy to the host is a plain step's only wait for the device.
    host_ids, host_logprobs = _with_logprobs(logits, ids, most).tolist()
    drawn = []
    for request, row_ids, row_logprobs in zip(requests, host_ids, host_logprobs, strict=True):
        chosen, *top = zip(map(int, row_ids), row_logprobs, strict=True)
        drawn.append(Token(*chosen, top[: request.top_logprobs]))
    return drawn
