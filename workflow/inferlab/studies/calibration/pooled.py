"""The costs of one replica, from the log of several that does not say which served a request.

No request can then be replayed as it ran. But the whole fleet can, and its latencies must come out distributed as
the log's are: for short and for long requests, and in quiet and in busy times.
"""

import math
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from inferlab.latency import in_flight
from inferlab.scenario.objectives import METRICS
from inferlab.studies.calibration.limits import fullest_batch
from inferlab.studies.calibration.refinement import Trust, refine, slopes_of
from inferlab.studies.calibration.regression import (
    ALL_TERMS,
    CLEARLY_BETTER,
    PLAIN_TERMS,
    TERMS,
    Regression,
    equations_of,
    regress,
)
from inferlab.studies.calibration.replays import Serving, replayed
from inferlab.studies.calibration.solving import Solution, Solved
from inferlab.studies.calibration.stretches import APART_S, on_one_clock, timed

REPLAYED_REQUESTS, MOST_COPIES = 5000, 32
LEAST_IN_CLASS = 40
SHARES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.98)  # that divide a class by rank; those above the last are stalls
ROUTINGS, BUDGETS = ("random", "round_robin", "least_loaded"), (512, 2048, 8192, 32_768)
FIRST_ROUNDS, ROUNDS = 5, 2
# A slow tokeniser behind a random router looks like prefills behind a balancing one, and promises far more.
FREE_TERMS = PLAIN_TERMS & (np.arange(len(TERMS)) != TERMS["prompt_token"])


def _copies(every: pd.DataFrame) -> pd.DataFrame:
    """A short log several times, each time with other luck in its routing."""
    count = int(np.clip(REPLAYED_REQUESTS // len(every), 1, MOST_COPIES))
    period_s = every["arrival_s"].max() + APART_S
    copies = [every.assign(sent_s=every["arrival_s"] + copy * period_s, copy=copy) for copy in range(count)]
    sample = pd.concat(copies).reset_index(names="row")
    return sample.assign(arrival_s=sample["sent_s"], is_scored=True)


def _offered_load(every: pd.DataFrame) -> pd.Series:
    """The arrivals around each request. The requests in flight would also tell how slow it was."""
    arrival_s, lifetime_s = every["arrival_s"].to_numpy(), every["e2e_s"].median()
    before, after = (np.searchsorted(arrival_s, arrival_s + each * lifetime_s) for each in (-1.5, 1))
    return pd.Series(after - before, every.index)


def _classes(requests: pd.DataFrame, divisions: dict[str, int]) -> pd.Series:
    """By each column in turn, for as long as a class keeps enough requests."""
    classes = pd.Series(0, requests.index)
    for column, parts in divisions.items():
        parts = min(parts, len(requests) // classes.nunique() // LEAST_IN_CLASS)
        if parts > 1 and requests[column].quantile(0.9) > 1.15 * requests[column].quantile(0.1):
            ranks = requests[column].groupby(classes).rank(method="first", pct=True)
            classes = classes * parts + np.ceil(parts * ranks).astype(int) - 1
    return classes


def _means_by_rank(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Of the logarithms, in each share of each class."""
    order, sizes = np.lexsort((values, classes)), np.bincount(classes)
    own = classes[order]
    shares = np.searchsorted(
        SHARES, (np.arange(len(own)) - (np.cumsum(sizes) - sizes)[own] + 0.5) / sizes[own]
    )
    cells, shape = own * (len(SHARES) + 1) + shares, (len(sizes), len(SHARES) + 1)
    sums, counts = (np.bincount(cells, each, math.prod(shape)) for each in (np.log(values[order]), None))
    return np.asarray((sums / np.where(counts, counts, np.nan)).reshape(shape)[:, :-1].ravel())


class PooledErrors:
    """Log ratios of replayed to measured latencies of the same rank among like requests."""

    trust = Trust(usual_error=0.05, regression=1e-4)

    def __init__(self, every: pd.DataFrame, sample: pd.DataFrame) -> None:
        fitted = every.assign(offered=_offered_load(every))[~every["held_out"] & ~every["is_context"]]
        self._sample, self._compared = sample, {}
        for metric, divisions in (
            ("ttft_s", {"prompt_tokens": 4, "offered": 3}),
            ("tpot_s", {"offered": 4, "output_tokens": 2, "prompt_tokens": 2}),
        ):
            classes = _classes(own := fitted[fitted[metric] > 0], divisions)
            copied = sample["row"].map(classes).dropna().astype(int)
            self._compared[metric] = copied, _means_by_rank(own[metric].to_numpy(), classes.to_numpy())

    def __call__(self, costs: np.ndarray, serving: Serving) -> np.ndarray:
        predicted = replayed(self._sample, costs, serving)
        errors = [
            (_means_by_rank(predicted[metric].to_numpy()[classes.index], classes.to_numpy()) - measured)[
                ~np.isnan(measured)
            ]
            for metric, (classes, measured) in self._compared.items()
        ]
        return np.asarray(np.nan_to_num(np.concatenate(errors)))


def _first_guess(every: pd.DataFrame, serving: Serving) -> Regression:
    """As if the requests had been dealt round-robin."""
    lanes = every["lane"] * serving.replicas + np.arange(len(every)) % serving.replicas
    dealt = on_one_clock(every.assign(lane=lanes, held_out=None))
    return regress(equations_of(timed(dealt), serving.limits, serving.is_async), FREE_TERMS)


def _other_limits(requests: pd.DataFrame, serving: Serving, unknown: Collection[str]) -> Iterator[Serving]:
    yield serving._replace(is_async=True)
    if "max_num_batched_tokens" in unknown:
        for budget in BUDGETS:
            if (
                budget != serving.limits.max_num_batched_tokens
                and budget < 8 * requests["prompt_tokens"].max()
            ):
                yield serving.with_limits(max_num_batched_tokens=budget)
    fullest = fullest_batch(requests)
    if "max_num_seqs" in unknown and np.quantile(in_flight(requests), 0.97) > fullest + serving.replicas:
        each = math.ceil(fullest / serving.replicas)
        yield from (serving.with_limits(max_num_seqs=cap) for cap in {each, 2 ** math.ceil(math.log2(each))})


def _ranked_alike(held_out: pd.DataFrame, predicted: pd.DataFrame) -> pd.DataFrame:
    """Each request's prediction is the replayed latency of its own rank."""
    columns = {}
    for metric in METRICS:
        ranks = (held_out[metric].rank(method="first").dropna() - 0.5) / held_out[metric].count()
        columns[f"predicted_{metric}"] = pd.Series(np.nanquantile(predicted[metric], ranks), ranks.index)
    return held_out.assign(**columns)


def as_replayed(every: pd.DataFrame, solution: Solution) -> pd.DataFrame:
    """Each request with the replica and the latencies of one replay."""
    own = replayed(
        every.assign(sent_s=every["arrival_s"], is_scored=True), solution.refined.costs, solution.serving
    )
    times = {"first_s": every["arrival_s"] + own["ttft_s"], "ended_s": every["arrival_s"] + own["e2e_s"]}
    return every.assign(**{name: own[name] for name in own}, **times)


def solve_pooled(every: pd.DataFrame, serving: Serving, unknown: Collection[str]) -> Solved:
    """`unknown` names the limits that may be found, and `routing` if that is not stated."""
    sample, first = _copies(every), _first_guess(every, serving)
    errors_of = PooledErrors(every, sample)

    def tried(costs: np.ndarray, trial: Serving, rounds: int) -> Solution:
        return Solution(refine(errors_of, costs, trial, first, rounds), trial, first)

    routings = ROUTINGS if "routing" in unknown else (serving.routing,)
    found = [tried(first.costs, serving._replace(routing=each), FIRST_ROUNDS) for each in routings]
    best = usual = min(
        found, key=lambda each: each.refined.loss() * (CLEARLY_BETTER if each is found[0] else 1)
    )
    found += [
        tried(usual.refined.costs, each, ROUNDS)
        for each in _other_limits(timed(every), usual.serving, unknown)
    ]
    if (
        least := min(found, key=lambda each: each.refined.loss())
    ).refined.loss() < CLEARLY_BETTER * usual.refined.loss():
        best = least
    rivals = [
        each
        for each in found
        if each is not best and CLEARLY_BETTER * each.refined.loss() < best.refined.loss()
    ]
    best = tried(best.refined.costs, best.serving, ROUNDS)
    # How far the costs are pinned down is for these replays to say, and not for the first guess.
    slopes = slopes_of(errors_of, best.refined, best.serving, first._replace(is_free=ALL_TERMS))
    best = best._replace(
        first=first._replace(sensitivity=np.asarray(np.linalg.qr(slopes / np.sqrt(len(slopes)), mode="r")))
    )

    is_unseen = sample["held_out"] & ~sample["is_context"]
    predicted = replayed(sample.assign(is_scored=is_unseen), best.refined.costs, best.serving)
    held_out = _ranked_alike(every[every["held_out"] & ~every["is_context"]], predicted)
    own = as_replayed(every, best)
    lanes = own["lane"] * serving.replicas + own["replica"].astype(int)
    return Solved(best, rivals, held_out, on_one_clock(own.assign(lane=lanes, held_out=None)))
