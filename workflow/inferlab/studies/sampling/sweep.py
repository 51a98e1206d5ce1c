"""The answers that have been given, and those that are due next."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
    pool: str | None = None
    """Of an answer for the checks."""

    def key(self) -> tuple[str, str, int, str | None]:
        return self.setting, self.cell.prompt.id, self.cell.sample, self.pool


class Rounds(NamedTuple):
    """Orders are asked for until there are none, and each round's answers are handed back."""

    next_round: Callable[[], list[Order]]
    take: Callable[[Sequence[Order], Journal], None]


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
        self._given = self._usable(given)
        self._answers: dict[str, list[Row]] = {name: [] for name in samplers}
        self.scores: dict[str, list[Row]] = {name: [] for name in samplers}
        self._line_up()

    def _usable(self, given: Iterable[Row]) -> dict[tuple[str, str, int, str | None], Row]:
        """A stored answer that does not say what was expected of it was asked for without its chat's tools."""
        with_tools = {
            cell.prompt.id
            for cell in self.cells
            if cell.sample == 0 and (cell.prompt.chat.uses_tools or cell.prompt.chat.options())
        }
        return {
            (row["setting"], row["prompt_id"], row["sample"], None): row
            for row in given
            if isinstance(row.get("expected"), str) or row["prompt_id"] not in with_tools
        }

    def _order(self, name: str, place: int) -> Order:
        return Order(name, self._samplers[name], self.cells[place])

    def _line_up(self) -> None:
        for name, answers in self._answers.items():
            for place in range(len(answers), len(self.cells)):
                if (row := self._given.get(self._order(name, place).key())) is None:
                    break
                answers.append(row | self.cells[place].columns() | {"setting": name, "place": place})
                self.scores[name].append(score_answer(answers[-1]) | {"sample": self.cells[place].sample})

    def up_to(self, counts: Mapping[str, int]) -> list[Order]:
        return [
            self._order(name, place)
            for name in counts
            for place in range(len(self._answers[name]), counts[name])
        ]

    def first_round(self) -> list[Order]:
        return self.up_to(dict.fromkeys(self._samplers, self._least))

    def next_round(self) -> list[Order]:
        return self.first_round() or self.up_to(
            race_of(self.scores, self._samplers, len(self.cells)).next_round()
        )

    def take(self, orders: Sequence[Order], journal: Journal) -> None:
        self._given |= {order.key(): journal[order.key()][0] for order in orders}
        self._line_up()

    def answers(self) -> list[Row]:
        return [row for answers in self._answers.values() for row in answers]
