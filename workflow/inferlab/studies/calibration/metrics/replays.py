"""Windows of single replicas, replayed under trial costs and counted as the server counts."""

import math

import numpy as np
import pandas as pd

from inferlab.records.tables import records
from inferlab.search.simulate import simulate
from inferlab.serving.arrays import Flags, Floats
from inferlab.serving.load import Load
from inferlab.serving.server import SimulatedServer
from inferlab.studies.calibration.metrics.requests import arrivals_s, end_to_end, lengths_of
from inferlab.studies.calibration.metrics.steps import with_means
from inferlab.studies.calibration.metrics.windows import Windows
from inferlab.studies.calibration.replays import BLOCK, Serving
from inferlab.timings.learned.costs import Costs, StepsSeen, timer_of

WARM_UP_LIFETIMES, STEADY_LIFETIMES = 4, 20
# A small window is replayed several times, and a large one is shortened.
LEAST_REQUESTS, MOST_COPIES, MOST_REQUESTS = 600, 16, 2000
LEAST_WINDOWS, MOST_WINDOWS = 12, 120
LONG_QUEUE = 0.25  # of the requests that decode
APART_S = 1e4


def _shortening(rows: pd.DataFrame, windows: Windows) -> pd.Series:
    """The share of each window's time that is replayed. A queue needs all of its time to grow."""
    share = np.maximum(
        MOST_REQUESTS / rows["finished"], STEADY_LIFETIMES * windows.lifetime_s / rows["duration_s"]
    )
    return share.clip(upper=1).mask(rows["waiting"] > LONG_QUEUE * rows["decoding"], 1)


def affordable(rows: pd.DataFrame, windows: Windows, requests: int) -> pd.DataFrame:
    """Windows from the lightest to the busiest that have about so many requests, in that order."""
    each = (_shortening(rows, windows) * rows["finished"]).clip(lower=LEAST_REQUESTS).mean()
    count = min(len(rows), int(np.clip(requests / each, LEAST_WINDOWS, MOST_WINDOWS)))
    return rows.sort_values("decoding").iloc[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]


def _around(
    steps: Floats, window: int, share: float, windows: Windows, burstiness: float, random: np.random.Generator
) -> Floats:
    """Arrivals from the window's start, with a warm-up at each end. The first begins with the queue of its time."""
    step_s, warm_s = share * windows.step_s, WARM_UP_LIFETIMES * windows.lifetime_s
    around = math.ceil(warm_s / step_s)
    wanted = window * windows.width + np.arange(-around - 1, windows.width + around)
    found = steps[np.searchsorted(steps[:, 0], wanted).clip(max=len(steps) - 1)]
    _, counts, waiting = (found * (found[:, :1] == wanted[:, None])).T
    times_s = arrivals_s(share * counts[1:], step_s, burstiness, random) - around * step_s
    queued_s = np.full(int(waiting[0 if step_s < warm_s else around]), -warm_s)
    return np.append(queued_s, times_s[(times_s >= -warm_s) & (times_s < step_s * windows.width + warm_s)])


class Sample:
    """The rebuilt requests of some windows, each with those around it, far apart on one clock."""

    def __init__(self, rows: pd.DataFrame, windows: Windows, burstiness: float, requests: int) -> None:
        """Each window is drawn again until there are about that many requests."""
        self.rows, self._windows = rows.reset_index(drop=True), windows
        random, parts, clock_s = np.random.default_rng(0), [], 0.0
        places = windows.steps.groupby("replica", observed=True).indices
        steps = windows.steps[["step", "arrivals", "waiting"]].fillna(0).to_numpy()
        warm_s = WARM_UP_LIFETIMES * windows.lifetime_s
        self._durations_s = np.zeros(len(rows))
        for place, (row, share) in enumerate(zip(records(rows), _shortening(rows, windows), strict=True)):
            length_s = share * row["duration_s"]
            for _ in range(min(MOST_COPIES, math.ceil(requests / len(rows) / (share * row["finished"])))):
                times_s = _around(
                    steps[places[row["replica"]]], row["window"], share, windows, burstiness, random
                )
                began_s = clock_s + warm_s
                clock_s = began_s + length_s + warm_s + APART_S
                self._durations_s[place] += length_s
                # The window's own requests must have its mean lengths, whatever those around it have.
                for own_s in filter(len, np.split(times_s, np.searchsorted(times_s, [0, length_s]))):
                    marks = {"place": place, "began_s": began_s, "ended_s": began_s + length_s}
                    parts.append(
                        {"arrival_s": began_s + own_s}
                        | lengths_of(len(own_s), row, windows, random)
                        | {name: np.full(len(own_s), value) for name, value in marks.items()}
                    )
        self._requests = end_to_end(parts)
        self._load = Load.of(self._requests)

    def _outcome(self, costs: Floats, serving: Serving) -> dict[str, Floats]:
        trial, limits = Costs(*costs.tolist()), serving.limits
        longest = int((self._load.prompt_tokens + self._load.output_tokens).max())
        server = SimulatedServer(
            max_num_seqs=limits.max_num_seqs,
            max_num_batched_tokens=limits.max_num_batched_tokens,
            kv_blocks=limits.kv_tokens and math.ceil(max(limits.kv_tokens, longest) / BLOCK),
            **trial.front_end().model_dump(),
            async_scheduling=serving.is_async,
        )
        return simulate(self._load, server, timer_of(trial, StepsSeen(0, 0, 0))).every

    def replayed(self, costs: Floats, serving: Serving) -> pd.DataFrame:
        """A row for each window, with the columns of the measured ones."""
        own, size = self._outcome(costs, serving), len(self.rows)
        places, began_s, ended_s = (
            self._requests[name].to_numpy() for name in ("place", "began_s", "ended_s")
        )
        first_s, last_s = own["arrival_s"] + own["ttft_s"], own["arrival_s"] + own["e2e_s"]
        arrives, starts, ends = (
            (each >= began_s) & (each < ended_s) for each in (own["arrival_s"], first_s, last_s)
        )
        decoding_s = (np.minimum(last_s, ended_s) - np.maximum(first_s, began_s)).clip(0)
        later_tokens = (own["output_tokens"] - 1) * decoding_s / np.maximum(last_s - first_s, 1e-9)

        def summed(amounts: Floats | float, counts: Flags | bool = True) -> Floats:
            return np.bincount(places, np.where(counts, amounts, 0.0), size).astype(float)

        def histogram(name: str, counts: Flags) -> list[Floats]:
            buckets = len(edges := self._windows.edges(name)) + 1
            cells = places * buckets + np.searchsorted(edges, own[f"{name}_s"])
            return list(np.bincount(cells, counts, size * buckets).reshape(size, buckets))

        sums = {
            "duration_s": self._durations_s,
            "arrivals": summed(1, arrives),
            **dict.fromkeys(("finished", "e2e_count", "prefill_count"), summed(1, ends)),
            "finished_prompt_tokens": summed(own["prompt_tokens"], ends),
            "finished_output_tokens": summed(own["output_tokens"], ends),
            **dict.fromkeys(("prompt_tokens", "cache_queries"), summed(own["prompt_tokens"], starts)),
            "cache_hits": summed(own["prefix_hit_tokens"], starts),
            "ttft_sum_s": summed(own["ttft_s"], starts),
            "ttft_count": summed(1, starts),
            "itl_sum_s": summed(decoding_s),
            "itl_count": summed(later_tokens),
            "e2e_sum_s": summed(own["e2e_s"], ends),
            "prefill_sum_s": summed(own["ttft_s"] - own["queued_s"], ends),
            "ttft_counts": histogram("ttft", starts),
            "e2e_counts": histogram("e2e", ends),
        }
        means = with_means(pd.DataFrame(sums))
        # A server that schedules ahead starts a request's prefill time a step before the replay does.
        ahead_s = serving.is_async * means["tpot_s"] * (1 - np.exp(-means["decoding"]))
        return means.assign(prefill_s=means["prefill_s"] + ahead_s)
