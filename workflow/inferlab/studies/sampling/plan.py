"""The prompts and seeds that every setting goes through, and their order."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inferlab.formats.prompts import Prompt, first_of_each, in_turns, read_prompt_file
from inferlab.records.tables import Row
from inferlab.studies.sampling.expectations import Expected, expected_of
from inferlab.studies.sampling.lengths import Length, length_of
from inferlab.studies.sampling.race import LEAST_PAIRS
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.tables import AT_RISK, HEALTHY, JSON, UNKNOWN
from inferlab.studies.sampling.verdicts import verdict_of

PROMPTS_OF_A_LOG, HEALTHY_SHARE, LEAST_HEALTHY = 64, 0.25, 8
EARLY_JSON_PROMPTS = 4


class Cell(NamedTuple):
    prompt: Prompt
    sample: int
    seed: int
    length: Length
    expected: Expected
    population: str | None = None

    def columns(self) -> Row:
        prompt = self.prompt
        labels = {"prompt_id": prompt.id, "language": prompt.language, "category": prompt.category}
        asked = {"sample": self.sample, "seed": self.seed, "expected": self.expected.to_json()}
        return labels | asked | {"population": self.population}


def seed_of(seed: int, sample: int | str, prompt: Prompt) -> int:
    """From the prompt's id, so adding a prompt leaves the other answers as they were."""
    return zlib.crc32(f"{seed}/{sample}/{prompt.id}".encode()) >> 1


def shuffled(prompts: Iterable[Prompt], seed: int) -> list[Prompt]:
    return sorted(prompts, key=lambda prompt: seed_of(seed, 0, prompt))


def population_of(prompt: Prompt) -> str:
    """One choice that loops puts its prompt at risk."""
    verdicts = {verdict_of(answer).loops for answer in prompt.chat.answers}
    return AT_RISK if True in verdicts else HEALTHY if False in verdicts else UNKNOWN


def expectation(prompt: Prompt) -> Expected:
    ended = (answer for answer in prompt.chat.answers if answer.finish_reason != "length" and answer.text)
    return expected_of(prompt, next(ended, None))


def _most_at_risk(prompts: Sequence[Prompt], limit: int) -> dict[Prompt, str | None]:
    """Those that looped, and some that did not, to show what a cure costs."""
    found: dict[str, list[Prompt]] = {AT_RISK: [], HEALTHY: [], UNKNOWN: []}
    for prompt in in_turns(prompts):
        found[population_of(prompt)].append(prompt)
        if min(len(found[AT_RISK]), len(found[HEALTHY])) >= limit:
            break
    others = [*found[HEALTHY], *found[UNKNOWN]]
    at_risk = found[AT_RISK][: limit - min(len(others), int(HEALTHY_SHARE * limit))]
    room = limit - len(at_risk)
    if at_risk:
        room = min(room, max(LEAST_HEALTHY, round(len(at_risk) * HEALTHY_SHARE / (1 - HEALTHY_SHARE))))
    return {prompt: population_of(prompt) for prompt in (*at_risk, *others[:room])}


def swept_prompts(prompts: Sequence[Prompt], generating: Generating) -> dict[Prompt, str | None]:
    """With what each did in the log, if the file is one."""
    if not any(prompt.chat.answers for prompt in prompts):
        return dict.fromkeys(first_of_each(prompts, generating.max_prompts))
    return _most_at_risk(shuffled(prompts, generating.seed), generating.max_prompts or PROMPTS_OF_A_LOG)


def _mixed(swept: dict[Prompt, str | None], generating: Generating) -> list[Prompt]:
    """So that the prompts before any stop stand for them all, and have a few that ask for JSON."""
    groups, places = defaultdict(list), {}
    for prompt in shuffled(swept, generating.seed):
        groups[swept[prompt], prompt.category == JSON].append(prompt)
    for (_, is_json), group in groups.items():
        for rank, prompt in enumerate(group):
            places[prompt] = (rank + 0.5) * len(swept) / len(group)
            if is_json and rank < EARLY_JSON_PROMPTS:
                places[prompt] = min(places[prompt], (rank + 0.5) * LEAST_PAIRS / EARLY_JSON_PROMPTS)
    return sorted(places, key=places.__getitem__)


def cells_of(prompts: Sequence[Prompt], generating: Generating) -> list[Cell]:
    swept = swept_prompts(prompts, generating)
    length = length_of([prompt.chat for prompt in swept], generating.max_new_tokens)
    expected = {prompt: expectation(prompt) for prompt in _mixed(swept, generating)}
    return [
        Cell(prompt, sample, seed_of(generating.seed, sample, prompt), length, own, swept[prompt])
        for sample in range(generating.samples)
        for prompt, own in expected.items()
    ]


def plan_cells(path: str, generating: Generating) -> list[Cell]:
    return cells_of(read_prompt_file(path, generating.layout).prompts, generating)
