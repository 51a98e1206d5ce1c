"""Settings of the engine and its sampler. They import no torch, so the workflow and clients can use them."""

from typing import Annotated, Literal

from pydantic import Field

from inferlab.engine.temperature import GREEDY_BELOW
from inferlab.settings import AnyCase, Count, Integer, Real, Settings, Text

MAX_QUEUE = 4096

Share = Annotated[Real, Field(ge=0, le=1)]
Penalty = Annotated[Real, Field(ge=-2, le=2)]


class SamplerSettings(Settings):
    """Sampling parameters. Each is off unless it is set."""

    temperature: Annotated[Real, Field(ge=0, le=100)] = 1.0
    """The softmax temperature. 0 is greedy."""
    top_k: Annotated[Integer, Field(ge=-1, le=2**31)] = 0
    """Sample from this many of the likeliest tokens. 0 and -1 are off."""
    top_p: Annotated[Share, Field(gt=0)] = 1.0
    """Sample from the likeliest tokens that together have this probability."""
    min_p: Share = 0.0
    """Drop the tokens with less than this share of the likeliest token's probability."""
    repetition_penalty: Annotated[Real, Field(ge=0.01, le=100)] = 1.0
    """Divides the positive logits, and multiplies the negative ones, of tokens that have appeared."""
    presence_penalty: Penalty = 0.0
    """Is subtracted from the logit of each token that has appeared."""
    frequency_penalty: Penalty = 0.0
    """Is subtracted from a token's logit for each time that it has appeared."""
    dry_multiplier: Annotated[Real, Field(ge=0, le=1000)] = 0.0
    """The strength of DRY, which penalises a token that would extend a repeated sequence. 0 is off."""
    dry_base: Annotated[Real, Field(ge=1, le=1000)] = 1.75
    """DRY's penalty grows by this factor with each further repeated token."""
    dry_allowed_length: Annotated[Count, Field(le=2**31)] = 2
    """DRY penalises extending a repeat of at least this many tokens."""
    dry_penalty_last_n: Annotated[Count, Field(le=2**31)] | None = None
    """How many tokens DRY looks back over. By default all."""
    dry_sequence_breakers: Annotated[tuple[Text, ...], Field(max_length=64)] = ("\n", ":", '"', "*")
    """Texts that end a repeated sequence for DRY."""
    order: AnyCase[Literal["vllm", "llama.cpp"]] | None = None
    """The order of the sampler's stages. vLLM applies temperature before top-k, top-p and min-p. llama.cpp applies it
    last, and its penalties see the last 64 tokens, prompt included. By default a server's own order, and vLLM's in
    the built-in engine."""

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
    """The built-in engine, which studies use as the server `embedded`."""

    model: Text = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The model that it serves."""
    max_num_seqs: Annotated[Count, Field(le=1024)] = 32
    """The maximum number of requests that run at once."""
    max_num_batched_tokens: Count = 256
    """The token budget of a step. Longer prompts are prefilled in chunks."""
    max_model_len: Count = 4096
    """The maximum tokens of prompt and answer together, or the model's context if that is shorter. On a GPU, this
    much KV cache is reserved for every sequence."""
    kv_blocks: Count | None = None
    """The size of the KV cache in blocks of 16 tokens, beyond which requests are preempted. By default there is room
    for all."""
