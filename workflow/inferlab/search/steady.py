"""The rate that a server keeps up with for ever, and whether a replay was above it."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate, clustered_mean, jackknife
from inferlab.scenario.traffic import cycled, rate_per_s, stand_in
from inferlab.search.simulate import simulate
from inferlab.serving.server import Server
from inferlab.timings.pricer import StepPricer

STRETCHES, LEAST_STRETCHES = 10, 4
# In full batches. Requests of like length start and end in waves, so a moment is a mean over more than one.
LEAST_WARM_UP, MOST_WARM_UP, WINDOW = 3, 20, 2
MOST_SEATS = 100_000
SAMPLED_REQUESTS, LEAST_OWN_REQUESTS = 2000, 20
LONG_TRACE_BATCHES = 20
NOTABLE_BACKLOG = 0.005  # of the trace's duration


def served_only(trace: pd.DataFrame, server: Server) -> pd.DataFrame:
    lengths = zip(trace["prompt_tokens"].tolist(), trace["output_tokens"].tolist(), strict=True)
    return trace[[server.rejection(*each) is None for each in lengths]].reset_index(drop=True)


def full_batch(trace: pd.DataFrame, server: Server) -> int:
    """The KV cache may keep it far below the sequence cap."""
    if not server.kv_blocks:
        return server.seats()
    held = server.cache.tokens(round(trace["prompt_tokens"].mean() + trace["output_tokens"].mean() / 2))
    if server.prefix_caching and trace["prefix_hashes"].notna().any():  # prompts may be shared
        held = server.cache.tokens(math.ceil(trace["output_tokens"].mean() / 2))
    fitting = math.ceil(server.kv_blocks * server.block_size / max(held, 1))
    return min(server.seats(), server.replicas * server.ranks * fitting)


def steady_rate(trace: pd.DataFrame, server: Server, pricer: StepPricer) -> Estimate:
    """Requests per second with a queue that never empties, with an interval over stretches of the trace.

    The trace's own end runs before it and its own start after it, and the time is taken from one round's
    start to the next's. So neither the filling of the batch nor its drain counts.
    """
    served = served_only(trace, server)
    seats = min(full_batch(served, server), MOST_SEATS)
    # Filling every replica would take the same few requests over and over.
    if server.replicas > 1 and len(served) < seats:
        one = steady_rate(trace, replace(server, replicas=1), pricer)
        return Estimate(*(server.replicas * each for each in one))
    # A batch has its usual share of long answers only once the longest has had time to end.
    outputs = served["output_tokens"]
    warm_up = seats * int(np.clip(outputs.max() / outputs.mean(), LEAST_WARM_UP, MOST_WARM_UP))
    window = WINDOW * seats
    rounds = -(-LEAST_STRETCHES * window // len(served))
    count = rounds * len(served)
    padded = cycled(served, -warm_up, count + window).assign(arrival_s=0.0)
    requests = simulate(padded, server, pricer).requests.iloc[warm_up:]
    edges = np.linspace(0, count, min(STRETCHES, count // window) + 1).astype(int)
    # Repeats agree with each other, whatever the traffic. It is then known as well as its mean lengths are.
    least_ratios = _length_ratios(served) if rounds > 1 else []

    def rate_by(started_s: pd.Series) -> Estimate:
        moments_s = [started_s.iloc[edge : edge + window].mean() for edge in edges]
        # Rejected requests take no time, and are part of what is offered.
        sums = pd.DataFrame(
            {"requests": np.diff(edges) * len(trace) / len(served), "seconds": np.diff(moments_s)}
        )
        rate = jackknife(sums, lambda total: total["requests"] / total["seconds"], log=True)
        ratio = float(np.nanmax([rate.high / rate.value, *least_ratios]))
        return Estimate(rate.value, rate.value / ratio, rate.value * ratio)

    rate = rate_by(requests["queued_s"])
    if server.replicas == 1:
        return rate
    # Dealt in turn, a trace with a rhythm can give one replica all its long requests.
    last = requests.groupby("replica")["queued_s"].max().idxmax()
    slowest = rate_by(requests["queued_s"].where(requests["replica"] == last))
    return slowest if slowest.high < rate.low else rate


def _length_ratios(trace: pd.DataFrame) -> list[float]:
    stretches = pd.Series(np.arange(len(trace)) * STRETCHES // len(trace), trace.index)
    means = [clustered_mean(trace[name], stretches) for name in ("prompt_tokens", "output_tokens")]
    return [mean.high / mean.value for mean in means]


def _ends_with_room(trace: pd.DataFrame, replayed: pd.DataFrame, server: Server) -> bool:
    """After many times the batch that it had reached, that batch was still far from full."""
    in_flight = int((replayed["arrival_s"] + replayed["e2e_s"] > replayed["arrival_s"].max()).sum())
    return in_flight <= min(full_batch(trace, server) / 2, len(trace) / LONG_TRACE_BATCHES)


def _busiest_keeps_up(
    trace: pd.DataFrame, replayed: pd.DataFrame, server: Server, pricer: StepPricer
) -> bool:
    """Clearly so. Filling one replica's batch takes far fewer requests than filling a fleet's."""
    busiest = replayed.groupby("replica")["e2e_s"].sum().idxmax()
    own = trace[replayed["replica"].isin([busiest]).to_numpy()].reset_index(drop=True)
    if server.replicas == 1 or len(own) < LEAST_OWN_REQUESTS:
        return False
    steady = steady_rate(stand_in(own, SAMPLED_REQUESTS), replace(server, replicas=1), pricer)
    return rate_per_s(own) < steady.low


def rate_if_overloaded(
    trace: pd.DataFrame, replayed: pd.DataFrame, server: Server, pricer: StepPricer
) -> float | None:
    """The steady rate, if the trace offers more. Its latencies then grow with its length."""
    offered, waits_s = rate_per_s(trace), replayed["queued_s"].dropna()
    if math.isnan(offered) or waits_s.empty:
        return None
    # A long trace that is overloaded ends with a queue. A short one may end before the batch has filled.
    is_long = len(trace) >= LONG_TRACE_BATCHES * server.seats()
    has_backlog = waits_s.tail(server.seats()).max() > NOTABLE_BACKLOG * len(trace) / offered
    if not has_backlog and (is_long or _ends_with_room(trace, replayed, server)):
        return None
    if not has_backlog and _busiest_keeps_up(trace, replayed, server, pricer):
        return None
    sample = stand_in(trace, SAMPLED_REQUESTS * server.replicas) if is_long else trace
    if served_only(sample, server).empty:
        sample = trace
    steady = steady_rate(sample, server, pricer)
    if len(sample) < len(trace) and offered < steady.high:  # the sample does not settle it
        steady = steady_rate(trace, server, pricer)
    return steady.value if offered > steady.value else None
