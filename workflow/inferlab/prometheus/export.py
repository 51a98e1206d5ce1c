"""A fleet's history from saved replies of /api/v1/query_range or /api/v1/query."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from inferlab.errors import InputError
from inferlab.formats.documents import read_text
from inferlab.prometheus.fleet import chosen_fleet
from inferlab.prometheus.grid import extent_s, grid_of
from inferlab.prometheus.history import History, history_of
from inferlab.prometheus.names import COUNTERS, EVERY_NAME, PROBE, spelled
from inferlab.prometheus.series import Series, joined, parse_replies
from inferlab.timings.learned.prometheus import MetricsSelection
from inferlab.timings.learned.selector import matchers_of


def _series_of(file: str) -> Iterator[Series]:
    for series in parse_replies(read_text(Path(file)), file):
        if not series.name:
            raise InputError(
                f"{file} holds a series without the label __name__, as rate() and sum() return. Export the plain "
                "metrics, with the command in docs/prometheus.md."
            )
        if series.name in EVERY_NAME:
            yield series


def read_export(files: Sequence[str], selection: MetricsSelection) -> History:
    where, matchers = (
        files[0] if len(files) == 1 else str(Path(files[0]).parent),
        matchers_of(selection.selector),
    )
    series = joined(
        each
        for file in files
        for each in _series_of(file)
        if all(matcher.matches(each.labels) for matcher in matchers)
    )
    span_s = selection.span_s(extent_s(series)[1] if series else 0, math.inf)
    series = [within for each in series if len((within := each.between(*span_s)).times_s)]
    probes = [each for each in series if each.name in spelled(COUNTERS[PROBE])]
    chosen = chosen_fleet(probes, selection, where)
    grid = grid_of(list(filter(chosen.includes, probes)))
    return history_of(list(filter(chosen.includes, series)), chosen, grid, where)
