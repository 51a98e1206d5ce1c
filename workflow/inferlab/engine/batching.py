"""Continuous batching: the scheduler picks each step's tokens, the runner runs them, the sampler draws."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from inferlab.engine.loading import load_runner
from inferlab.engine.runner import Cached, Feed, Runner
from inferlab.engine.sampler import SamplerState, sample
from inferlab.engine.tokenizer import Tokenizer
from inferlab.errors import InputError
from inferlab.hardware.device import Device
from inferlab.scheduler.blocks import BlockPool
from inferlab.scheduler.request import Request
from inferlab.scheduler.scheduler import Scheduler

if TYPE_CHECKING:
    from inferlab.engine.settings import EngineSettings, SamplerSettings

BLOCK_SIZE = 16


class Token(NamedTuple):
    id: int
    logprob: float
    """Under the unmodified model, as are the alternatives."""
    alternatives: list[tuple[int, float]]


class Completion(Request):
    def __init__(
        self,
        prompt: Sequence[int],
        max_new_tokens: int,
        sampler: SamplerState,
        top_logprobs: int,
        ignore_eos: bool,
    ) -> None:
        super().__init__(len(prompt), max_new_tokens)
        self.token_ids, self.sampler = list(prompt), sampler
        self.top_logprobs, self.ignore_eos = top_logprobs, ignore_eos
        self.output: list[Token] = []
        self.finish_reason: str | None = None
        self.cached: Cached | None = None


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


class Batcher:
    """Token ids in, token ids out."""

    def __init__(self, runner: Runner, limits: Limits, end_ids: frozenset[int] = frozenset()) -> None:
        """The runner has reserved room for the limits."""
        self.runner, self.max_length, self._end_ids = runner, limits.max_length, end_ids
        blocks = limits.kv_blocks or limits.max_num_seqs * -(-limits.max_length // BLOCK_SIZE)
        self.scheduler: Scheduler[Completion] = Scheduler(
            limits.max_num_seqs, limits.max_num_batched_tokens, BlockPool(blocks, BLOCK_SIZE)
        )

    @torch.inference_mode()
    def step(self) -> list[Completion]:
        """Run one step, and return the completions that gained a token."""
        batch = self.scheduler.schedule()
        for request in batch.preempted:
            self._close(request)
        feeds = []
        for request, count in batch.chunks:
            request.cached = request.cached or self.runner.open()
            end = request.computed + count
            feeds.append(
                Feed(request.cached, request.token_ids[request.computed : end], end == request.length)
            )
        if not feeds:
            return []
        logits = self.runner.step(feeds)
        advanced = self.scheduler.complete(batch)
        for request, token in zip(advanced, _draw(logits, advanced) if advanced else [], strict=True):
            request.output.append(token)
            request.token_ids.append(token.id)
            request.sampler.history.append(token.id)
            if token.id in self._end_ids and not request.ignore_eos:
                self.finish(request, "stop")
            elif request.generated == request.max_new_tokens:
                self.finish(request, "length")
        return advanced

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


class Engine(Batcher):
    def __init__(self, runner: Runner, tokenizer: Tokenizer, settings: "EngineSettings") -> None:
        limits = Limits.of(settings, context_limit(settings, tokenizer))
        limits.reserve_on(runner)
        super().__init__(runner, limits, tokenizer.end_ids)
        self.tokenizer = tokenizer

    @classmethod
    def load(cls, folder: Path, settings: "EngineSettings", device: Device) -> "Engine":
        return cls(load_runner(folder, device), Tokenizer(folder), settings)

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


def draw_on_device(logits: Tensor, states: Sequence[SamplerState], alternatives: int = 0) -> Tensor:
    """[2, sequences, 1 + alternatives]: the ids of the drawn token and the likeliest ones, and their logprobs."""
    tokens = sample(logits, states)[:, None]
    ids = torch.cat([tokens, logits.topk(alternatives).indices], 1) if alternatives else tokens
    return torch.stack([ids.double(), logits.log_softmax(-1).gather(1, ids).double()])


def _draw(logits: Tensor, requests: list[Completion]) -> list[Token]:
    most = min(logits.shape[1], max(request.top_logprobs for request in requests))
    # One copy to the host is the step's only wait for the device.
    host_ids, host_logprobs = draw_on_device(logits, [request.sampler for request in requests], most).tolist()
    drawn = []
    for request, row_ids, row_logprobs in zip(requests, host_ids, host_logprobs, strict=True):
        chosen, *top = zip(map(int, row_ids), row_logprobs, strict=True)
        drawn.append(Token(*chosen, top[: request.top_logprobs]))
    return drawn
