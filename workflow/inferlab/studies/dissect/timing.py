"""A request's latency from the cost model or from stated rates, and what speculation would gain."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate
from inferlab.records.tables import Row
from inferlab.settings import LOCAL
from inferlab.speedup import predicted_speedup
from inferlab.step import Chunk, Step
from inferlab.studies.dissect.settings import Deployment, Speculation
from inferlab.timings.pricer import StepPricer

MOST_PRICED_STEPS = 64


class Predictor:
    """A case's steps under a pricer. It notes what weakens the prices that it was asked for."""

    def __init__(self, pricer: StepPricer, deployment: Deployment) -> None:
        self._pricer, self._deployment = pricer, deployment
        self._notes = list(pricer.verdict.doubts)
        if not pricer.verdict.passed:
            self._notes.insert(0, f"the timings fail the predictor gate ({pricer.verdict.reason})")

    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._notes))

    def _total_s(self, steps: Iterable[Step], count: int) -> Estimate:
        """Of that many steps like these, with the ends of their 90% interval."""
        prices = [self._pricer.price(step) for step in steps]
        for price in prices:
            self._notes += price.estimated
            if price.extrapolating:
                self._notes.append("some steps lie beyond the profiled range")
        means_ms = np.mean([(price.ms, price.low_ms, price.high_ms) for price in prices], axis=0)
        return Estimate(*(count * means_ms / 1e3))

    def ttft(self, prompt: int) -> Estimate:
        """Alone on the server."""
        budget = self._deployment.max_num_batched_tokens
        chunks = [
            Chunk(tokens=min(budget, prompt - start), cached=start) for start in range(0, prompt, budget)
        ]
        steps = [Step(prefills=[chunk], logit_rows=int(chunk is chunks[-1])) for chunk in chunks]
        return self._total_s(steps, len(steps))

    def decode(self, prompt: int, steps: int) -> Estimate:
        contexts = np.linspace(prompt, prompt + steps - 1, min(steps, MOST_PRICED_STEPS))
        batch = self._deployment.batch
        return self._total_s((Step(decodes=[round(context)] * batch) for context in contexts), steps)

    def verification_cost(self, context: int, k: int) -> float:
        """In plain steps."""
        batch = self._deployment.batch
        verifying = self._total_s([Step(drafts=[Chunk(tokens=k + 1, cached=context)] * batch)], 1)
        return float(verifying.value / self.decode(context, 1).value)


def latency(
    prompt: int, output: int, deployment: Deployment, predictor: Predictor | None, times: pd.DataFrame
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
            row["error_pct"] = 100 * (predicted.value / row["measured_s"] - 1)
        if name == "decode":
            speeds = Estimate(tokens / predicted.value, tokens / predicted.high, tokens / predicted.low)
            row |= speeds.columns("user", "_tokens_per_s")
        rows.append(row | predicted.columns("predicted", "_s"))
        if name == "ttft" and deployment.batch > 1:
            in_turn = Estimate(*(deployment.batch * each for each in predicted))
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
