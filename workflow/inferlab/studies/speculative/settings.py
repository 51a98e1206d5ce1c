from typing import Annotated, Literal

from pydantic import Field

from inferlab.settings import AnyCase, Count, FilePath, Natural, Real, Settings, Sweep, Text, shipped


class Decoding(Settings):
    methods: Sweep[AnyCase[Literal["draft", "ngram"]]] = ["draft", "ngram"]
    """`draft` runs the draft model. `ngram` looks the last few tokens up in the text so far."""
    k: Sweep[Annotated[Count, Field(le=64)]] = [1, 2, 4]
    """Tokens drafted a round."""
    max_new_tokens: Annotated[Count, Field(ge=2)] = 32
    temperature: Annotated[Real, Field(ge=0, le=100)] = 0.0
    """0 is greedy. Above it, speculation samples exactly the target's distribution."""
    seed: Annotated[Natural, Field(lt=2**32)] = 0
    max_prompts: Count | None = None
    """Use only this many prompts, taken from each category in turn."""


class SpeculativeSettings(Decoding):
    """Speculative decoding against the plain baseline."""

    target: Text = "HuggingFaceTB/SmolLM2-360M-Instruct"
    draft: Text = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """It must have the target's tokenizer."""
    prompts: FilePath = shipped("data/prompts/speculative.jsonl")
    repeats: Count = 2

    def models(self) -> dict[str, str]:
        return {"target": self.target} | ({"draft": self.draft} if "draft" in self.methods else {})

    def decoding(self) -> dict[str, object]:
        return self.model_dump(include=set(Decoding.model_fields))
