"""The loads on the simulator, from step costs that were timed apart and the acceptance of another run."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import nnls

from inferlab.formats.traces import TRACE
from inferlab.records.tables import Row, as_frame, records
from inferlab.search.simulate import simulate
from inferlab.serving.acceptance import Acceptance
from inferlab.serving.load import Load
from inferlab.serving.server import SimulatedServer
from inferlab.step import Step, StepPrice
from inferlab.timings.pricer import StepPricer, Verdict
from inferlab.timings.speculative import SpeculativePricer

BEND_RATIO = 1.3  # bends that lie closer together would follow the noise
SIMULATED_REQUESTS = 600


class TimedSteps(StepPricer):
    """A rising polyline over a step's tokens, and a cost for each of its sequences and rows of logits."""

    def __init__(self, samples: pd.DataFrame) -> None:
        # The fastest sample would favour the sizes with most samples, and those that a shared machine speeds up.
        by_size = samples.groupby(["tokens", "sequences", "logit_rows"])["time_ms"]
        timed, weights = by_size.median(), np.sqrt(by_size.size().to_numpy())
        self._bends = [1]
        self._most_tokens = samples["tokens"].max()
        for tokens in sorted(set(samples["tokens"])):
            if BEND_RATIO * self._bends[-1] <= tokens <= self._most_tokens / BEND_RATIO:
                self._bends.append(tokens)
        terms = np.array([self._terms(*size) for size in timed.index])
        self._weights, _ = nnls(terms * (weights / timed.to_numpy())[:, None], weights)
        self._ms = cache(lambda *size: float(self._terms(*size) @ self._weights))

    def _terms(self, tokens: int, sequences: int, logit_rows: int) -> NDArray[np.float64]:
        stretches = np.clip(tokens - np.array(self._bends), 0, np.diff([*self._bends, np.inf]))
        return np.array([1, sequences - 1, max(0, logit_rows - 1), *stretches])

    @property
    def verdict(self) -> Verdict:
        return Verdict(True, "they are whole steps of the engine")

    def price(self, step: Step) -> StepPrice:
        tokens, sequences = step.tokens(), len(step.prefills) + len(step.decodes) + len(step.drafts)
        ms = self._ms(tokens, sequences, step.logits())
        return StepPrice(ms, ms, ms, tokens > self._most_tokens, ())


class Times(NamedTuple):
    whole_s: float
    decoding_s: float


def _times(trace: Load, load: Row, pricer: StepPricer, acceptances: Sequence[Acceptance | None]) -> Times:
    """The means over its replays."""
    times = []
    for acceptance in acceptances:
        server = SimulatedServer(
            max_num_seqs=load["concurrency"],
            max_num_batched_tokens=load["max_num_batched_tokens"],
            prefix_caching=False,
            acceptance=acceptance,
        )
        requests = simulate(trace, server, pricer.timer, load["concurrency"]).counted
        ended_s = requests["arrival_s"] + requests["e2e_s"]
        times.append((np.nanmax(ended_s), np.nansum(requests["e2e_s"] - requests["ttft_s"])))
    return Times(*np.mean(times, axis=0))


def _work_alone(lengths: pd.DataFrame, by_request: pd.DataFrame) -> list[Row]:
    """One request at a time has its whole prompt in one step."""
    lengths = lengths.drop_duplicates("prompt_id")
    prompts = {
        "prompt_ids": lengths["prompt_id"].tolist(),
        "prompt_tokens": lengths["prompt_tokens"].tolist(),
    }
    budget = int(lengths["prompt_tokens"].max() + by_request["k"].max())
    return [
        {"concurrency": 1, "max_num_batched_tokens": budget} | setting | prompts
        for setting in records(by_request[["method", "k"]].drop_duplicates())
    ]


def predict_loads(
    lengths: pd.DataFrame,
    work: pd.DataFrame,
    costs: pd.DataFrame,
    agreement: pd.DataFrame,
    by_request: pd.DataFrame,
) -> list[Row]:
    """`lengths` has each prompt's tokens, and `work` the loads of several requests at once."""
    pricers = {model: TimedSteps(samples) for model, samples in costs.groupby("model")}
    answer_tokens, rows = agreement.groupby("prompt_id").size(), []
    batched = records(work[(work["k"] > 0) & (work["concurrency"] > 1)])
    for load in [*_work_alone(lengths, by_request), *batched]:
        ids = list(load["prompt_ids"])
        tokens = {"prompt_tokens": load["prompt_tokens"], "output_tokens": answer_tokens[ids].to_numpy()}
        trace = Load.of(as_frame(pd.DataFrame(tokens).assign(arrival_s=0.0), TRACE))
        counts = by_request[(by_request["method"] == load["method"]) & (by_request["k"] == load["k"])]
        acceptance = Acceptance.counted(counts.set_index("prompt_id").loc[ids], load["k"])
        seeded = [acceptance._replace(seed=seed) for seed in range(-(-SIMULATED_REQUESTS // len(ids)))]
        drafter = pricers["draft"] if load["method"] == "draft" else None
        ours = _times(
            trace, load, SpeculativePricer(pricers["target"], drafter, acceptance.reached(-1)), seeded
        )
        plain = _times(trace, load, pricers["target"], [None])
        rows.append(
            {name: load[name] for name in ("concurrency", "method", "k")}
            | {"predicted_speedup": plain.whole_s / ours.whole_s}
            | {"predicted_tpot_speedup": plain.decoding_s / ours.decoding_s if ours.decoding_s else None}
        )
    return rows


def forecast(predicted: pd.DataFrame) -> pd.DataFrame:
    """The prediction's speed-up in decoding at concurrency 1."""
    alone = predicted[predicted["concurrency"] == 1]
    table = alone[["method", "k"]].assign(forecast_speedup=alone["predicted_tpot_speedup"])
    return table.assign(best=table.index == alone["predicted_speedup"].idxmax())
