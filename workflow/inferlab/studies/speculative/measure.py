"""Concurrency 1, where every step belongs to one request, so that its rounds can be told apart."""

from functools import partial

from inferlab.engine.batching import Limits
from inferlab.formats.prompts import Prompt
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.tokens import matching
from inferlab.studies.speculative.turns import Round, Run, Turns, settings_of


def _round(own: Round) -> Row:
    accepted = matching(own.drafted, own.emitted)
    return {
        "drafted": len(own.drafted),
        "accepted": accepted,
        # What was drafted past an end token was neither accepted nor rejected.
        "rejected": accepted < min(len(own.drafted), len(own.emitted)),
        "emitted": len(own.emitted),
        "draft_s": own.draft_s,
        "verify_s": own.verify_s,
    }


def _row(bench: Bench, run: Run) -> Row:
    (sent,), speculates = run.requests, run.setting.k > 0
    prefill, *rounds = sent.rounds
    return run.setting._asdict() | {
        "prompt_tokens": sent.completion.prompt_tokens,
        "token_ids": sent.token_ids(),
        "margins": [token.alternatives[0][1] - token.alternatives[1][1] for token in sent.completion.output],
        "text": bench.tokenizer.decode(sent.token_ids()),
        "target_calls": len(run.steps),
        "prefill_s": prefill.verify_s,
        "draft_prefill_s": prefill.draft_s if speculates else None,
        "draft_s": sum(each.draft_s for each in rounds) if speculates else None,
        "verify_s": sum(each.verify_s for each in rounds),
        "total_s": sent.e2e_s,
        "rounds": list(map(_round, rounds)),
    }


def sweep(bench: Bench, repeats: int, journal: Journal) -> tuple[list[Row], list[Row]]:
    """The runs and their rounds."""
    most_drafted, length = max(bench.decoding.k), bench.max_length()
    turns = Turns(bench, settings_of(bench.decoding), Limits(1, length, length), top_logprobs=2)
    turns.run(list(bench.prompts)[:1], 0, most_tokens=most_drafted + 2)  # a warm-up

    def measure(prompt: Prompt, repeat: int) -> list[Row]:
        return [_row(bench, run) for run in turns.run([prompt], repeat)]

    runs, rounds = [], []
    cells = [(prompt, repeat) for repeat in range(repeats) for prompt in bench.prompts]
    for prompt, repeat in progress(cells, "Speculation"):
        cell = {"prompt_id": prompt.id, "category": prompt.category, "repeat": repeat}
        for run in journal.once(cell, partial(measure, prompt, repeat)):
            key = cell | {"method": run["method"], "k": run["k"]}
            rounds += [key | {"round": index} | each for index, each in enumerate(run.pop("rounds"))]
            runs.append(cell | run)
    return runs, rounds
