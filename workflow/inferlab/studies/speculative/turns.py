"""Settings that take turns on the batched engine, each with users who send their next prompt as the last one ends."""

import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inferlab.engine.batching import NO_DRAFT, Batcher, Limits
from inferlab.engine.completion import Completion
from inferlab.engine.drafting import Chunks, Drafter, LookupDrafter, ModelDrafter, Speculation
from inferlab.engine.kv_store import store_bytes
from inferlab.engine.verification import Proposal
from inferlab.formats.prompts import Prompt
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.clock import Clock, SharedPrefill
from inferlab.studies.speculative.settings import Decoding

CACHE_SHARE = 0.5  # of the free memory, for the settings that take turns


class Setting(NamedTuple):
    method: str
    k: int


BASELINE = Setting("baseline", 0)


def settings_of(decoding: Decoding) -> list[Setting]:
    return [BASELINE, *(Setting(method, k) for method in decoding.methods for k in decoding.k)]


class Round(NamedTuple):
    """A step in which a request gained tokens. Its times are the whole batch's."""

    drafted: list[int]
    emitted: list[int]
    draft_s: float
    verify_s: float


@dataclass
class Sent:
    prompt: Prompt
    completion: Completion
    sent_s: float = 0
    ttft_s: float = 0
    e2e_s: float = 0
    share_s: float = 0
    rounds: list[Round] = field(default_factory=list)

    def token_ids(self) -> list[int]:
        return [token.id for token in self.completion.output]


class _TimedDrafter:
    def __init__(self, drafter: Drafter, clock: Clock) -> None:
        self._drafter, self._clock = drafter, clock
        self.proposals: dict[Completion, Proposal] = {}
        self.time_s = 0.0

    def offer(self, request: Completion, most: int) -> int:
        return self._drafter.offer(request, most)

    def forget(self, request: Completion) -> None:
        self._drafter.forget(request)

    def propose(self, chunks: Chunks) -> dict[Completion, Proposal]:
        start = self._clock.now()
        self.proposals = self._drafter.propose(chunks)
        self.time_s = self._clock.now() - start
        return self.proposals


class Run:
    """One setting's load. Its own time passes only during its steps."""

    def __init__(
        self,
        setting: Setting,
        batcher: Batcher,
        drafter: _TimedDrafter,
        clock: Clock,
        unsent: list[Sent],
        users: int,
    ) -> None:
        self.setting, self.requests = setting, unsent
        self._batcher, self._drafter, self._clock, self._users = batcher, drafter, clock, users
        self._unsent = deque(unsent)
        self._in_flight: dict[Completion, Sent] = {}
        self._elapsed_s = 0.0
        self.tokens = 0
        self.steps: list[tuple[float, int]] = []
        """The time of each, and the requests in flight."""

    def is_done(self) -> bool:
        return not self._unsent and not self._in_flight

    def step(self) -> None:
        while self._unsent and len(self._in_flight) < self._users:
            sent = self._unsent.popleft()
            sent.sent_s, self._in_flight[sent.completion] = self._elapsed_s, sent
            self._batcher.scheduler.add(sent.completion)
        start = self._clock.now()
        advanced = self._batcher.step()
        step_s = self._clock.now() - start
        self._elapsed_s += step_s
        self.steps.append((step_s, len(self._in_flight)))
        for sent in self._in_flight.values():
            sent.share_s += step_s / len(self._in_flight)
        for completion in advanced:
            self._receive(self._in_flight[completion], step_s)

    def _receive(self, sent: Sent, step_s: float) -> None:
        completion, draft_s = sent.completion, self._drafter.time_s
        drafted = self._drafter.proposals.get(completion, NO_DRAFT).tokens
        sent.rounds.append(
            Round(drafted, completion.token_ids[-completion.gained :], draft_s, step_s - draft_s)
        )
        self.tokens += completion.gained
        sent.e2e_s = self._elapsed_s - sent.sent_s
        sent.ttft_s = sent.ttft_s or sent.e2e_s
        if completion.finish_reason:
            del self._in_flight[completion]


class Turns:
    """Room on the bench for as many of the settings as fit side by side."""

    def __init__(
        self, bench: Bench, settings: Sequence[Setting], limits: Limits, top_logprobs: int = 0
    ) -> None:
        self._bench, self._settings, self._limits, self._top_logprobs = bench, settings, limits, top_logprobs
        users, length, runners = limits.max_num_seqs, limits.max_length, bench.runners().values()
        for runner in runners:
            runner.release()
        needs_bytes = sum(store_bytes(runner.shape, users, length, bench.device) for runner in runners)
        bench.device.require_room(needs_bytes, f"The KV cache for {users} requests of {length} tokens")
        self._together = min(
            len(settings), max(1, int(CACHE_SHARE * bench.device.free_bytes() // needs_bytes))
        )
        for runner in runners:
            runner.reserve(self._together * users, length, limits.max_num_batched_tokens)
            runner.store.memory.zero_()  # a CPU pays for a page when it is first written, which a server did long ago

    def run(self, prompts: Sequence[Prompt], repeat: int, most_tokens: int | None = None) -> list[Run]:
        """The one that is furthest behind takes the next step, so a change in the machine's speed hits all alike."""
        bench, clock, rng = self._bench, Clock(self._bench.device), random.Random(f"{prompts[0].id} {repeat}")
        models = {role: SharedPrefill(runner, clock) for role, runner in bench.runners().items()}
        runs = []
        for setting in self._settings:
            drafter = _TimedDrafter(
                ModelDrafter(models["draft"], bench.vocab_size)
                if setting.method == "draft"
                else LookupDrafter(),
                clock,
            )
            speculation = Speculation(drafter, setting.k) if setting.k else None
            batcher = Batcher(models["target"], self._limits, bench.tokenizer.end_ids, speculation)
            unsent = [self._request(prompt, repeat, most_tokens) for prompt in prompts]
            runs.append(Run(setting, batcher, drafter, clock, unsent, self._limits.max_num_seqs))
        for first in range(0, len(runs), self._together):
            while going := [run for run in runs[first : first + self._together] if not run.is_done()]:
                min(going, key=lambda run: (run.tokens, rng.random())).step()
        return runs

    def _request(self, prompt: Prompt, repeat: int, most_tokens: int | None) -> Sent:
        bench = self._bench
        tokens = min(most_tokens or bench.decoding.max_new_tokens, bench.decoding.max_new_tokens)
        sampler = bench.sampler(prompt, repeat)
        return Sent(
            prompt, Completion(bench.prompts[prompt], tokens, sampler, self._top_logprobs, ignore_eos=False)
        )
