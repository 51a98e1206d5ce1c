"""The sweep with its checks. The mildest cure is checked, and if it fails, the race goes on without it."""

from collections.abc import Iterable, Mapping, Sequence

from inferlab.engine.settings import SamplerSettings
from inferlab.records.journal import Journal
from inferlab.records.tables import Row
from inferlab.studies.sampling.analyze import checks_of, race_of, score_checks
from inferlab.studies.sampling.check_plan import sizes_of
from inferlab.studies.sampling.checks import Checks
from inferlab.studies.sampling.plan import Cell
from inferlab.studies.sampling.sweep import Order, Sweep


class CheckedSweep:
    def __init__(
        self,
        sweep: Sweep,
        pools: dict[str, list[Cell]],
        samplers: Mapping[str, SamplerSettings],
        margin: float,
        checks_all: bool,
    ) -> None:
        self._sweep, self._pools, self._samplers = sweep, pools, samplers
        self._margin, self._checks_all, self.sizes = margin, checks_all, sizes_of(pools)
        self._answers: dict[tuple[str, str], list[Row]] = {
            (name, pool): [] for name in samplers for pool in pools
        }

    def _orders(self, checks: Checks, names: Iterable[str]) -> list[Order]:
        counts: dict[tuple[str, str], int] = {}
        for name in names:
            for pool, count in checks.next_round(name).items():
                counts[name, pool] = count
                counts[checks.first, pool] = max(count, counts.get((checks.first, pool), 0))
        return [
            Order(name, self._samplers[name], cell, pool)
            for (name, pool), count in counts.items()
            for cell in self._pools[pool][len(self._answers[name, pool]) : count]
        ]

    def next_round(self) -> list[Order]:
        if orders := self._sweep.first_round():
            return orders
        scored = (row for rows in self._answers.values() for row in rows)
        checks = checks_of(scored, self.sizes, self._samplers, self._margin)
        if checks.is_limit_too_low() and not self._checks_all:
            return []
        race = race_of(self._sweep.scores, self._samplers, len(self._sweep.cells), checks.objections)
        due = race.others if self._checks_all else filter(None, [race.winner()])
        return self._sweep.up_to(race.next_round()) or self._orders(checks, due)

    def take(self, orders: Sequence[Order], journal: Journal) -> None:
        self._sweep.take([order for order in orders if order.pool is None], journal)
        for order in orders:
            if order.pool is not None:
                answers = self._answers[order.setting, order.pool]
                labels = {"setting": order.setting, "pool": order.pool, "place": len(answers)}
                row = journal[order.key()][0] | order.cell.columns() | labels
                answers.append(row | score_checks(row))

    def answers(self, columns: Sequence[str]) -> list[Row]:
        return [{name: row.get(name) for name in columns} for rows in self._answers.values() for row in rows]
