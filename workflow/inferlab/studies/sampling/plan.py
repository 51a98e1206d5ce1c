"""The answers that every setting must give."""

import zlib
from typing import NamedTuple

from inferlab.formats.prompts import Prompt
from inferlab.records.tables import Row
from inferlab.studies.sampling.settings import Generating


class Cell(NamedTuple):
    prompt: Prompt
    sample: int
    seed: int

    def key(self) -> list[object]:
        return [self.prompt.id, self.sample]

    def columns(self, setting: str) -> Row:
        labels = {
            "prompt_id": self.prompt.id,
            "language": self.prompt.language,
            "category": self.prompt.category,
        }
        return labels | {"setting": setting, "sample": self.sample, "seed": self.seed}


def plan_cells(prompts: list[Prompt], generating: Generating) -> list[Cell]:
    """A seed comes from the prompt's id, so adding a prompt leaves the other answers as they were."""
    return [
        Cell(prompt, sample, zlib.crc32(f"{generating.seed}/{sample}/{prompt.id}".encode()) >> 1)
        for prompt in prompts
        for sample in range(generating.samples)
    ]
