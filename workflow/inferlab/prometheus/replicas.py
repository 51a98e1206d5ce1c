"""Sorting series by the replica that they are of. Each data-parallel engine counts as one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inferlab.prometheus.names import (
    COPY_LABELS,
    COUNTERS,
    GAUGES,
    MODEL,
    PART_LABELS,
    PROBE,
    RANK_LABELS,
    Names,
    spelled,
)
from inferlab.prometheus.series import Series

NAMING_LABELS = ("pod", "kubernetes_pod_name", "instance")


class Replica(NamedTuple):
    name: str
    rank: str
    ranks: int
    """Of its server."""
    series: dict[str, list[Series]]
    """All of its server's, by their names."""

    def copies(self, names: Names) -> list[list[Series]]:
        """Each is a set of series that add up to the metric. A renamed metric is a copy of the old one."""
        found = defaultdict(list)
        for name in spelled(names):
            for each in self.series.get(name, ()):
                if rank_of(each) in ("", self.rank):
                    found[name, *(each.labels.get(label) for label in COPY_LABELS)].append(each)
        return list(found.values())

    def share(self, series: Series) -> float:
        """SGLang counts requests for the whole server, and its ranks are taken to have equal parts."""
        return 1 if rank_of(series) else 1 / self.ranks


def rank_of(series: Series) -> str:
    return next((series.labels[label] for label in RANK_LABELS if label in series.labels), "")


def _labels_of(series: Iterable[Series], names: Names) -> set[str]:
    wanted = set(spelled(names))
    return {label for each in series if each.name in wanted for label in each.labels}


def _server_labels(series: Sequence[Series]) -> list[str]:
    """Those that tell servers apart. A label of requests is on the counters, and not on the gauges."""
    labels = _labels_of(series, COUNTERS[PROBE])
    labels &= _labels_of(series, GAUGES["running"]) or labels
    # Where nothing else names a server, its job must.
    copies = COPY_LABELS - (set() if labels.intersection(NAMING_LABELS) else {"job", "service", "container"})
    return sorted(labels - copies - PART_LABELS - {*RANK_LABELS, MODEL, "__name__"})


def _names(servers: Sequence[tuple[str, ...]], labels: list[str]) -> list[str]:
    """The pod's or the instance's, and a number where that is not enough."""
    names, seen = [], Counter[str]()
    for values in servers:
        own = dict(zip(labels, values, strict=True))
        name = next(filter(None, map(own.get, NAMING_LABELS)), "/".join(values) or "the server")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def replicas_of(series: Sequence[Series]) -> list[Replica]:
    labels, probes = _server_labels(series), spelled(COUNTERS[PROBE])
    servers = defaultdict[tuple[str, ...], dict[str, list[Series]]](dict)
    for each in series:
        servers[tuple(each.labels.get(label, "") for label in labels)].setdefault(each.name, []).append(each)
    serving = sorted(key for key, own in servers.items() if own.keys() & probes)
    replicas = []
    for name, key in zip(_names(serving, labels), serving, strict=True):
        ranked = (
            each for metric in (*probes, *spelled(GAUGES["running"])) for each in servers[key].get(metric, ())
        )
        ranks = sorted(set(map(rank_of, ranked)) - {""}) or [""]
        replicas += [
            Replica(f"{name} rank {rank}" if len(ranks) > 1 else name, rank, len(ranks), servers[key])
            for rank in ranks
        ]
    return replicas
