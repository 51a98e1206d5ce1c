"""A fleet's history from a Prometheus server. Only plain selectors are asked for, and rates are worked out here."""

import math
import time

from inferlab.client.settings import Server
from inferlab.prometheus.api import Api
from inferlab.prometheus.fleet import Chosen, chosen_fleet
from inferlab.prometheus.grid import Grid, affordable_step_s, extent_s, grid_of
from inferlab.prometheus.history import History, history_of
from inferlab.prometheus.names import (
    COUNTERS,
    FACTS,
    GAUGES,
    HISTOGRAMS,
    MODEL,
    PREFIXES,
    PROBE,
    Names,
    spelled,
)
from inferlab.prometheus.series import Series
from inferlab.timings.learned.prometheus import USUAL_RANGE_S, MetricsSelection
from inferlab.timings.learned.selector import Matcher, matchers_of

# The second look finds servers that ran for only a minute or two.
LOOKS = (2100, 10_000)
USUAL_SERIES, BUCKETS = 100, 25


def _ending_at(start_s: float, end_s: float, step_s: int) -> Grid:
    steps = max(0, int((end_s - start_s) // step_s))
    return Grid(math.floor(end_s) - steps * step_s, step_s, steps)


async def _read(
    api: Api, names: Names, prefixes: tuple[str, ...], matchers: list[Matcher], grid: Grid, expected: int
) -> list[Series]:
    return [
        each for name in spelled(names, prefixes) for each in await api.over(name, matchers, grid, expected)
    ]


async def _found(api: Api, selection: MetricsSelection) -> tuple[Chosen, list[Matcher], list[Series]]:
    """The fleet, and its counters of generated tokens at the finest step that can be afforded."""
    start_s, end_s = selection.span_s(time.time(), USUAL_RANGE_S)
    matchers = matchers_of(selection.selector)
    for points in LOOKS:
        coarse = _ending_at(start_s, end_s, max(1, math.ceil((end_s - start_s) / points)))
        if probes := await _read(api, COUNTERS[PROBE], PREFIXES, matchers, coarse, USUAL_SERIES):
            break
    chosen = chosen_fleet(probes, selection, api.where)
    probes = list(filter(chosen.includes, probes))
    first_s, last_s = extent_s(probes)
    start_s, end_s = max(start_s, first_s - coarse.step_s), min(end_s, last_s + coarse.step_s)
    fine = _ending_at(start_s, end_s, affordable_step_s(probes, end_s - start_s))
    own = [*matchers, Matcher(MODEL, "=", chosen.model)] if chosen.model else matchers
    found = await _read(api, COUNTERS[PROBE], chosen.prefixes, own, fine, len(probes))
    return chosen, own, list(filter(chosen.includes, found)) or probes


async def fetch_history(server: Server, selection: MetricsSelection) -> History:
    async with Api(server) as api:
        chosen, matchers, series = await _found(api, selection)
        grid, replicas = grid_of(series), len(series)
        rare = grid.of_histograms()
        for column, names in (COUNTERS | GAUGES).items():
            if column != PROBE:
                series += await _read(api, names, chosen.prefixes, matchers, grid, replicas)
        for names in HISTOGRAMS.values():
            series += await _read(api, names, chosen.prefixes, matchers, rare, BUCKETS * replicas)
        for names in FACTS.values():  # vLLM's has no label of the model
            series += await _read(
                api, names, chosen.prefixes, matchers_of(selection.selector), rare, replicas
            )
    return history_of(list(filter(chosen.includes, series)), chosen, grid, api.where)
