"""Drawing how many drafted tokens stand."""

import random

from inferlab.serving.acceptance import Acceptance


class DraftDraws:
    """One stream for a whole replay. Requests take the kinds of its `Acceptance` in turn, by their row."""

    def __init__(self, acceptance: Acceptance) -> None:
        self._k = acceptance.k
        self._by_position = [list(kind.by_position) for kind in acceptance.kinds]
        self._drafting = [kind.drafting for kind in acceptance.kinds]
        self._draw = random.Random(acceptance.seed).random

    def next_drafts(self, row: int, room: int) -> int:
        drafting = self._drafting[row % len(self._drafting)]
        if drafting < 1 and self._draw() >= drafting:
            return 0
        return max(0, min(self._k, room))

    def accepted(self, row: int, drafted: int) -> int:
        by_position = self._by_position[row % len(self._by_position)]
        for position in range(drafted):
            draw, chance = self._draw(), by_position[position]
            if draw >= chance:
                return position
        return drafted
