"""Speculative decoding, as a user states it."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inferlab.serving.launch import Drafting
from inferlab.settings import AnyCase, Count, Name, Positive, Real, Settings, Text
from inferlab.speedup import MOST_DRAFTED

Method = Literal["draft", "ngram", "eagle", "eagle3", "mtp"]
FROM_THE_STUDY = "study"


def _check_alpha(value: object) -> object:
    """A union's own message would list a mistake for each of its members."""
    if isinstance(value, str) and value.strip().lower() == FROM_THE_STUDY:
        return FROM_THE_STUDY
    try:
        chances = [float(str(each)) for each in (value if isinstance(value, list) else [value])]
    except ValueError:
        chances = []
    if value is not None and not (chances and all(0 <= each <= 1 for each in chances)):
        raise ValueError(
            "α is the chance that a drafted token is accepted, from 0 to 1: give one such as 0.7, "
            f"a list with one for each position, or `{FROM_THE_STUDY}` (got {value!r:.60})"
        )
    return value


class Speculation(Settings):
    """Speculative decoding. Give `alpha` or `server`."""

    k: Annotated[Count, Field(le=MOST_DRAFTED)]
    """The draft tokens in each step."""
    alpha: Annotated[Real | list[Real] | Literal["study"] | None, BeforeValidator(_check_alpha)] = None
    """The acceptance rate: the probability that a draft token is accepted if those before it were. Give one number, a
    list by position whose last value repeats, or `study` for what the study `speculative` measures on its prompts."""
    server: Name | None = None
    """An entry of `servers`: a vLLM with speculative decoding, whose counters give the acceptance rate at each
    position."""
    method: AnyCase[Method] | None = None
    """How tokens are drafted. By default `draft` with a `draft` or with `alpha: study`, and otherwise `eagle`."""
    draft: Text | None = None
    """The draft model, of which only config.json is read. With `alpha: study`, by default `speculative.draft`."""
    draft_cost: Annotated[Real, Field(ge=0, le=10)] | None = None
    """The time of one draft pass, as a share of the target model's. By default it is estimated: for a draft model
    from the catalog or the size of its weights, and for a head as one layer plus the output head."""
    draft_memory_gib: Annotated[Real, Field(ge=0)] | None = None
    """The size of the draft weights, over all of a replica's GPUs. By default the draft model's, or one layer's for a
    head."""
    drafting_pct: Annotated[Positive, Field(le=100)] | None = None
    """The percentage of steps in which a request has a draft. `ngram` with a stated `alpha` needs it. By default as
    measured, or else 100."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.alpha is None) == (self.server is None):
            raise ValueError("give either alpha, or a server whose counters report it")
        if self.draft and self.chosen_method() != "draft":
            raise ValueError(f"draft names a draft model, which the method {self.method} does not use")
        if self.is_studied() and self.chosen_method() not in ("draft", "ngram"):
            raise ValueError(f"the study measures draft and ngram, so {self.method} needs a number for alpha")
        if self.method == "draft" and not (self.draft or self.is_studied() or self.draft_cost is not None):
            raise ValueError("the method draft needs a draft model, or its draft_cost")
        if self.chosen_method() == "ngram" and isinstance(self.alpha, float | list) and not self.drafting_pct:
            raise ValueError("ngram drafts only where the text repeats: give drafting_pct beside alpha")
        return self

    def is_studied(self) -> bool:
        return self.alpha == FROM_THE_STUDY

    def chosen_method(self) -> Method:
        return self.method or ("draft" if self.draft or self.is_studied() else "eagle")

    def drafting(self) -> Drafting:
        return Drafting(self.chosen_method(), self.k, self.draft)
