"""Every setting beside plain decoding, from a fixed number of users who each send their next request at once."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from inferlab.engine.batching import Batcher, Limits
from inferlab.engine.completion import Completion
from inferlab.engine.drafting import Drafter, LookupDrafter, ModelDrafter, Speculation
from inferlab.engine.kv_store import store_bytes
from inferlab.engine.runner import Runner
from inferlab.engine.sampler import SamplerState
from inferlab.engine.settings import SamplerSettings
from inferlab.formats.prompts import Prompt
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.settings import Loads

CACHE_SHARE = 0.5  # of the free memory, for the settings that take turns


class Load(NamedTuple):
    concurrency: int
    method: str
    k: int


@dataclass
class Sent:
    prompt: Prompt
    sent_s: float
    ttft_s: float | None = None
    share_s: float = 0


def prompts_at(bench: Bench, level: int) -> list[Prompt]:
    """As many for each user, or the last few would run at a lower concurrency."""
    return list(bench.prompts)[: len(bench.prompts) // level * level]


def runners_of(bench: Bench) -> dict[str, Runner]:
    return {"target": bench.target} | ({"draft": bench.draft.runner} if bench.draft else {})


def _loads_at(bench: Bench, level: int) -> list[Load]:
    settings = [Load(level, method, k) for method in bench.decoding.methods for k in bench.decoding.k]
    return [Load(level, "baseline", 0), *settings]


class Run:
    """One load on a clock of its own, which moves only during its steps."""

    def __init__(self, bench: Bench, load: Load, limits: Limits, repeat: int) -> None:
        self._bench, self._load, self._repeat = bench, load, repeat
        drafter: Drafter = LookupDrafter()
        if load.method == "draft":
            drafter = ModelDrafter(runners_of(bench)["draft"], bench.target.shape.vocab_size)
        speculation = Speculation(drafter, load.k) if load.k else None
        self._batcher = Batcher(bench.target, limits, bench.tokenizer.end_ids, speculation)
        self._unsent = prompts_at(bench, load.concurrency)
        self._in_flight: dict[Completion, Sent] = {}
        self._clock_s = 0.0
        self.tokens = 0
        self.requests: list[Row] = []
        self.steps: list[Row] = []

    def is_done(self) -> bool:
        return not self._unsent and not self._in_flight

    def step(self) -> None:
        while self._unsent and len(self._in_flight) < self._load.concurrency:
            self._send(self._unsent.pop(0))
        start = time.perf_counter()
        advanced = self._batcher.step()
        self._bench.target.device.synchronize()
        step_s = time.perf_counter() - start
        self._clock_s += step_s
        self.steps.append({"step": len(self.steps), "time_s": step_s, "in_flight": len(self._in_flight)})
        for sent in self._in_flight.values():
            sent.share_s += step_s / len(self._in_flight)
        for request in advanced:
            self._receive(request)

    def _send(self, prompt: Prompt) -> None:
        decoding, tokens = self._bench.decoding, self._bench.prompts[prompt]
        settings = SamplerSettings(temperature=decoding.temperature)
        state = SamplerState(settings, tokens, self._bench.seed(prompt, self._repeat))
        request = Completion(tokens, decoding.max_new_tokens, state, top_logprobs=0, ignore_eos=False)
        self._batcher.scheduler.add(request)
        self._in_flight[request] = Sent(prompt, self._clock_s)

    def _receive(self, request: Completion) -> None:
        sent = self._in_flight[request]
        self.tokens += request.gained
        sent.ttft_s = sent.ttft_s or self._clock_s - sent.sent_s
        if request.finish_reason:
            del self._in_flight[request]
            times = {"ttft_s": sent.ttft_s, "e2e_s": self._clock_s - sent.sent_s, "share_s": sent.share_s}
            answer = {"prompt_id": sent.prompt.id, "token_ids": [token.id for token in request.output]}
            self.requests.append(answer | times)


def _in_turns(bench: Bench, loads: Sequence[Load], limits: Limits, repeat: int) -> list[Row]:
    """The one that is furthest behind takes the next step, so a change in the machine's speed hits all alike."""
    for runner in runners_of(bench).values():
        runner.reserve(len(loads) * limits.max_num_seqs, limits.max_length, limits.max_num_batched_tokens)
        runner.store.memory.zero_()  # a CPU pays for a page when it is first written, which a server did long ago
    runs, rng = [Run(bench, load, limits, repeat) for load in loads], random.Random(repeat)
    while going := [run for run in runs if not run.is_done()]:
        min(going, key=lambda run: (run.tokens, rng.random())).step()
    return [
        {"load": load._asdict() | {"repeat": repeat}, "requests": run.requests, "steps": run.steps}
        for load, run in zip(loads, runs, strict=True)
    ]


def _groups(bench: Bench, loads: list[Load], length: int) -> Iterator[list[Load]]:
    """As many as have room for their caches side by side."""
    device, runners = bench.target.device, runners_of(bench).values()
    for runner in runners:
        runner.release()
    needs_bytes = sum(store_bytes(runner.shape, loads[0].concurrency, length, device) for runner in runners)
    device.require_room(needs_bytes, f"The KV cache for {loads[0].concurrency} requests of {length} tokens")
    size = max(1, int(CACHE_SHARE * device.free_bytes() // needs_bytes))
    return (loads[start : start + size] for start in range(0, len(loads), size))


def _measure_level(bench: Bench, settings: Loads, level: int, repeat: int) -> list[Row]:
    length = max(map(len, bench.prompts.values())) + bench.decoding.max_new_tokens
    limits = Limits(level, settings.budget(level, max(bench.decoding.k)), length)
    groups = _groups(bench, _loads_at(bench, level), length)
    return [row for loads in groups for row in _in_turns(bench, loads, limits, repeat)]


def measure_loads(
    bench: Bench, settings: Loads, levels: Sequence[int], journal: Journal
) -> tuple[list[Row], list[Row]]:
    """The requests and the steps."""
    requests, steps = [], []
    cells = [(level, repeat) for repeat in range(settings.repeats) for level in levels]
    for cell in progress(cells, "Speculation under load"):
        for run in journal.once(cell, partial(_measure_level, bench, settings, *cell)):
            requests += [run["load"] | row for row in run["requests"]]
            steps += [run["load"] | row for row in run["steps"]]
    return requests, steps


def work_of(bench: Bench, settings: Loads, levels: Sequence[int]) -> list[Row]:
    return [
        load._asdict()
        | {
            "max_num_batched_tokens": settings.budget(level, max(bench.decoding.k)),
            "prompt_ids": [prompt.id for prompt in prompts_at(bench, level)],
            "prompt_tokens": [len(bench.prompts[prompt]) for prompt in prompts_at(bench, level)],
        }
        for level in levels
        for load in _loads_at(bench, level)
    ]
