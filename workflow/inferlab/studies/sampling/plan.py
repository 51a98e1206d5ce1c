"""The prompts and seeds that every setting goes through, and their order."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from inferlab.formats.prompts import Prompt, first_of_each, in_turns, read_prompt_file
from inferlab.records.tables import Row
from inferlab.studies.sampling.loops import judge
from inferlab.studies.sampling.race import LEAST_PAIRS
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.tables import AT_RISK, HEALTHY, JSON, UNKNOWN

PROMPTS_OF_A_LOG, HEALTHY_SHARE, LEAST_HEALTHY = 64, 0.25, 8
EARLY_JSON_PROMPTS = 4


class Cell(NamedTuple):
    prompt: Prompt
    sample: int
    seed: int
    population: str | None = None

    def columns(self) -> Row:
        prompt = self.prompt
        labels = {"prompt_id": prompt.id, "language": prompt.language, "category": prompt.category}
        return labels | {"sample": self.sample, "seed": self.seed, "population": self.population}


def _seed(generating: Generating, sample: int, prompt: Prompt) -> int:
    """From the prompt's id, so adding a prompt leaves the other answers as they were."""
    return zlib.crc32(f"{generating.seed}/{sample}/{prompt.id}".encode()) >> 1


def population_of(prompt: Prompt) -> str:
    loops = judge(prompt.chat.answer).loops if prompt.chat.answer else None
    return {True: AT_RISK, False: HEALTHY, None: UNKNOWN}[loops]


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
    if not any(prompt.chat.answer for prompt in prompts):
        return dict.fromkeys(first_of_each(prompts, generating.max_prompts))
    shuffled = sorted(prompts, key=lambda prompt: _seed(generating, 0, prompt))
    return _most_at_risk(shuffled, generating.max_prompts or PROMPTS_OF_A_LOG)


def _mixed(swept: dict[Prompt, str | None], generating: Generating) -> list[Prompt]:
    """So that the prompts before any stop stand for them all, and have a few that ask for JSON."""
    groups, places = defaultdict(list), {}
    for prompt in sorted(swept, key=lambda prompt: _seed(generating, 0, prompt)):
        groups[swept[prompt], prompt.category == JSON].append(prompt)
    for (_, is_json), group in groups.items():
        for rank, prompt in enumerate(group):
            places[prompt] = (rank + 0.5) * len(swept) / len(group)
            if is_json and rank < EARLY_JSON_PROMPTS:
                places[prompt] = min(places[prompt], (rank + 0.5) * LEAST_PAIRS / EARLY_JSON_PROMPTS)
    return sorted(places, key=places.__getitem__)


def plan_cells(path: str, generating: Generating) -> list[Cell]:
    swept = swept_prompts(read_prompt_file(path, generating.layout).prompts, generating)
    prompts = _mixed(swept, generating)
    return [
        Cell(prompt, sample, _seed(generating, sample, prompt), swept[prompt])
        for sample in range(generating.samples)
        for prompt in prompts
    ]
