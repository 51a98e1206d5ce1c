from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inferlab.architecture.link import Link
from inferlab.architecture.memory import Memory
from inferlab.engine.settings import SamplerSettings, Share
from inferlab.formats.chats import read_chat
from inferlab.formats.messages import BadChatError
from inferlab.formats.written_calls import calls_as_text
from inferlab.settings import (
    AnyCase,
    Count,
    FilePath,
    Name,
    Named,
    Natural,
    Positive,
    Real,
    Settings,
    Text,
    shipped_file,
)

Tokens = Annotated[Count, Field(le=2**24)]
MEASURED_CHUNK = 512  # which bounds the memory that running a case takes
NotNegative = Annotated[Real, Field(ge=0)]


class Document(Settings):
    """A document in a case's prompt."""

    name: Text | None = None
    """A name that the prompt shows with it."""
    text: Text
    """Its text."""


class Message(Settings):
    """One turn of a chat."""

    role: AnyCase[Literal["system", "user", "assistant"]]
    """Who speaks."""
    content: str
    """What they say."""


def _prompt_of_chat(messages: object) -> object:
    if not isinstance(messages, list) or not messages:
        return messages
    try:
        return calls_as_text([turn.in_openai_format() for turn in read_chat(messages).turns])
    except BadChatError as error:
        raise ValueError(str(error)) from error


class Contract(Settings):
    """The required form of the answer."""

    required_fields: list[Text] = []
    """The answer must be a JSON object with these fields, and the prompt asks for them."""
    max_output_tokens: Tokens | None = None
    """The maximum length of the answer. By default the case's `max_output_tokens`."""


class Prompt(Settings):
    system: str | None = None
    """The system prompt."""
    documents: list[
        Annotated[Document, BeforeValidator(lambda each: {"text": each} if isinstance(each, str) else each)]
    ] = Field([], max_length=1000)
    """Texts, or objects with `name` and `text`. They go before the user's message."""
    user: Text | None = None
    """The user's message. Give this or `messages`."""
    messages: Annotated[list[Message], BeforeValidator(_prompt_of_chat)] = Field([], max_length=1000)
    """A whole chat, in place of `system`, `documents` and `user`. A final assistant turn is not part of the
    prompt."""
    contract: Contract | None = None
    max_output_tokens: Tokens = 64
    """The maximum length of the answer, unless `contract` gives one."""

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if bool(self.messages) == bool(self.user) or (self.messages and (self.system or self.documents)):
            raise ValueError("give either user, with any system and documents, or messages")
        return self

    def output_tokens(self) -> int:
        return (self.contract and self.contract.max_output_tokens) or self.max_output_tokens


class Drawing(Settings):
    sampler: SamplerSettings = Field(default_factory=SamplerSettings)
    seed: Natural = 0
    """The seed of the sampled answers."""
    samples: Annotated[Count, Field(le=10_000)] = 8
    """The number of answers to sample. A greedy sampler gives one."""


class Speculation(Settings):
    """Speculative decoding, whose speed-up is estimated for the case. Where the study `speculative` has measured this
    model and method, its values replace `alpha` and `draft_cost`."""

    method: AnyCase[Literal["draft", "ngram"]] = "draft"
    """`draft` runs a draft model, and `ngram` looks the last few tokens up in the text so far."""
    k: Annotated[Count, Field(le=64)] = 4
    """The draft tokens in each step."""
    alpha: Share | None = None
    """The acceptance rate of draft tokens."""
    draft_cost: NotNegative | None = None
    """The time to draft one token, as a share of a plain decode step. By default 0 for `ngram`."""


class Hosting(Memory):
    """Where a case's request will be served."""

    context: Tokens | None = None
    """The server's context length, for which the KV cache is sized. By default the model's limit applies, and the
    cache is sized for this prompt and its answer."""
    batch: Annotated[Count, Field(le=65_536)] = 1
    """The number of concurrent users, each with this request."""
    tensor_parallel: Count = 1
    """The tensor-parallel size."""
    max_num_batched_tokens: Count | None = None
    """The token budget of a step. A longer prompt is prefilled in chunks. By default the engine's, as in the
    deployment keys."""
    link: Link | None = None
    """The interconnect of the GPUs. By default that of the latency model's GPU if it is known, and else PCIe."""
    timings: Name | None = None
    """The latency model: a profile, or an entry of `timings` with a `gpu` or a `path`. By default `local`, if that is
    a profile of this model in `studies` and no speeds are stated."""
    prefill_tokens_per_s: Positive | None = None
    """The prefill speed, in place of a latency model."""
    decode_tokens_per_s: Positive | None = None
    """The decode speed for each user, in place of a latency model."""
    prompt_tokens: Tokens | None = None
    """The prompt's length, for a model whose tokenizer is not available."""

    def measured_chunk(self) -> int:
        return self.max_num_batched_tokens or MEASURED_CHUNK


class Policy(Settings):
    """What a case must meet. A limit that is left out is not checked."""

    expected_first_token: Text | None = None
    """The token that must be the likeliest after sampling parameters are applied. Whitespace around it is ignored."""
    min_prompt_tokens: Natural | None = None
    """The minimum length of the prompt."""
    max_prompt_tokens: Count | None = None
    """The maximum length of the prompt."""
    max_entropy_bits: NotNegative | None = None
    """The maximum entropy of the first token, after sampling parameters are applied."""
    max_ttft_s: Positive | None = None
    """The maximum time to first token on an otherwise idle server."""
    max_kv_cache_gib: Positive | None = None
    """The maximum size of the batch's KV cache."""
    fits_context: bool | None = None
    """Whether the prompt and the answer must fit in the context. By default they must, wherever the prompt's length
    is known."""
    fits_memory: bool = True
    """Whether the batch must fit in GPU memory, where that is stated or the GPU is known."""
    min_contract_pass_pct: Annotated[NotNegative, Field(le=100)] | None = None
    """The minimum percentage of sampled answers that meet the `contract`."""


class Case(Prompt, Drawing):
    """One request, where it will be served, and what it must meet."""

    model: Text
    """A Hub id, or a folder under the working directory or beside the case file."""
    run: bool | None = None
    """Whether to run the model. By default true if its weights are already here or it has at most 2 billion
    parameters."""
    speculation: Speculation | None = None
    deployment: Hosting = Field(default_factory=Hosting)
    policy: Policy = Field(default_factory=Policy)

    def part(self, kind: type[Settings]) -> dict[str, object]:
        return self.model_dump(mode="json", include=set(kind.model_fields))


class DissectSettings(Settings):
    """Single requests in detail, each checked against its policy."""

    cases: Named[FilePath] = {}
    """[Case files](#a-case-file), in YAML or JSON. If empty, the two examples in `data/cases`."""

    def files(self) -> dict[str, str]:
        examples = {name: shipped_file(f"data/cases/{name}.yaml") for name in ("invoice", "llama-70b")}
        return self.cases or examples
