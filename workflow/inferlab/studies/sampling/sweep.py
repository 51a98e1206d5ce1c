"""The answers that have been given, and those that are due next."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from inferlab.engine.settings import SamplerSettings
from inferlab.records.journal import Journal
from inferlab.records.tables import Row
from inferlab.studies.sampling.analyze import race_of, score_answer
from inferlab.studies.sampling.plan import Cell
from inferlab.studies.sampling.race import first_round


class Order(NamedTuple):
    setting: str
    sampler: SamplerSettings
    cell: Cell

    def key(self) -> tuple[str, str, int]:
        return self.setting, self.cell.prompt.id, self.cell.sample


class Sweep:
    def __init__(
        self,
        cells: Sequence[Cell],
        samplers: Mapping[str, SamplerSettings],
        stops_early: bool,
        given: Iterable[Row] = (),
    ) -> None:
        self.cells, self._samplers = cells, samplers
        self._least = first_round(len(cells)) if stops_early else len(cells)
        self._given = {(row["setting"], row["prompt_id"], row["sample"]): row for row in given}
        self._answers: dict[str, list[Row]] = {name: [] for name in samplers}
        self._scores: dict[str, list[Row]] = {name: [] for name in samplers}
        self._line_up()

    def _order(self, name: str, place: int) -> Order:
        return Order(name, self._samplers[name], self.cells[place])

    def _line_up(self) -> None:
        for name, answers in self._answers.items():
            for place in range(len(answers), len(self.cells)):
                if (row := self._given.get(self._order(name, place).key())) is None:
                    break
                answers.append(row | self.cells[place].columns() | {"setting": name, "place": place})
                self._scores[name].append(score_answer(answers[-1]) | {"sample": self.cells[place].sample})

    def _up_to(self, counts: Mapping[str, int]) -> list[Order]:
        return [
            self._order(name, place)
            for name in counts
            for place in range(len(self._answers[name]), counts[name])
        ]

    def first_round(self) -> list[Order]:
        return self._up_to(dict.fromkeys(self._samplers, self._least))

    def next_round(self) -> list[Order]:
        return self.first_round() or self._up_to(
            race_of(self._scores, self._samplers, len(self.cells)).next_round()
        )

    def take(self, orders: Sequence[Order], journal: Journal) -> None:
        self._given |= {order.key(): journal[order.key()][0] for order in orders}
        self._line_up()

    def answers(self) -> list[Row]:
        return [row for answers in self._answers.values() for row in answers]
