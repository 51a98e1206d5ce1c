"""What a whole step costs on one rank: every layer's attention and dense operators, and the head."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.predictors.attention import REGRESSOR_OF_KIND, rows_of_kind
from inferlab.predictors.dense import StructuredDenseRegressor
from inferlab.predictors.fitted import Fitted
from inferlab.predictors.formula import Scalar, scalar_function
from inferlab.records.schema import FLOAT, FLOATS, INT, TEXT, TEXTS, columns, nullable
from inferlab.records.tables import Row, read_table

COST_MODEL = columns(
    tp=INT,
    part=TEXT,
    sized_by=TEXT,  # attention, tokens or sequences
    calls=nullable(INT),  # in a step; null for a layer's part when the model is not known
    formula=TEXT,
    weight_ms=FLOAT,
    interval_low_ratio=nullable(FLOAT),
    interval_high_ratio=nullable(FLOAT),
    range_formulas=TEXTS,
    range_low=FLOATS,
    range_high=FLOATS,
    estimated=nullable(TEXT),
    refusal=nullable(TEXT),
)
LEAST_ATTENTION_POINTS = {"prefill": 4, "decode": 4, "mixed": 24}
QKV_OPERATORS = ("qkv_proj", "attn_pre_proj")


class Part(NamedTuple):
    fitted: Fitted
    sized_by: str
    calls: int | None
    estimated: str | None = None
    """How a part that the timings lack was made from the others."""


class StepPrice(NamedTuple):
    ms: float
    low_ms: float
    high_ms: float
    """A 90% interval, which takes the parts' errors to go the same way."""
    extrapolating: bool
    estimated: tuple[str, ...]


def attention_uses(
    prefills: Sequence[tuple[int, int]], decodes: int, decode_tokens: int, longest: int
) -> list[tuple[str, tuple[int, ...], int]]:
    """The parts that make up a step's attention, each with its variables and its sign."""
    if not prefills and not decodes:
        raise ValueError("A step needs a prefill or a decode.")
    if not prefills:
        return [("decode", (0, 0, decodes, decode_tokens, longest), 1)]
    first, *others = sorted(prefills, key=lambda each: -each[0] * (each[1] + each[0] / 2))
    uses: list[tuple[str, tuple[int, ...], int]] = [
        ("mixed" if decodes else "prefill", (*first, decodes, decode_tokens, longest), 1)
    ]
    for other in others:  # they share the first one's launch
        uses += [("prefill", other, 1), ("prefill", (1, 0), -1)]
    return uses


@dataclass(frozen=True)
class StepCostModel:
    tp: int
    parts: dict[str, Part]
    refusal: str | None = None
    """Why whole steps cannot be priced. Nothing that is missing is ever priced at 0."""

    def price(
        self,
        prefills: Sequence[tuple[int, int]] = (),
        decodes: Sequence[int] = (),
        logit_rows: int | None = None,
    ) -> StepPrice:
        """`prefills` are (chunk, cached context), and `decodes` are cached contexts.

        Each sequence gets one row of logits unless `logit_rows` says otherwise. Communication between
        ranks is not included.
        """
        sizes = {
            "tokens": sum(chunk for chunk, _ in prefills) + len(decodes),
            "sequences": len(prefills) + len(decodes) if logit_rows is None else logit_rows,
        }
        uses = attention_uses(prefills, len(decodes), sum(decodes), max(decodes, default=0))
        uses += [
            (name, (0, 0, 0, 0, 0, sizes[part.sized_by]), 1)
            for name, part in self.parts.items()
            if sizes.get(part.sized_by)
        ]
        total, extrapolating = np.zeros(3), False
        for name, values, sign in uses:
            ms, is_beyond = self.step_functions[name](*values)
            total += sign * ms * np.array([1, *self.parts[name].fitted.interval])
            extrapolating |= is_beyond
        ms, low_ms, high_ms = total.tolist()
        return StepPrice(ms, low_ms, high_ms, extrapolating, self.estimates(name for name, _, _ in uses))

    def estimates(self, parts: Iterable[str]) -> tuple[str, ...]:
        """What is estimated in these parts, each said once."""
        notes = (self.parts[name].estimated for name in parts)
        return tuple(dict.fromkeys(note for joined in notes if joined for note in joined.split("; ")))

    @cached_property
    def step_functions(self) -> dict[str, Scalar]:
        """Each part's milliseconds in a step, all its calls together."""
        if self.refusal:
            raise InputError(f"These timings cannot price a step at TP {self.tp}: {self.refusal}.")
        return {
            name: replace(
                fitted, weights={formula: weight * (calls or 0) for formula, weight in fitted.weights.items()}
            ).scalar()
            for name, (fitted, _, calls, _) in self.parts.items()
        }

    def dense_function(self, sized_by: str) -> Scalar:
        """The milliseconds in a step of all the parts that go by tokens, or by sequences."""
        weights, largest = defaultdict[str, float](float), list[float]()
        for part in self.parts.values():
            if part.sized_by == sized_by:
                largest.append(part.fitted.ranges["size"][1])
                for formula, weight in part.fitted.weights.items():
                    weights[formula] += weight * (part.calls or 0)
        return scalar_function(weights, {"size": min(largest)})

    def rows(self) -> list[Row]:
        return [
            {
                "tp": self.tp,
                "part": name,
                "sized_by": sized_by,
                "calls": calls,
                "formula": formula,
                "weight_ms": weight,
                "interval_low_ratio": fitted.interval[0],
                "interval_high_ratio": fitted.interval[1],
                "range_formulas": list(fitted.ranges),
                "range_low": [low for low, _ in fitted.ranges.values()],
                "range_high": [high for _, high in fitted.ranges.values()],
                "estimated": estimated,
                "refusal": self.refusal,
            }
            for name, (fitted, sized_by, calls, estimated) in self.parts.items()
            for formula, weight in fitted.weights.items()
        ]

    @classmethod
    def load(cls, path: str | Path, tp: int = 1) -> "StepCostModel":
        """Read a `cost_model.parquet`."""
        return cls.from_table(read_table(path), tp)

    @classmethod
    def from_table(cls, table: pd.DataFrame, tp: int) -> "StepCostModel":
        if tp not in set(table["tp"]):
            raise InputError(f"The cost model has no TP {tp}. It has {sorted(set(table['tp'].tolist()))}.")
        parts = {}
        for name, terms in table[table["tp"] == tp].groupby("part", sort=False):
            first = terms.iloc[0]
            ends = zip(first["range_low"].tolist(), first["range_high"].tolist(), strict=True)
            fitted = Fitted(
                dict(zip(terms["formula"], terms["weight_ms"].tolist(), strict=True)),
                (float(first["interval_low_ratio"]), float(first["interval_high_ratio"])),
                dict(zip(first["range_formulas"], ends, strict=True)),
            )
            stated = first.dropna()
            calls = int(stated["calls"]) if "calls" in stated else None
            parts[name] = Part(fitted, first["sized_by"], calls, stated.get("estimated"))
        return cls(tp, parts, stated.get("refusal"))

    @classmethod
    def fit(
        cls, attention: pd.DataFrame, dense: pd.DataFrame, shape: ModelShape | None, tp: int
    ) -> "StepCostModel":
        parts = _attention_parts(attention[attention["tp"] == tp], shape)
        parts |= _dense_parts(dense, tp, shape.layers if shape else None)
        qkv = next((parts[name] for name in QKV_OPERATORS if name in parts), None)
        if shape and qkv and "lm_head" not in parts:
            rank = shape.on_rank(tp)
            ratio = rank.vocab_size / ((rank.q_heads + 2 * rank.kv_heads) * rank.head_dim)
            weights = {formula: weight * ratio for formula, weight in qkv.fitted.weights.items()}
            note = "the output head is the QKV projection scaled by its width"
            parts["lm_head"] = Part(replace(qkv.fitted, weights=weights), "sequences", 1, note)
        return cls(tp, parts, _refusal(parts, shape))


def _attention_parts(attention: pd.DataFrame, shape: ModelShape | None) -> dict[str, Part]:
    parts, layers, unlike = {}, shape.layers if shape else None, None
    if shape and shape.short_layers:
        unlike = (
            f"{shape.short_layers} of {layers} layers have a window or no attention, "
            "and are priced like the one that was timed"
        )
    for kind, regressor in REGRESSOR_OF_KIND.items():
        if len(rows := rows_of_kind(attention, kind)) >= LEAST_ATTENTION_POINTS[kind]:
            parts[kind] = Part(regressor().fit(rows, rows["median_ms"]).fitted_, "attention", layers, unlike)
    if parts.keys() == {"prefill", "decode"}:
        prefill, decode = parts["prefill"].fitted, parts["decode"].fitted
        weights = prefill.weights | {
            formula: weight + prefill.weights.get(formula, 0) for formula, weight in decode.weights.items()
        }
        summed = Fitted(weights, min(prefill.interval, decode.interval), prefill.ranges | decode.ranges)
        notes = filter(None, [unlike, "a mixed step's attention is its prefill plus its decodes"])
        parts["mixed"] = Part(summed, "attention", layers, "; ".join(notes))
    return parts


def _dense_parts(dense: pd.DataFrame, tp: int, layers: int | None) -> dict[str, Part]:
    parts = {}
    for name, rows in dense[dense["median_ms"].notna()].groupby("operator", sort=False):
        # Some profilers time the operators that ranks do not split at one degree only.
        is_split = name in ("layer", "lm_head") or any(word in name for word in ("proj", "act", "moe"))
        source = tp if is_split or tp in set(rows["tp"]) else rows["tp"].min()
        if len(rows := rows[rows["tp"] == source]):
            fitted = StructuredDenseRegressor().fit(rows, rows["median_ms"]).fitted_
            calls = layers if rows["per"].iloc[0] == "layer" else 1
            note = None if source == tp else f"{name} is taken from TP {source}"
            parts[name] = Part(fitted, rows["sized_by"].iloc[0], calls, note)
    return parts


def _refusal(parts: dict[str, Part], shape: ModelShape | None) -> str | None:
    if shape is None:
        return "they name no model, so the number of layers is unknown"
    needs: dict[str, tuple[str, ...]] = {"prefill attention": ("prefill",), "decode attention": ("decode",)}
    if "layer" not in parts:
        needs["the QKV projection"] = QKV_OPERATORS
        needs["the attention's output projection"] = ("o_proj", "attn_post_proj")
        if shape.experts:
            needs["the experts"] = ("moe",)
        else:
            needs["the MLP's up projection"] = ("gate_up_proj", "mlp_up_proj")
            needs["the MLP's down projection"] = ("down_proj", "mlp_down_proj")
    needs["the output head"] = ("lm_head",)
    missing = [what for what, names in needs.items() if not parts.keys() & set(names)]
    return f"they lack {', '.join(missing)}" if missing else None
