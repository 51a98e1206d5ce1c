"""What drafts for a simulated server: how often it is right, what it costs and the memory that it takes."""

from typing import NamedTuple

import pandas as pd

from inferlab.architecture.link import Link
from inferlab.architecture.memory import GIB
from inferlab.architecture.operators import Role
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.errors import InputError
from inferlab.scenario.speculation import Speculation
from inferlab.serving.acceptance import Acceptance, Chances
from inferlab.timings.pricer import StepPricer
from inferlab.timings.slower import Slower
from inferlab.timings.source import Timings
from inferlab.timings.speculative import SpeculativePricer

MOST_PADDING = 0.01  # of a vocabulary: one tokenizer may be padded to two sizes
UNKNOWN_MODEL_COST = 0.1
NAMES = {
    "draft": "a draft model",
    "ngram": "n-gram lookup",
    "eagle": "an EAGLE head",
    "eagle3": "an EAGLE-3 head",
    "mtp": "a multi-token prediction (MTP) head",
}


class DraftModel(NamedTuple):
    shape: ModelShape
    sizing: Sizing


class Counted(NamedTuple):
    counts: pd.DataFrame
    source: str


class DraftMemory(NamedTuple):
    """On one GPU."""

    weight_bytes: float
    token_bytes: float


def require_same_vocabulary(target: ModelShape, draft: ModelShape, name: str) -> None:
    """As far as config.json tells."""
    if abs(draft.vocab_size / target.vocab_size - 1) > MOST_PADDING:
        raise InputError(
            f"The draft {name} has a vocabulary of {draft.vocab_size:,} tokens, and its target one of "
            f"{target.vocab_size:,}. Set speculation.draft to a model of the target's family."
        )


def _layer_weights(shape: ModelShape) -> int:
    """Those that one token reads."""
    return shape.hidden_size * (2 * (shape.q_heads + shape.kv_heads) * shape.head_dim + 3 * shape.mlp_width)


def _read_weights(shape: ModelShape, layers: int) -> int:
    return layers * _layer_weights(shape) + shape.hidden_size * shape.vocab_size


class Drafter(NamedTuple):
    settings: Speculation
    acceptance: Acceptance
    source: str
    """Of the acceptance."""
    model: DraftModel | None = None

    @classmethod
    def of(
        cls, settings: Speculation, model: DraftModel | None = None, counted: Counted | None = None
    ) -> "Drafter":
        k, method, alpha = settings.k, settings.chosen_method(), settings.alpha
        if settings.draft and not model:
            raise ValueError("A speculation with a draft model needs that model's shape and sizing.")
        if counted:
            counts, source = counted
            counts = counts[counts["method"].fillna(method) == method]
            if method != "ngram":  # a model always drafts
                counts = counts.assign(drafting_pct=100.0)
            if settings.drafting_pct:
                counts = counts.assign(drafting_pct=settings.drafting_pct)
            if counts["k"].max() < k:
                source += f", up to position {counts['k'].max()} and unchanged beyond it"
            return cls(settings, Acceptance.counted(counts, k), source, model)
        if not isinstance(alpha, float | list):
            raise InputError("Only a study folder can take α from the study or from a server. Give a number.")
        drafting = (settings.drafting_pct or 100) / 100
        chances = Chances.up_to(k, alpha if isinstance(alpha, list) else [alpha], drafting)
        return cls(settings, Acceptance(k, (chances,)), "as stated", model)

    def describe(self) -> str:
        acceptance, name = self.acceptance, self.settings.draft or NAMES[self.settings.chosen_method()]
        return (
            f"{name} drafts k = {acceptance.k} tokens with α = {acceptance.alpha():.2f} ({self.source}), "
            f"which gives {acceptance.tokens_a_step():.2f} tokens in a step"
        )

    def why_not(self, timings: Timings, parallelism: Parallelism) -> str | None:
        """vLLM spreads a draft model over the same ranks as its target."""
        own = timings.of_model(*self.model) if self.model else None
        reason = own.why_not(Parallelism(parallelism.tensor)) if own else None
        return reason and f"The draft {self.settings.draft} cannot run beside its target. {reason}"

    def memory(self, target: Sizing, parallelism: Parallelism) -> DraftMemory:
        tp, layers = parallelism.tensor, len(target.layers)
        if self.settings.chosen_method() == "ngram":
            return DraftMemory(0, 0)
        if self.model:
            sizing = self.model.sizing.stored_as(None, target.kv_bits)
            memory = DraftMemory(sizing.weight_bytes(Parallelism(tp)), sizing.token_bytes(tp))
        else:  # a head is one more layer, and shares the embedding and the output head
            own = [
                each for each in target.on_rank(parallelism) if each.role not in (Role.EMBEDDING, Role.HEAD)
            ]
            layer_bytes = sum(each.weights() * each.bits for each in own) / 8 / layers
            memory = DraftMemory(layer_bytes, target.token_bytes(tp) / layers)
        if self.settings.draft_memory_gib is None:
            return memory
        return memory._replace(weight_bytes=self.settings.draft_memory_gib * GIB / parallelism.gpus())

    def pricer(
        self, target: StepPricer, timings: Timings, parallelism: Parallelism, link: Link | None = None
    ) -> SpeculativePricer:
        if self.model and timings.shape:
            require_same_vocabulary(timings.shape, self.model.shape, str(self.settings.draft))
        if reason := self.why_not(timings, parallelism):
            raise InputError(reason)
        if self.settings.chosen_method() == "ngram" and not self.settings.draft_cost:
            return SpeculativePricer(target, None)
        own = timings.of_model(*self.model) if self.model else None
        if own and self.settings.draft_cost is None:
            drafting = own.pricer(Parallelism(parallelism.tensor), link)
            notes = [f"in the draft, {note}" for note in drafting.verdict.estimated]
            return SpeculativePricer(target, drafting, self.acceptance.reached(-1), notes)
        share, why = self._share(timings.shape)
        note = f"a pass of the drafter costs {100 * share:.2g}% of the target's, {why}"
        return SpeculativePricer(target, Slower(target, share), notes=[note])

    def _share(self, target: ModelShape | None) -> tuple[float, str]:
        if self.settings.draft_cost is not None:
            return self.settings.draft_cost, "as stated"
        if target is None:
            return UNKNOWN_MODEL_COST, "which is a guess, since the target is not named (set draft_cost)"
        whole = _read_weights(target, target.layers)
        if self.model:
            share = _read_weights(self.model.shape, self.model.shape.layers) / whole
            return (
                share,
                "estimated from their weights, which underestimates a small model's cost (set draft_cost)",
            )
        return _read_weights(target, 1) / whole, "taken as one layer and the output head (set draft_cost)"
