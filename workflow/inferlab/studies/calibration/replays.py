"""Measured requests replayed under trial costs: all of a short log, and windows of a long one."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.latency import tpot_s
from inferlab.scenario.objectives import METRICS
from inferlab.search.simulate import simulate
from inferlab.serving.load import Load
from inferlab.serving.server import SimulatedServer
from inferlab.studies.calibration.stretches import APART_S, batches, timed
from inferlab.timings.learned.costs import Costs, StepsSeen, timer_of
from inferlab.timings.settings import ServerLimits

# A replay's work is counted in decode steps, of which a request's other handling is worth so many.
REQUEST_STEPS = 60
LEAST_WINDOWS, LEAST_SCORED = 3, 8
BLOCK = 16


class Serving(NamedTuple):
    limits: ServerLimits
    is_async: bool
    replicas: int = 1
    routing: str = "random"

    def with_limits(self, **changes: int) -> "Serving":
        return self._replace(limits=self.limits._replace(**changes))


def _window(requests: pd.DataFrame, scored: pd.DataFrame) -> pd.DataFrame:
    """With the requests before it, which fill the batch, and those after it, which it shares its steps with.

    Those before are sent just ahead of their measured first tokens, so a queue need not be built up from its start.
    """
    lead_s = requests["ttft_s"].quantile(0.02)
    lead_s = min(lead_s, 10 * requests["tpot_s"].median())
    began_s = max(scored["arrival_s"].iloc[0], scored["first_s"].iloc[:3].median() - 20 * lead_s)
    began_s = min(began_s, scored["first_s"].quantile(0.1))
    warm_s = (requests["e2e_s"] - requests["ttft_s"]).quantile(0.75)
    # A row with an impossible time must not draw in all that follows.
    last_s = scored["ended_s"].quantile(0.9)
    first_s, ended_s = (requests[name].fillna(requests["arrival_s"]) for name in ("first_s", "ended_s"))
    is_before = (requests.index < scored.index[0]) & (ended_s > began_s - warm_s / 2)
    is_after = (requests.index > scored.index[-1]) & (first_s < last_s)
    is_within = (requests.index >= scored.index[0]) & (requests.index <= scored.index[-1])
    window = requests[is_before | is_within | is_after]
    earliest_s = (first_s - 20 * lead_s).clip(upper=began_s).where(is_before, began_s)[window.index]
    sent_s = np.maximum(window["arrival_s"], earliest_s)
    return window.assign(sent_s=sent_s, is_scored=window.index.isin(scored.index)).sort_values(
        "sent_s", kind="stable"
    )


def sample_of(requests: pd.DataFrame, held_out: bool, steps: float) -> pd.DataFrame:
    """The requests to replay, about that many steps' worth, with `sent_s` and `is_scored`."""
    known = timed(requests)
    affordable = steps / (REQUEST_STEPS + known["output_tokens"].mean() / batches(known).mean())
    is_wanted = (requests["held_out"] == held_out) & ~requests["is_context"]
    if len(requests) <= affordable:
        return requests.assign(sent_s=requests["arrival_s"], is_scored=is_wanted)
    stretches = [own for _, own in known[is_wanted[known.index]].groupby("stretch")]
    around = 2.5 * batches(known).mean()
    count = len(stretches)
    if not held_out:
        count = min(count, max(LEAST_WINDOWS, int(affordable / (1.5 * around + LEAST_SCORED))))
    length = max(LEAST_SCORED, int(around / 4), int(affordable / count - around))
    windows, clock_s = [], 0.0
    for place in (np.arange(count) + 0.5) * len(stretches) / count:
        window = _window(requests, stretches[int(place)].iloc[:length])
        shift_s = clock_s - window["sent_s"].min()
        windows.append(
            window.assign(sent_s=window["sent_s"] + shift_s, arrival_s=window["arrival_s"] + shift_s)
        )
        clock_s = windows[-1]["sent_s"].max() + APART_S
    return pd.concat(windows, ignore_index=True)


def replayed(sample: pd.DataFrame, costs: np.ndarray, serving: Serving) -> pd.DataFrame:
    """The latencies and the replicas of the scored requests."""
    trial, limits = Costs(*costs.tolist()), serving.limits
    longest = (sample["prompt_tokens"] + sample["output_tokens"]).max()
    server = SimulatedServer(
        replicas=serving.replicas,
        routing=serving.routing,
        max_num_seqs=limits.max_num_seqs,
        max_num_batched_tokens=limits.max_num_batched_tokens,
        kv_blocks=limits.kv_tokens and math.ceil(max(limits.kv_tokens, longest) / BLOCK),
        max_model_len=longest,
        shared_prefix_tokens=limits.shared_prefix_tokens,
        **trial.front_end().model_dump(),
        async_scheduling=serving.is_async,
    )
    load = Load.of(sample.assign(arrival_s=sample["sent_s"]))
    outcome = simulate(load, server, timer_of(trial, StepsSeen(0, 0, 0))).requests
    waited_s = (sample["sent_s"] - sample["arrival_s"]).to_numpy()
    outcome = outcome.assign(ttft_s=outcome["ttft_s"] + waited_s, e2e_s=outcome["e2e_s"] + waited_s)
    outcome = outcome.assign(tpot_s=tpot_s(outcome)).set_axis(sample.index)
    return outcome.loc[sample["is_scored"], [*METRICS, "replica"]]


def beside_replay(sample: pd.DataFrame, costs: np.ndarray, serving: Serving) -> pd.DataFrame:
    """The scored requests, with each `predicted_` metric."""
    return sample[sample["is_scored"]].join(replayed(sample, costs, serving).add_prefix("predicted_"))
