"""Every setting beside plain decoding, with several requests in flight."""

from collections.abc import Sequence
from functools import partial

from inferlab.engine.batching import Limits
from inferlab.formats.prompts import Prompt
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.settings import Loads
from inferlab.studies.speculative.turns import Turns, settings_of


def _prompts_at(bench: Bench, level: int) -> list[Prompt]:
    """As many for each user, or the last few would run at a lower concurrency."""
    return list(bench.prompts)[: len(bench.prompts) // level * level]


def _measure_level(bench: Bench, settings: Loads, level: int, repeat: int) -> list[Row]:
    limits = Limits(level, settings.budget(level, max(bench.decoding.k)), bench.max_length())
    return [
        {
            "load": {"concurrency": level, "repeat": repeat} | run.setting._asdict(),
            "requests": [
                {"prompt_id": sent.prompt.id, "token_ids": sent.token_ids()}
                | {"ttft_s": sent.ttft_s, "e2e_s": sent.e2e_s, "share_s": sent.share_s}
                for sent in run.requests
            ],
            "steps": [
                {"step": step, "time_s": time_s, "in_flight": in_flight}
                for step, (time_s, in_flight) in enumerate(run.steps)
            ],
        }
        for run in Turns(bench, settings_of(bench.decoding), limits).run(_prompts_at(bench, level), repeat)
    ]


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
        setting._asdict()
        | {
            "concurrency": level,
            "max_num_batched_tokens": settings.budget(level, max(bench.decoding.k)),
            "prompt_ids": [prompt.id for prompt in _prompts_at(bench, level)],
            "prompt_tokens": [len(bench.prompts[prompt]) for prompt in _prompts_at(bench, level)],
        }
        for level in levels
        for setting in settings_of(bench.decoding)
    ]
