"""The series in a reply of Prometheus's HTTP API."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from inferlab.errors import InputError
from inferlab.serving.arrays import Floats

# In the year 2286. A later time is in milliseconds.
LATEST_S = 1e10
_SPACE = re.compile(r"\s*")


class Series(NamedTuple):
    labels: dict[str, str]
    times_s: Floats
    values: Floats

    @property
    def name(self) -> str:
        return self.labels.get("__name__", "")

    def between(self, start_s: float, end_s: float) -> "Series":
        kept = slice(np.searchsorted(self.times_s, start_s), np.searchsorted(self.times_s, end_s, "right"))
        return Series(self.labels, self.times_s[kept], self.values[kept])


def _as_series(fields: dict[str, Any]) -> Any:
    """As each is parsed: a sample takes ten times the memory in Python's lists."""
    if not isinstance(fields.get("metric"), dict) or not fields.keys() & {"values", "value"}:
        return fields
    samples = fields["values"] if "values" in fields else [fields["value"]]
    times_s = np.array([time_s for time_s, _ in samples], float)
    values = np.fromiter((float(value) for _, value in samples), float, len(samples))
    if not ((times_s >= 0) & (times_s < LATEST_S)).all():
        raise ValueError("a sample's time is not in Unix seconds")
    is_known = np.isfinite(values) & (values >= 0)
    labels = {name: str(value) for name, value in fields["metric"].items() if value not in ("", None)}
    return Series(labels, times_s[is_known], values[is_known])


def _series_in(document: Any, where: str) -> Iterator[Series]:
    """Of a reply, of its data or result alone, or of a list or mapping of any of these."""
    if isinstance(document, Series):
        yield document
    elif isinstance(document, dict) and document.get("status") == "error":
        raise InputError(f"{where} holds an error in place of metrics: {document.get('error')!r:.300}")
    elif isinstance(document, dict | list):
        for inner in document.values() if isinstance(document, dict) else document:
            yield from _series_in(inner, where)


def parse_replies(text: str, where: str) -> Iterator[Series]:
    """Of JSON documents that follow each other."""
    decoder, at = json.JSONDecoder(object_hook=_as_series), 0
    try:
        while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            document, at = decoder.raw_decode(text, at)
            yield from _series_in(document, where)
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{where} is not the JSON of Prometheus's query API: {error!s:.200}.") from error


def joined(pieces: Iterable[Series]) -> list[Series]:
    """One series for each set of labels, in order of time and with no sample twice."""
    by_labels = defaultdict(list)
    for piece in pieces:
        if len(piece.times_s):
            by_labels[tuple(sorted(piece.labels.items()))].append(piece)
    whole = []
    for labels in sorted(by_labels):
        own = by_labels.pop(labels)
        times_s, kept = np.unique(np.concatenate([each.times_s for each in own]), return_index=True)
        whole.append(Series(own[0].labels, times_s, np.concatenate([each.values for each in own])[kept]))
    return whole
