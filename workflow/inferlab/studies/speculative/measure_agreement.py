"""Acceptance for every k at once: what the draft and the lookup would have proposed along each plain answer."""

import random
from functools import partial

import pandas as pd
import torch

from inferlab.engine.batching import Limits
from inferlab.engine.drafting import draft_logits
from inferlab.engine.lookup import PromptLookup
from inferlab.engine.runner import Feed, Runner
from inferlab.engine.sampler import distribution
from inferlab.formats.prompts import Prompt
from inferlab.hardware.ceilings import ceiling_workloads
from inferlab.hardware.device import Device
from inferlab.hardware.timers import WallTimer
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.tokens import matching
from inferlab.studies.speculative.turns import BASELINE, Turns

BANDWIDTH_SAMPLES = 9


def _logits_along(bench: Bench, runner: Runner, prompt: Prompt, answer: list[int]) -> torch.Tensor:
    with runner.sequence() as sequence:
        feed = Feed(sequence, bench.prompts[prompt] + answer[:-1], keep=len(answer))
        return draft_logits(runner, [feed], bench.vocab_size)


def _draft_acceptance(bench: Bench, draft: Runner, prompt: Prompt, answer: list[int]) -> list[float]:
    """For each token of the answer, the chance that it would have come from an accepted draft."""
    drafted, sampler = _logits_along(bench, draft, prompt, answer), bench.sampler(prompt, 0)
    tokens = torch.tensor(answer, device=drafted.device)
    if sampler.settings.is_greedy:
        return (drafted.argmax(-1) == tokens).float().tolist()
    p, q = (
        distribution(logits, [sampler] * len(answer)).gather(1, tokens[:, None])[:, 0]
        for logits in (_logits_along(bench, bench.target, prompt, answer), drafted)
    )
    return (q / p).clamp(max=1).tolist()


@torch.inference_mode()
def _score(bench: Bench, prompt: Prompt, answer: list[int]) -> list[Row]:
    acceptance = _draft_acceptance(bench, bench.draft, prompt, answer) if bench.draft else None
    lookup, text, rows = PromptLookup(), list(bench.prompts[prompt]), []
    for position, token in enumerate(answer):
        proposed = lookup.continuation(text, max(bench.decoding.k))
        matches = matching(proposed, answer[position : position + len(proposed)])
        rows.append(
            {"prompt_id": prompt.id, "position": position, "token_id": token}
            | {"draft_acceptance": acceptance and acceptance[position]}
            | {"lookup_matches": matches if proposed else None}
        )
        text.append(token)
    return rows


def measure_agreement(bench: Bench, runs: pd.DataFrame | None, journal: Journal) -> list[Row]:
    """The plain answers are those of `runs`, where there are any. Greedy ones are then scored without the target."""
    length = bench.max_length()
    if runs is None:
        turns = Turns(bench, [BASELINE], Limits(1, length, length))
    else:
        plain = runs[(runs["k"] == 0) & (runs["repeat"] == 0)].set_index("prompt_id")["token_ids"]
        for runner in bench.runners().values() if bench.decoding.temperature else filter(None, [bench.draft]):
            runner.reserve(1, length)

    def score(prompt: Prompt) -> list[Row]:
        if runs is None:
            return _score(bench, prompt, turns.run([prompt], 0)[0].requests[0].token_ids())
        return _score(bench, prompt, plain[prompt.id].tolist())

    return [
        row
        for each in progress(bench.prompts, "Scoring")
        for row in journal.once(each.id, partial(score, each))
    ]


def measure_bandwidth(device: Device) -> list[Row]:
    reads = [(each, each.prepare()) for each in ceiling_workloads(device) if each.resource == "bandwidth"]
    timer, rng = WallTimer(device), random.Random(0)
    rows: list[Row] = [
        {"work": ceiling.kernel, "tokens": 0, "read_bytes": ceiling.amount}
        | {"sample": sample, "time_ms": timer.milliseconds(work)}
        for sample in range(-1, BANDWIDTH_SAMPLES)
        for ceiling, work in rng.sample(reads, len(reads))
    ]
    return [row for row in rows if row["sample"] >= 0]  # the first pass is a warm-up
