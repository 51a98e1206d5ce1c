"""A request's latency from the cost model or from stated rates, and what speculation would gain."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.intervals import Estimate
from inferlab.predictors.step_cost import StepCostModel
from inferlab.records.tables import Row
from inferlab.speedup import predicted_speedup
from inferlab.studies.dissect.settings import Deployment, Speculation

MOST_PRICED_STEPS = 64
Work = tuple[list[tuple[int, int]], list[int], int]
"""A step's prefills, decodes and rows of logits."""


class Pricer(NamedTuple):
    model: StepCostModel
    shape: ModelShape
    deployment: Deployment
    notes: dict[str, None]
    """Filled as steps are priced."""

    def mean_s(self, steps: Iterable[Work]) -> np.ndarray:
        """A step's mean seconds, with the ends of their 90% interval."""
        prices = []
        for prefills, decodes, logit_rows in steps:
            price = self.model.price(prefills, decodes, logit_rows)
            tokens = sum(chunk for chunk, _ in prefills) + len(decodes)
            prices.append(
                np.array(price[:3]) + self.deployment.link.step_ms(self.shape, self.model.tp, tokens)
            )
            self.notes.update(
                dict.fromkeys(
                    [*price.estimated, *["some steps lie beyond the profiled range"] * price.extrapolating]
                )
            )
        return np.asarray(np.mean(prices, axis=0) / 1e3)

    def ttft(self, prompt: int) -> Estimate:
        """Alone on the server."""
        chunk = self.deployment.max_num_batched_tokens
        starts = range(0, prompt, chunk)
        steps = (
            ([(min(chunk, prompt - start), start)], list[int](), int(start == starts[-1])) for start in starts
        )
        return Estimate(*len(starts) * self.mean_s(steps))

    def decode(self, prompt: int, steps: int) -> Estimate:
        contexts = (
            np.linspace(prompt, prompt + steps - 1, min(steps, MOST_PRICED_STEPS))
            .round()
            .astype(int)
            .tolist()
        )
        batch = self.deployment.batch
        return Estimate(*steps * self.mean_s(([], [context] * batch, batch) for context in contexts))

    def verification_cost(self, context: int, k: int) -> float:
        """Sequences are verified side by side and each reads its cache once, as the decodes of a mixed step do."""
        batch, layers = self.deployment.batch, self.model.dense_function("tokens")

        def by_tokens_s(tokens: int) -> float:
            return (
                layers(size=tokens)[0] + self.deployment.link.step_ms(self.shape, self.model.tp, tokens)
            ) / 1e3

        mixed = self.mean_s([([(k + 1, context)], [context] * (batch - 1), (k + 1) * batch)])[0]
        verify = mixed + by_tokens_s((k + 1) * batch) - by_tokens_s(k + batch)
        return float(verify / self.mean_s([([], [context] * batch, batch)])[0])


def latency(
    prompt: int, output: int, deployment: Deployment, pricer: Pricer | None, times: pd.DataFrame
) -> list[Row]:
    rows = []
    for name, tokens, rate in (
        ("ttft", prompt, deployment.prefill_tokens_per_s),
        ("decode", output - 1, deployment.decode_tokens_per_s),
    ):
        if not tokens:
            continue
        predicted, source = Estimate(tokens / (rate or np.nan), np.nan, np.nan), "given" if rate else None
        if pricer:
            predicted, source = (
                pricer.ttft(prompt) if name == "ttft" else pricer.decode(prompt, tokens),
                "cost model",
            )
        row: Row = {"quantity": name, "source": source, "measured_s": times[f"{name}_s"].median()}
        if pricer and deployment.timings == "local" and deployment.tensor_parallel == 1:  # the same machine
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
    settings: Speculation, measured: pd.DataFrame | None, pricer: Pricer | None, context: int
) -> Row:
    """`measured` is the speculative study's summary for this model."""
    alpha, cost, drafting, origin = settings.alpha, settings.draft_cost, 1.0, "as the case gives them"
    if measured is not None and len(
        rows := measured[measured["method"] == settings.method].dropna(subset=["alpha", "c"])
    ):
        nearest = rows.loc[(rows["k"] - settings.k).abs().idxmin()]
        alpha, cost, drafting = (
            nearest["alpha"],
            nearest["c"],
            np.nan_to_num(nearest["drafting_rounds_pct"], nan=100) / 100,
        )
        origin = "as the speculative study measured them on its own prompts"
    if cost is None and settings.method == "ngram":
        cost = 0
    if alpha is None or cost is None:
        return {"speculation_note": "no α or draft cost was measured for this model, and the case gives none"}
    verify = pricer.verification_cost(context, settings.k) if pricer else 1
    how = "from the cost model" if pricer else "taken as one plain step, which flatters it"
    return {
        "alpha": alpha,
        "speculation_speedup": predicted_speedup(alpha, settings.k, cost, verify, drafting),
        "speculation_note": f"α and the draft's cost are {origin}, and verification is {how}",
    }
