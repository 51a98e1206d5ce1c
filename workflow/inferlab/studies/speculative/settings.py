from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from inferlab.errors import InputError
from inferlab.formats.settings import FileLayout
from inferlab.settings import (
    DEFAULT_DEPENDS,
    AnyCase,
    Count,
    FilePath,
    Natural,
    Real,
    Settings,
    Sweep,
    Text,
    shipped,
    shipped_file,
)
from inferlab.speedup import MOST_DRAFTED

USUAL_LEVEL, USUAL_BUDGET = 8, 256
FEW_PROMPTS = "data/prompts/speculative.jsonl"
COUNT_OF_FEW = 6
MORE_PROMPTS = "data/prompts/speculative_full.jsonl"
Levels = Sweep[Annotated[Count, Field(le=1024)]]


class Decoding(Settings):
    methods: Sweep[AnyCase[Literal["draft", "ngram"]]] = ["draft", "ngram"]
    """How tokens are drafted. `draft` runs the draft model, and `ngram` looks the last few tokens up in the text so
    far."""
    k: Sweep[Annotated[Count, Field(le=MOST_DRAFTED)]] = [1, 2, 4]
    """The numbers of draft tokens in a step to try."""
    max_new_tokens: Annotated[Count, Field(ge=2)] = 32
    """The maximum length of an answer."""
    temperature: Annotated[Real, Field(ge=0, le=100)] = 0.0
    """The sampling temperature. 0 is greedy. Above that, speculative decoding samples exactly the target model's
    distribution."""
    seed: Annotated[Natural, Field(lt=2**32)] = 0
    """The seed of sampled answers."""
    max_prompts: Count | None = None
    """Use only this many prompts, taken round-robin from the categories. By default all."""
    layout: FileLayout | None = None
    """How to read `prompts`, if its format is not recognised."""

    def seed_of(self, prompt_index: int, repeat: int) -> int:
        return (self.seed * 1_000_003 + prompt_index * 2**12 + repeat) % 2**32


class Loads(Settings):
    concurrency: Levels | None = None
    """The concurrencies at which each setting is measured, besides 1. The highest needs as many prompts. By default
    8, or the number of prompts if that is lower."""
    max_num_batched_tokens: Count | None = None
    """The token budget of a step under load. By default 256, or twice the tokens that a step verifies if that is
    more."""
    repeats: Count = 2
    """How many times each measurement is taken."""

    def levels(self, prompts: int, path: str) -> list[int]:
        if self.concurrency and max(self.concurrency) > prompts:
            raise InputError(
                f"{max(self.concurrency)} requests at once need as many prompts, and {path} gives {prompts}. Add "
                f"prompts, raise max_prompts or lower the concurrency. {MORE_PROMPTS} has 18."
            )
        return sorted({1, *(self.concurrency or [min(USUAL_LEVEL, prompts)])})

    def budget(self, level: int, k: int) -> int:
        return self.max_num_batched_tokens or max(USUAL_BUDGET, 2 * level * (k + 1))


class SpeculativeSettings(Loads, Decoding):
    """Speculative decoding compared with plain decoding."""

    target: Text = "HuggingFaceTB/SmolLM2-360M-Instruct"
    """The target model."""
    draft: Text = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The draft model. It must have the target's tokenizer."""
    prompts: Annotated[FilePath, DEFAULT_DEPENDS] = shipped(FEW_PROMPTS)
    """A file of prompts. By default the 6 in `data/prompts/speculative.jsonl`, or the 18 in `speculative_full.jsonl`
    if `concurrency` needs more."""

    server: Text | None = None
    """An entry of `servers` with speculative decoding. The study then runs on it and on `plain_server` instead of the
    built-in engine, so `target`, `draft`, `methods`, `k` and `max_num_batched_tokens` are not used."""
    plain_server: Text | None = None
    """An entry of `servers` with the same model and flags, without speculative decoding."""

    @model_validator(mode="after")
    def _check_servers(self) -> Self:
        if (self.server or self.plain_server) and len({self.server, self.plain_server} - {None}) < 2:
            raise ValueError(
                "name two entries of servers: `server`, which speculates, and `plain_server`, which does not"
            )
        return self

    @model_validator(mode="before")
    @classmethod
    def _enough_shipped_prompts(cls, values: Any) -> Any:
        if isinstance(values, dict) and "prompts" not in values:
            with suppress(ValidationError):  # the field's own check reports it
                if max(TypeAdapter(Levels).validate_python(values.get("concurrency"))) > COUNT_OF_FEW:
                    return values | {"prompts": shipped_file(MORE_PROMPTS)}
        return values

    def loads(self) -> Loads:
        return Loads(**self.model_dump(include=set(Loads.model_fields)))

    def models(self) -> dict[str, str]:
        return {"target": self.target} | ({"draft": self.draft} if "draft" in self.methods else {})

    def decoding(self) -> dict[str, object]:
        return self.model_dump(include=set(Decoding.model_fields))
