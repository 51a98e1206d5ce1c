"""Steps of the sizes that the loads will take, on made-up tokens and apart from any load."""

import random
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import torch

from inferlab.engine.batching import draw_on_device
from inferlab.engine.runner import Feed, Runner
from inferlab.engine.sampler import SamplerState
from inferlab.engine.settings import SamplerSettings
from inferlab.hardware.timers import WallTimer
from inferlab.records.journal import progress
from inferlab.records.tables import Row
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.settings import Loads

LONE_SAMPLES, SAMPLES, LONG_STEP_SAMPLES, PREFILL_SAMPLES = 30, 5, 3, 2
LONG_STEP_TOKENS = 16


class Size(NamedTuple):
    model: str
    sequences: int
    each: int
    """New tokens of each sequence."""
    is_prefill: bool = False

    def samples(self) -> int:
        """A long step averages out more of the machine's noise by itself. A lone request repeats one size, so
        that size's error is not averaged with others'."""
        if self.is_prefill:
            return PREFILL_SAMPLES
        if self.sequences == 1:
            return LONE_SAMPLES
        return LONG_STEP_SAMPLES if self.sequences * self.each >= LONG_STEP_TOKENS else SAMPLES

    def columns(self) -> Row:
        tokens = self.sequences * self.each
        logit_rows = self.sequences if self.is_prefill or self.model == "draft" else tokens
        return {"model": self.model, "sequences": self.sequences, "tokens": tokens, "logit_rows": logit_rows}


def _sizes(bench: Bench, levels: Sequence[int], prompt_tokens: int, budget: int) -> list[Size]:
    """A batch shrinks as its requests end, so the levels alone would not do."""
    most, decoding = max(levels), bench.decoding
    batches = sorted({*levels, *(2**power for power in range(most.bit_length()))})
    verified = sorted({1, *(min(k + 1, decoding.max_new_tokens) for k in decoding.k)})
    chunk = min(prompt_tokens, budget)
    sizes = []
    for model in bench.runners():
        sizes += [
            Size(model, batch, each)
            for batch in batches
            for each in (verified if model == "target" else (1, 2))
        ]
        sizes += [Size(model, batch, chunk, is_prefill=True) for batch in {1, min(most, budget // chunk)}]
    return sizes


@torch.inference_mode()
def _step(runner: Runner, size: Size, context: int, state: SamplerState) -> object:
    keep = size.columns()["logit_rows"] // size.sequences
    with ExitStack() as stack:
        sequences = [stack.enter_context(runner.sequence()) for _ in range(size.sequences)]
        rng, feeds = random.Random(0), []
        for sequence in sequences:
            sequence.length = 0 if size.is_prefill else context
            # Unlike tokens, so that they reach as many experts as real ones would.
            feeds.append(Feed(sequence, rng.choices(range(runner.shape.vocab_size), k=size.each), keep))
        logits = runner.step(feeds)
        return draw_on_device(logits, [state] * len(logits)).tolist()


def measure_step_costs(bench: Bench, settings: Loads, levels: Sequence[int]) -> list[Row]:
    decoding, runners = bench.decoding, bench.runners()
    prompt_tokens = round(statistics.mean(map(len, bench.prompts.values())))
    context = prompt_tokens + decoding.max_new_tokens // 2
    budget = settings.budget(max(levels), max(decoding.k))
    sizes = _sizes(bench, levels, prompt_tokens, budget)
    for runner in runners.values():
        runner.reserve(max(levels), context + max(decoding.k) + 1, budget)
        runner.store.memory.zero_()  # untouched pages would all be one page, always in the cache
    state = SamplerState(SamplerSettings(temperature=decoding.temperature), [0], 0)
    for model, runner in runners.items():  # a warm-up
        _step(runner, Size(model, 1, 2), context, state)
    timer, rng = WallTimer(bench.device), random.Random(0)
    visits = [(size, sample) for size in sizes for sample in range(size.samples())]
    visits.sort(
        key=lambda visit: (visit[1] + rng.random()) / visit[0].samples()
    )  # each size over the whole time
    return [
        size.columns()
        | {
            "sample": sample,
            "read_bytes": runners[size.model].weight_bytes(),
            "time_ms": timer.milliseconds(partial(_step, runners[size.model], size, context, state)),
        }
        for size, sample in progress(visits, "Step costs")
    ]
