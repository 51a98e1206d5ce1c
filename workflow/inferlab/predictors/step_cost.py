"""What a whole step costs on one rank: every layer's attention and dense operators, and the head."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.predictors.attention_cost import AttentionGroup
from inferlab.predictors.fitted import Fitted
from inferlab.predictors.parts import WINDOWED, Part
from inferlab.predictors.scalar import Scalar
from inferlab.records.schema import BOOL, FLOAT, FLOATS, INT, TEXT, TEXTS, columns, nullable
from inferlab.records.tables import Row, read_table
from inferlab.serving.work import work_of
from inferlab.step import Chunk, Step, StepPrice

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
    bounds_mixed_steps=BOOL,
    window=nullable(INT),
)
NOTE_SEPARATOR = "; "
DRAFTS_ESTIMATED = "drafts are verified at the cost of a mixed step, since no verification was timed"


class AttentionCost(NamedTuple):
    kind: str
    ms: float
    other_prefills_ms: float
    """The share of `ms` that is priced as prefills, beside the one prefill that a mixed step was timed with."""
    is_beyond: bool


@dataclass(frozen=True)
class StepCostModel:
    tp: int
    parts: dict[str, Part]
    refusal: str | None = None
    """Why whole steps cannot be priced. Nothing that is missing is ever priced at 0."""
    bounds_mixed_steps: bool = True
    """Whether a mixed step costs at least what any part of it would alone. Separate fits do not ensure that.
    It is false for a table that was stored without it, whose prices stay as they were."""
    window: int | None = None
    """Of the layers that have parts of their own, whose names start with `WINDOWED`."""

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
        chunks = [Chunk(*each) for each in prefills]
        return self.price_step(Step(prefills=chunks, decodes=list(decodes), logit_rows=logit_rows))

    def price_step(self, step: Step) -> StepPrice:
        attention = self.attention(step)
        shares = [(attention.kind, attention.ms - attention.other_prefills_ms)]
        if attention.other_prefills_ms:
            shares.append(("prefill", attention.other_prefills_ms))
        sizes = {"tokens": step.tokens(), "sequences": step.logits()}
        is_beyond = attention.is_beyond
        for name, part in self.parts.items():
            if size := sizes.get(part.sized_by):
                ms, is_part_beyond = self.function(name)(size=size)
                shares.append((name, ms))
                is_beyond |= is_part_beyond
        estimated = self.estimates(name for name, _ in shares)
        return StepPrice(
            ms=sum(ms for _, ms in shares),
            low_ms=sum(ms * self.parts[name].fitted.interval[0] for name, ms in shares),
            high_ms=sum(ms * self.parts[name].fitted.interval[1] for name, ms in shares),
            extrapolating=is_beyond,
            estimated=(*estimated, DRAFTS_ESTIMATED) if step.drafts else estimated,
        )

    def attention(self, step: Step) -> AttentionCost:
        """Of all layers."""
        groups, work = self.attention_groups, work_of(step)
        if not work.tokens:
            raise ValueError("A step needs a prefill or a decode.")
        ms = sum(group.ms(work) for group in groups)
        has_decodes = step.decodes or len(step.drafts) > 1
        kind = "decode" if not (step.prefills or step.drafts) else "mixed" if has_decodes else "prefill"
        others_ms = sum(group.other_prefills_ms for group in groups) if kind == "mixed" else 0
        return AttentionCost(kind, ms, others_ms, work.is_beyond)

    @cached_property
    def attention_groups(self) -> list[AttentionGroup]:
        function, groups = self.function, []
        if self.parts["prefill"].calls:
            groups.append(AttentionGroup(function, None, self.bounds_mixed_steps))
        if self.window:
            groups.append(
                AttentionGroup(lambda kind: function(WINDOWED + kind), self.window, self.bounds_mixed_steps)
            )
        return groups

    def estimates(self, parts: Iterable[str]) -> tuple[str, ...]:
        """What is estimated in these parts, each said once."""
        return tuple(dict.fromkeys(note for name in parts for note in self.parts[name].estimated))

    @cached_property
    def function(self) -> Callable[[str], Scalar]:
        """By a part's name, its milliseconds in a step, all its calls together."""
        if self.refusal:
            raise InputError(f"This latency model cannot predict step times at TP {self.tp}: {self.refusal}.")
        return cache(self._compile)

    @property
    def step_functions(self) -> dict[str, Scalar]:
        return {name: self.function(name) for name in self.parts}

    def _compile(self, name: str) -> Scalar:
        part = self.parts[name]
        weights = {formula: weight * (part.calls or 0) for formula, weight in part.fitted.weights.items()}
        return replace(part.fitted, weights=weights).scalar()

    def dense_function(self, sized_by: str) -> Scalar:
        """The milliseconds in a step of all the parts that go by tokens, or by sequences."""
        weights, largest = defaultdict[str, float](float), list[float]()
        for part in self.parts.values():
            if part.sized_by == sized_by:
                largest.append(part.fitted.ranges["size"][1])
                for formula, weight in part.fitted.weights.items():
                    weights[formula] += weight * (part.calls or 0)
        return Scalar(weights, {"size": min(largest)})

    def __getstate__(self) -> dict[str, object]:
        compiled = ("function", "attention_groups")
        return {name: value for name, value in vars(self).items() if name not in compiled}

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
                "estimated": NOTE_SEPARATOR.join(estimated) or None,
                "refusal": self.refusal,
                "bounds_mixed_steps": self.bounds_mixed_steps,
                "window": self.window,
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
            raise InputError(f"The latency model has no TP {tp}. It has {sorted(set(table['tp'].tolist()))}.")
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
            estimated = stated["estimated"].split(NOTE_SEPARATOR) if "estimated" in stated else ()
            parts[name] = Part(fitted, first["sized_by"], calls, tuple(estimated))
        window = int(stated["window"]) if "window" in stated else None
        return cls(tp, parts, stated.get("refusal"), bool(stated.get("bounds_mixed_steps", False)), window)

    @classmethod
    def fit(
        cls,
        attention: pd.DataFrame,
        dense: pd.DataFrame,
        shape: ModelShape | None,
        tp: int,
        windowed: pd.DataFrame | None = None,
    ) -> "StepCostModel":
        from inferlab.predictors.step_fit import fit_parts  # it imports scikit-learn

        parts, refusal = fit_parts(attention, dense, shape, tp, windowed)
        return cls(
            tp, parts, refusal, window=shape.window if shape and WINDOWED + "decode" in parts else None
        )
