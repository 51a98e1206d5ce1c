"""From series to tables, which are the same for a server and for an export."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.prometheus.counters import LEEWAY, increases, is_scraped, levels
from inferlab.prometheus.fleet import Chosen
from inferlab.prometheus.grid import Grid, extent_s, usual_gap_s
from inferlab.prometheus.names import COUNTERS, FACTS, GAUGES, HISTOGRAMS, PROBE, Names
from inferlab.prometheus.replicas import Replica, replicas_of
from inferlab.prometheus.series import Series
from inferlab.prometheus.sufficiency import require_enough, require_steps
from inferlab.records.tables import Row
from inferlab.serving.arrays import Flags, Floats

LOOKBACK_S = 300  # for which Prometheus repeats a last sample
HARMLESS_GAP_S = 15


class History(NamedTuple):
    scraped: Row
    intervals: pd.DataFrame
    histograms: pd.DataFrame


def _probes(replica: Replica) -> list[Series]:
    return [each for parts in replica.copies(COUNTERS[PROBE]) for each in parts]


def _life(replica: Replica, grid: Grid) -> tuple[int, Floats]:
    """Its first step, and the moments from there to its end."""
    first_s, last_s = extent_s(_probes(replica))
    first = max(0, math.floor((first_s - grid.start_s) / grid.step_s) - 1)
    return first, grid.times_s()[first : math.ceil((last_s - grid.start_s) / grid.step_s) + 1]


def _is_fresh(scraped: Flags, gains: Floats, running: Floats, step_s: float) -> Flags:
    """A sample is an old one again if requests run and nothing is counted, or if nothing is until a gap."""
    is_still = np.append(False, np.nansum(gains, axis=0) == 0)
    places = np.arange(len(scraped))
    following = np.minimum.accumulate(np.where(is_still & scraped, len(places) - 1, places)[::-1])[::-1]
    ends_in_gap = ~scraped[following] & ((following - places) * step_s <= LOOKBACK_S)
    return np.asarray(scraped & ~(is_still & ((running > 0) | ends_in_gap)))


def _intervals(replica: Replica, grid: Grid) -> tuple[pd.DataFrame, int, int]:
    """With its resets and its gaps."""
    first, times_s = _life(replica, grid)
    if len(times_s) < 2:
        return pd.DataFrame(), 0, 0
    gains = np.array(
        [increases(replica, replica.copies(each), times_s, grid.start_s) for each in COUNTERS.values()]
    )
    gauges = {name: levels(replica, names, times_s) for name, names in GAUGES.items()}
    scraped = np.any([is_scraped(each, times_s) for each in _probes(replica)], axis=0)
    fresh = np.flatnonzero(_is_fresh(scraped, gains, gauges["running"], grid.step_s))
    if not len(fresh):
        return pd.DataFrame(), 0, 0

    # What a replica counted between two fresh samples is spread over that time.
    spans = np.searchsorted(fresh, np.arange(len(times_s) - 1), "right")
    lengths = np.bincount(spans)[spans]
    counted = pd.DataFrame(gains.T, columns=list(COUNTERS))
    is_inner = (spans > 0) & (spans < len(fresh))
    if (is_spread := is_inner & (lengths > 1)).any():
        counted[is_spread] = counted[is_spread].groupby(spans[is_spread]).transform("mean")
    is_gap = is_spread & (lengths * grid.step_s > HARMLESS_GAP_S)
    falls_s = np.concatenate([each.times_s[1:][np.diff(each.values) < 0] for each in _probes(replica)])
    restarts = np.unique(
        spans[
            (np.searchsorted(times_s, falls_s - LEEWAY * usual_gap_s(_probes(replica)[0])) - 1).clip(
                0, len(spans) - 1
            )
        ]
    )
    frame = counted.assign(
        replica=replica.name,
        step=first + np.arange(len(spans)),
        is_whole=is_inner & ~is_gap & ~np.isin(spans, restarts),
        **{name: values[1:] for name, values in gauges.items()},
    )
    return frame[is_inner | (frame[PROBE] > 0)], len(restarts), len(np.setdiff1d(spans[is_gap], restarts))


def _edge(series: Series) -> float:
    try:
        return float(series.labels["le"])
    except (KeyError, ValueError):
        raise InputError(f"A series of {series.name} has no number in its label le.") from None


def _shared_edges(replicas: Sequence[Replica], names: Names) -> list[float]:
    """Versions and flags change the buckets. A histogram stays exact on the edges that all have."""
    each = [{_edge(series) for parts in replica.copies(names) for series in parts} for replica in replicas]
    shared = set.intersection(*filter(None, each)) if any(each) else set()
    return sorted(edge for edge in shared if 0 < edge < math.inf) if math.inf in shared else []


def _bucket_counts(replica: Replica, names: Names, edges: list[float], times_s: Floats) -> Floats:
    if not edges:
        return np.zeros((len(times_s) - 1, 0))
    by_edge = defaultdict[float, dict[int, list[Series]]](dict)
    for copy, parts in enumerate(replica.copies(names)):
        for each in parts:
            by_edge[_edge(each)].setdefault(copy, []).append(each)
    up_to = [
        increases(replica, list(by_edge[edge].values()), times_s, math.inf) for edge in (*edges, math.inf)
    ]
    return np.diff(np.maximum.accumulate(np.nan_to_num(up_to)), axis=0, prepend=0).T


def _histograms(replica: Replica, grid: Grid, edges: dict[str, list[float]]) -> pd.DataFrame:
    first, times_s = _life(replica, grid.of_histograms())
    if len(times_s) < 2:
        return pd.DataFrame()
    counts = {
        f"{name}_counts": list(_bucket_counts(replica, names, edges[name], times_s))
        for name, names in HISTOGRAMS.items()
    }
    steps = grid.stride * (first + np.arange(len(times_s) - 1))
    return pd.DataFrame({"replica": replica.name, "step": steps} | counts)


def _newest(replica: Replica, names: Names) -> Series | None:
    own = (each for parts in replica.copies(names) for each in parts)
    return max(own, key=lambda each: (each.times_s[-1], each.values[-1]), default=None)


def _kv_tokens(replica: Replica) -> float:
    if not (newest := _newest(replica, FACTS["kv_tokens"])):
        return math.nan
    if newest.name.startswith("sglang"):
        return float(newest.values[-1])
    if (tokens := newest.labels.get("kv_cache_size_tokens", "")).isdecimal():
        return int(tokens)
    blocks, size = (newest.labels.get(name, "") for name in ("num_gpu_blocks", "block_size"))
    # vLLM's API server adds up the blocks of its engines, and shows that sum for each of them.
    return int(blocks) * int(size) / replica.ranks if blocks.isdecimal() and size.isdecimal() else math.nan


def history_of(series: Sequence[Series], chosen: Chosen, grid: Grid, where: str) -> History:
    require_steps(grid, where)
    if {"prefill", "decode"} & {each.labels.get("engine_type") for each in series}:
        raise InputError(
            f"{where} has separate prefill and decode pools, which cannot be fitted from metrics."
        )
    replicas = replicas_of(series)
    frames, resets, gaps = zip(*(_intervals(each, grid) for each in replicas), strict=True)
    intervals = pd.concat(frames, ignore_index=True)
    require_enough(intervals, chosen.prefixes[0], grid, where)
    edges = {name: _shared_edges(replicas, names) for name, names in HISTOGRAMS.items()}
    present = [each for each in replicas if extent_s(_probes(each))[1] >= grid.end_s - grid.step_s]
    sizes = [tokens for each in present if (tokens := _kv_tokens(each)) > 0]
    accepted = filter(None, (_newest(each, FACTS["accepted_tokens"]) for each in present))
    scraped = grid._asdict() | {
        "engine": chosen.prefixes[0][:-1],
        "served_model": chosen.model,
        "kv_tokens": int(np.median(sizes)) if sizes else None,
        "speculates": any(each.values.max() > 1 for each in accepted),
        "resets": sum(resets),
        "gaps": sum(gaps),
        **{f"{name}_edges": own for name, own in edges.items()},
    }
    histograms = pd.concat([_histograms(each, grid, edges) for each in replicas], ignore_index=True)
    return History(scraped, intervals, histograms)
