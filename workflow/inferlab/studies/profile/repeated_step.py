"""One step of the engine, from its scheduler to the tokens on the host, that can be run again and again."""

import random

from inferlab.engine.batching import Batcher, Limits
from inferlab.engine.completion import Completion
from inferlab.engine.experts import mean_experts_touched
from inferlab.engine.greedy import GREEDY
from inferlab.engine.packing import spans_of
from inferlab.engine.runner import Runner
from inferlab.engine.sampler import SamplerState
from inferlab.hardware.noise import fill_with_noise
from inferlab.step import Step


class RepeatedStep:
    def __init__(self, runner: Runner, step: Step) -> None:
        self._runner, self._chunks = runner, step.sequences()
        runner.reserve_for(spans_of(step))
        # Untouched pages would all be one page of zeros, always in the cache.
        fill_with_noise(runner.store.memory)
        self._batcher = Batcher(runner, Limits(len(self._chunks), step.tokens(), step.longest()))
        self._sequences = [runner.open() for _ in self._chunks]
        self._requests: list[Completion] = []
        rng = random.Random(step.tokens() + step.longest())
        for chunk, sequence in zip(self._chunks, self._sequences, strict=True):
            prompt = [0] * chunk.cached + rng.choices(range(runner.shape.vocab_size), k=chunk.tokens)
            request = Completion(prompt, 2, SamplerState(GREEDY, prompt, 0), top_logprobs=0, ignore_eos=True)
            request.cached = sequence
            self._requests.append(request)
        self._batcher.scheduler.running.extend(self._requests)

    def __call__(self) -> None:
        for request, sequence, chunk in zip(self._requests, self._sequences, self._chunks, strict=True):
            request.length = request.prompt_tokens
            request.output.clear()
            request.computed = sequence.length = chunk.cached
        self._batcher.step()

    def experts_touched(self) -> float | None:
        tokens: list[int] = []
        positions: list[int] = []
        for request, chunk in zip(self._requests, self._chunks, strict=True):
            tokens += request.token_ids[chunk.cached : request.prompt_tokens]
            positions += range(chunk.cached, request.prompt_tokens)
        device = self._runner.device
        return mean_experts_touched(self._runner.network, device.send(tokens), device.send(positions))
