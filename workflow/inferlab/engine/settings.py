"""Settings of the engine and its sampler. They import no torch, so the workflow and clients can use them."""

from typing import Annotated, Literal

from pydantic import Field

from inferlab.engine.temperature import GREEDY_BELOW
from inferlab.settings import AnyCase, Count, Integer, Real, Settings, Text

MAX_QUEUE = 4096

Share = Annotated[Real, Field(ge=0, le=1)]
Penalty = Annotated[Real, Field(ge=-2, le=2)]


class SamplerSettings(Settings):
    """Everything is off unless it is set."""

    temperature: Annotated[Real, Field(ge=0, le=100)] = 1.0
    """0 is greedy."""
    top_k: Annotated[Integer, Field(ge=-1, le=2**31)] = 0
    """0 and -1 are off."""
    top_p: Annotated[Share, Field(gt=0)] = 1.0
    min_p: Share = 0.0
    repetition_penalty: Annotated[Real, Field(ge=0.01, le=100)] = 1.0
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    dry_multiplier: Annotated[Real, Field(ge=0, le=1000)] = 0.0
    dry_base: Annotated[Real, Field(ge=1, le=1000)] = 1.75
    dry_allowed_length: Annotated[Count, Field(le=2**31)] = 2
    dry_penalty_last_n: Annotated[Count, Field(le=2**31)] | None = None
    """How many tokens DRY looks back over. All, by default."""
    dry_sequence_breakers: Annotated[tuple[Text, ...], Field(max_length=64)] = ("\n", ":", '"', "*")
    order: AnyCase[Literal["vllm", "llama.cpp"]] | None = None
    """vLLM applies temperature before it cuts the tail. llama.cpp applies it last, and its penalties see
    the last 64 tokens, prompt included. By default a server's own order, and vLLM's in the embedded engine."""

    @property
    def is_greedy(self) -> bool:
        return self.temperature < GREEDY_BELOW

    def in_words(self) -> str:
        """Its temperature, and whatever else is switched on."""
        values = {"temperature": self.temperature} | self.model_dump(exclude_defaults=True)
        return ", ".join(
            f"{name} {value:g}" if isinstance(value, float) else f"{name} {value!r}"
            for name, value in values.items()
        )


class EngineSettings(Settings):
    """The built-in engine, which studies call `embedded`."""

    model: Text = "HuggingFaceTB/SmolLM2-135M-Instruct"
    max_num_seqs: Annotated[Count, Field(le=1024)] = 32
    max_num_batched_tokens: Count = 256
    """The token budget of a step. Longer prompts are prefilled in chunks."""
    max_model_len: Count = 4096
    """Prompt and answer together, if the model allows as much. A GPU sets this aside for every sequence."""
    kv_blocks: Count | None = None
    """Blocks of 16 tokens, beyond which requests are preempted. By default there is room for all."""
