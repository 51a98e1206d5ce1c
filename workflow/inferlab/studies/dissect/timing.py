"""A request's latency from the cost model or from stated rates, and what speculation would gain."""

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate
from inferlab.records.tables import Row
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.description import doubts_of
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.traffic import Traffic
from inferlab.search.evaluate import evaluate
from inferlab.serving.load import Load
from inferlab.serving.server import UNLIMITED
from inferlab.settings import LOCAL
from inferlab.speedup import predicted_speedup
from inferlab.step import Chunk, Step
from inferlab.studies.dissect.settings import Hosting, Speculation
from inferlab.timings.source import Timings


class Predictor:
    """A case's requests on its timings. It notes what weakens the replays that it was asked for."""

    def __init__(self, timings: Timings, hosting: Hosting) -> None:
        self._timings, self._hosting = timings, hosting
        scenario = self._scenario(1, 1, 1)
        self._pricer, self._notes = scenario.pricer, doubts_of(scenario)
        if not (verdict := self._pricer.verdict).passed:
            self._notes.insert(0, f"the latency model failed validation ({verdict.reason})")

    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._notes))

    def _scenario(self, users: int, prompt: int, output: int, cached: int = 0) -> Scenario:
        """Whether they fit the memory and the context is judged apart."""
        stated = self._hosting.model_dump(include={"tensor_parallel", "max_num_batched_tokens", "link"})
        deployment = Deployment(**stated, prefix_caching=True, kv_blocks=1, run_if_gate_fails=True)
        load = Load(np.zeros(users), np.full(users, prompt), np.full(users, output), np.full(users, cached))
        scenario = Scenario.of(self._timings, deployment, Demand(load, Traffic(), "the case"))
        # The engine keeps the CUDA graphs of its own limits, which a cap of so few users would cut short.
        return scenario.with_server(max_num_seqs=users, kv_blocks=None, max_model_len=UNLIMITED)

    def _replayed(self, scenario: Scenario) -> pd.DataFrame:
        evaluation = evaluate(scenario)
        if evaluation.outcome.beyond_range_pct():
            self._notes.append("some steps lie beyond the profiled range")
        return evaluation.requests

    def _like(self, seconds: float, typical: Step) -> Estimate:
        """With the ends of a typical step's 90% interval."""
        price = self._pricer.price(typical)
        self._notes += price.estimated
        return Estimate(seconds, seconds * price.low_ms / price.ms, seconds * price.high_ms / price.ms)

    def ttft(self, prompt: int, users: int = 1, budget: int | None = None) -> Estimate:
        """Of the last of those that come at once to an idle server."""
        scenario = self._scenario(users, prompt, 1)
        budget = budget or scenario.server.max_num_batched_tokens
        seconds = self._replayed(scenario.with_server(max_num_batched_tokens=budget))["ttft_s"].max()
        chunk = min(prompt, budget)
        return self._like(seconds, Step(prefills=[Chunk(tokens=chunk, cached=(prompt - chunk) // 2)]))

    def decode(self, prompt: int, steps: int) -> Estimate:
        """The whole batch is cached, so that it starts together."""
        batch = self._hosting.batch
        scenario = self._scenario(batch, prompt, steps + 1, cached=prompt - 1)
        requests = self._replayed(scenario.with_server(max_num_batched_tokens=batch, prompt_token_us=0))
        seconds = (requests["e2e_s"] - requests["ttft_s"]).max()
        return self._like(seconds, Step(decodes=[prompt + steps // 2] * batch))

    def verification_cost(self, context: int, k: int) -> float:
        """In plain steps."""
        batch = self._hosting.batch
        verifying = self._pricer.price(Step(drafts=[Chunk(tokens=k + 1, cached=context)] * batch))
        self._notes += verifying.estimated
        return verifying.ms / self._pricer.price(Step(decodes=[context] * batch)).ms


def latency(
    prompt: int, output: int, deployment: Hosting, predictor: Predictor | None, times: pd.DataFrame
) -> list[Row]:
    rows = []
    for name, tokens, rate in (
        ("ttft", prompt, deployment.prefill_tokens_per_s),
        ("decode", output - 1, deployment.decode_tokens_per_s),
    ):
        if not tokens:
            continue
        predicted = Estimate(tokens / (rate or np.nan), np.nan, np.nan)
        source = "given" if rate else None
        if predictor:
            predicted = predictor.ttft(prompt) if name == "ttft" else predictor.decode(prompt, tokens)
            source = "cost model"
        row: Row = {"quantity": name, "source": source, "measured_s": times[f"{name}_s"].median()}
        is_this_machine = deployment.timings == LOCAL and deployment.tensor_parallel == 1
        if predictor and is_this_machine:
            as_run = (
                predictor.ttft(prompt, budget=deployment.measured_chunk()) if name == "ttft" else predicted
            )
            row["error_pct"] = 100 * (as_run.value / row["measured_s"] - 1)
        if name == "decode":
            speeds = Estimate(tokens / predicted.value, tokens / predicted.high, tokens / predicted.low)
            row |= speeds.columns("user", "_tokens_per_s")
        rows.append(row | predicted.columns("predicted", "_s"))
        if name == "ttft" and deployment.batch > 1:
            in_turn = Estimate(*(deployment.batch * each for each in predicted))
            if predictor:
                in_turn = predictor.ttft(prompt, deployment.batch)
            rows.append({"quantity": "last_ttft", "source": source} | in_turn.columns("predicted", "_s"))
    return rows


def speculation_gain(
    settings: Speculation, measured: pd.DataFrame | None, predictor: Predictor | None, context: int
) -> Row:
    """`measured` is the speculative study's summary for this model."""
    alpha, cost = settings.alpha, settings.draft_cost
    drafting = 1.0
    origin = "as the case gives them"
    if measured is not None:
        measured = measured[measured["method"] == settings.method].dropna(subset=["alpha", "c"])
    if measured is not None and len(measured):
        nearest = measured.loc[(measured["k"] - settings.k).abs().idxmin()]
        alpha, cost = nearest["alpha"], nearest["c"]
        drafting = np.nan_to_num(nearest["drafting_rounds_pct"], nan=100) / 100
        origin = "as the speculative study measured them on its own prompts"
    if cost is None and settings.method == "ngram":
        cost = 0
    if alpha is None or cost is None:
        return {"speculation_note": "no α or draft cost was measured for this model, and the case gives none"}
    verify = predictor.verification_cost(context, settings.k) if predictor else 1
    how = "from the cost model" if predictor else "taken as one plain step, which flatters it"
    return {
        "alpha": alpha,
        "speculation_speedup": predicted_speedup(alpha, settings.k, cost, verify, drafting),
        "speculation_note": f"α and the draft's cost are {origin}, and verification is {how}",
    }
