"""The limits that nobody stated, as far as the measured requests show them."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.latency import in_flight
from inferlab.studies.calibration.refinement import Errors
from inferlab.studies.calibration.regression import (
    CLEARLY_BETTER,
    PLAIN_TERMS,
    Regression,
    equations_of,
    loss_of,
    regress,
)
from inferlab.studies.calibration.replays import Serving
from inferlab.studies.calibration.stretches import batches, decoding

USUAL_SEQS, USUAL_BUDGET = 256, 2048
BUDGETS = (64, 128, 256, 512, 1024, 4096, 8192, 16384)
PREFIX_STEPS, LEAST_PREFIX, PREFIX_SAMPLE = 10, 128, 1500
LEAST_VARIETY = 1.15
NEGLIGIBLE_LOSS = 0.1  # errors of under 2%
LEAST_TURNOVERS = 10  # requests one after another, in the time that a log spans
AS_GOOD = 1 / CLEARLY_BETTER


def fullest_batch(requests: pd.DataFrame) -> int:
    """A few rows with wrong times must not raise it."""
    return int(np.quantile(batches(requests), 0.97, method="higher"))


def require_within_cap(requests: pd.DataFrame, max_num_seqs: int, replicas: int = 1) -> None:
    if (fullest := fullest_batch(requests)) > replicas * (1.25 * max_num_seqs + 1):
        raise InputError(
            f"{fullest} requests decode at once, and max_num_seqs is {max_num_seqs}. Correct that, state the "
            "number of replicas, or check that arrival_s and the latencies are in the same unit."
        )


def _first_fit(requests: pd.DataFrame, serving: Serving) -> Regression:
    return regress(equations_of(requests, serving.limits, serving.is_async), PLAIN_TERMS)


def require_one_unit(requests: pd.DataFrame, serving: Serving) -> None:
    """Arrival times in milliseconds look like a quiet server's, whose requests are slowed by nothing."""
    if in_flight(requests).mean() > 1.5:
        return
    requests = requests.iloc[:PREFIX_SAMPLE]
    earlier_s = requests["logged_s"] * (1 - 1e-3)
    in_ms = requests.assign(
        **{name: requests[name] - earlier_s for name in ("arrival_s", "first_s", "ended_s")}
    )
    if np.ptp(in_ms["arrival_s"]) < LEAST_TURNOVERS * (in_ms["ended_s"] - in_ms["arrival_s"]).median():
        return  # read so, they are one burst, where what overlaps a request only restates its own length
    loss = _first_fit(requests, serving).loss
    if loss > NEGLIGIBLE_LOSS and _first_fit(in_ms, serving).loss < loss / 2:
        raise InputError(
            "The log's arrival_s seems to be in milliseconds, in every row: read as seconds, its requests hardly "
            "overlap, and yet they slow each other as if they did. All times must be in seconds."
        )


def _least_prefix(requests: pd.DataFrame, serving: Serving) -> int:
    """A longer cached prefix and a slower front end give the same latencies, but promise more throughput."""
    requests = requests.iloc[:PREFIX_SAMPLE]
    shortest = int(requests["prompt_tokens"].quantile(0.02))
    if shortest < LEAST_PREFIX or requests["cached_tokens"].notna().all():
        return 0
    found, low, high = 0, 0, shortest
    for _ in range(2):  # coarsely, then finely
        tried = np.linspace(low, high, PREFIX_STEPS + 1).astype(int).tolist()
        losses = np.array(
            [_first_fit(requests, serving.with_limits(shared_prefix_tokens=each)).loss for each in tried]
        )
        place = int(np.argmax(losses <= AS_GOOD * losses.min()))
        if not (found := tried[place]):
            break
        low, high = tried[place - 1], tried[min(place + 1, PREFIX_STEPS)]
    return found if found >= LEAST_PREFIX else 0


def _fullest_cache(requests: pd.DataFrame) -> int:
    """Each request is counted at the middle of its answer."""
    contexts = (requests["prompt_tokens"] + requests["output_tokens"] / 2).to_numpy()
    return int(np.quantile(decoding(requests, requests["first_s"].to_numpy(), contexts), 0.6))


def _seats(requests: pd.DataFrame, serving: Serving, unknown: Collection[str]) -> Iterator[Serving]:
    """What could have kept requests waiting: the sequence cap, or the KV cache."""
    fullest = fullest_batch(requests)
    if np.quantile(in_flight(requests), 0.97) <= fullest + 1:
        return
    if "max_num_seqs" in unknown:
        yield serving.with_limits(max_num_seqs=fullest)
    if "kv_tokens" in unknown and fullest < serving.limits.max_num_seqs:
        yield serving.with_limits(kv_tokens=_fullest_cache(requests))


def _prefills(requests: pd.DataFrame, serving: Serving, unknown: Collection[str]) -> Iterator[Serving]:
    """The budget and the cached prefix together decide how many steps a prompt takes."""
    shortest, longest = requests["prompt_tokens"].quantile([0.1, 0.9])
    if longest < LEAST_VARIETY * shortest:  # any number of steps would fit prompts of one length
        return
    trials = [serving]
    if "max_num_batched_tokens" in unknown:
        least, most = fullest_batch(requests), 8 * requests["prompt_tokens"].max()
        trials += [
            serving.with_limits(max_num_batched_tokens=each) for each in BUDGETS if least < each < most
        ]
    yield from trials[1:]
    for trial in trials if "shared_prefix_tokens" in unknown else ():
        if prefix := _least_prefix(requests, trial):
            yield trial.with_limits(shared_prefix_tokens=prefix)


def with_found_limits(
    requests: pd.DataFrame, errors_of: Errors, serving: Serving, unknown: Collection[str]
) -> Serving:
    """Each limit leaves its usual value only if the requests then replay clearly better."""

    def loss(trial: Serving) -> float:
        changed = sum(now != before for now, before in zip(trial.limits, serving.limits, strict=True))
        first = _first_fit(requests, trial)
        return (first.loss + loss_of(errors_of(first.costs, trial))) / CLEARLY_BETTER**changed

    for candidates in (_seats, _prefills):
        if trials := list(candidates(requests, serving, unknown)):
            serving = min([serving, *trials], key=loss)
    return serving
