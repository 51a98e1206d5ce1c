"""The sweep: every method and k beside the baseline, prompt by prompt, in one process."""

import random
from functools import partial

from inferlab.formats.prompts import Prompt
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row
from inferlab.studies.speculative.bench import Bench


def _measure(bench: Bench, prompt: Prompt, method: str, k: int, repeat: int) -> list[Row]:
    """The run's row, then a row for each of its rounds."""
    result = bench.run(prompt, method, k, repeat)
    run = {
        "prompt_tokens": len(bench.prompts[prompt]),
        "token_ids": result.token_ids,
        "margins": result.margins,
        "text": bench.tokenizer.decode(result.token_ids),
        "target_calls": 1 + len(result.rounds),
        "prefill_s": result.prefill_s,
        "draft_prefill_s": result.draft_prefill_s if k else None,
        "draft_s": sum(each.draft_s for each in result.rounds) if k else None,
        "verify_s": sum(each.verify_s for each in result.rounds),
        "total_s": result.total_s,
    }
    return [run, *(each._asdict() | {"round": index} for index, each in enumerate(result.rounds))]


def sweep(bench: Bench, repeats: int, journal: Journal) -> tuple[list[Row], list[Row]]:
    """Runs and rounds. A prompt's settings run back to back in a random order, so drift hits all alike."""
    settings = [
        ("baseline", 0),
        *((method, k) for method in bench.decoding.methods for k in bench.decoding.k),
    ]
    for method in ("baseline", *bench.decoding.methods):  # a warm-up, discarded
        bench.run(next(iter(bench.prompts)), method, max(bench.decoding.k), tokens=max(bench.decoding.k) + 2)
    rng = random.Random(0)
    cells = [
        (prompt, method, k, repeat)
        for repeat in range(repeats)
        for prompt in bench.prompts
        for method, k in rng.sample(settings, len(settings))
    ]
    runs, rounds = [], []
    for prompt, method, k, repeat in progress(cells, "Speculation"):
        cell = {
            "prompt_id": prompt.id,
            "category": prompt.category,
            "method": method,
            "k": k,
            "repeat": repeat,
        }
        run, *its_rounds = journal.once(cell, partial(_measure, bench, prompt, method, k, repeat))
        runs.append(cell | run)
        rounds += [cell | each for each in its_rounds]
    return runs, rounds
