"""What predicts speculation without a sweep: one plain generation, the proposers' view of it, and step costs."""

import random
import statistics
from functools import partial

import torch
from torch import Tensor

from inferlab.engine.proposers import PromptLookup
from inferlab.engine.runner import Feed, Runner
from inferlab.formats.prompts import Prompt
from inferlab.hardware.ceilings import ceiling_workloads
from inferlab.hardware.timers import WallTimer, Work
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row
from inferlab.studies.speculative.bench import Bench

COST_SAMPLES = 9


def _draft_acceptance(bench: Bench, prompt: Prompt, answer: list[int]) -> Tensor | None:
    """For each token of the answer, the chance that it would have come from an accepted draft."""
    if bench.draft is None:
        return None
    text, draw = bench.prompts[prompt] + answer[:-1], bench.draw(prompt, 0)
    bench.draft.forget()
    drafted = bench.draft.logits(text, keep=len(answer))
    tokens = torch.tensor(answer, device=drafted.device)
    if draw.temperature == 0:
        return (drafted.argmax(-1) == tokens).float()
    with bench.target.sequence() as sequence:
        wanted = bench.target.step([Feed(sequence, text, keep=len(answer))])
    p, q = (draw.probabilities(logits).gather(1, tokens[:, None])[:, 0] for logits in (wanted, drafted))
    return (q / p).clamp(max=1)


@torch.inference_mode()
def _score(bench: Bench, prompt: Prompt) -> list[Row]:
    answer = bench.run(prompt, "baseline", 0).token_ids
    acceptance = _draft_acceptance(bench, prompt, answer)
    lookup, text, rows = PromptLookup(), list(bench.prompts[prompt]), []
    draw = bench.draw(prompt, 0)
    for position, token in enumerate(answer):
        proposed = lookup.propose(text, max(bench.decoding.k), draw).tokens
        agrees = [ours == theirs for ours, theirs in zip(proposed, answer[position:], strict=False)]
        rows.append(
            {"prompt_id": prompt.id, "position": position, "token_id": token}
            | {"draft_acceptance": None if acceptance is None else float(acceptance[position])}
            | {"lookup_matches": [*agrees, False].index(False) if proposed else None}
        )
        text.append(token)
    return rows


def measure_agreement(bench: Bench, journal: Journal) -> list[Row]:
    scored = (
        journal.once(each.id, partial(_score, bench, each)) for each in progress(bench.prompts, "Scoring")
    )
    return [row for rows in scored for row in rows]


def _step(runner: Runner, context: int, tokens: int) -> object:
    with runner.sequence() as sequence:
        sequence.length = context
        return runner.step([Feed(sequence, [0] * tokens, keep=tokens)]).argmax(-1).tolist()


def measure_costs(bench: Bench) -> list[Row]:
    """Steps of both models and reads of memory, interleaved, at a context in the middle of the runs."""
    device, decoding = bench.target.device, bench.decoding
    context = int(statistics.median(map(len, bench.prompts.values()))) + decoding.max_new_tokens // 2
    longest = min(max(decoding.k) + 1, decoding.max_new_tokens)
    steps = [("target", bench.target, tokens) for tokens in range(1, longest + 1)]
    steps += [("draft", bench.draft.runner, 1)] if bench.draft else []
    for runner in {runner for _, runner, _ in steps}:
        runner.reserve(1, max(runner.store.capacity, context + longest), longest)
    works: list[tuple[Row, Work]] = []
    for name, runner, tokens in steps:
        columns = {"work": name, "tokens": tokens, "read_bytes": runner.weight_bytes()}
        works.append((columns, partial(_step, runner, context, tokens)))
    for ceiling in ceiling_workloads(device):
        if ceiling.resource == "bandwidth":
            works.append(
                ({"work": ceiling.kernel, "tokens": 0, "read_bytes": ceiling.amount}, ceiling.prepare())
            )
    timer, rng = WallTimer(device), random.Random(0)
    rows = [
        columns | {"sample": sample, "time_ms": timer.milliseconds(work)}
        for sample in range(-1, COST_SAMPLES)
        for columns, work in rng.sample(works, len(works))
    ]
    return [row for row in rows if row["sample"] >= 0]  # the first pass is a warm-up
