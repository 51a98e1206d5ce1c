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
    name: Text | None = None
    text: Text


class Message(Settings):
    role: AnyCase[Literal["system", "user", "assistant"]]
    content: str


def _prompt_of_chat(messages: object) -> object:
    if not isinstance(messages, list) or not messages:
        return messages
    try:
        return calls_as_text([turn.in_openai_format() for turn in read_chat(messages).turns])
    except BadChatError as error:
        raise ValueError(str(error)) from error


class Contract(Settings):
    required_fields: list[Text] = []
    """The answer must be a JSON object with these, and the prompt asks for them."""
    max_output_tokens: Tokens | None = None


class Prompt(Settings):
    system: str | None = None
    documents: list[
        Annotated[Document, BeforeValidator(lambda each: {"text": each} if isinstance(each, str) else each)]
    ] = Field([], max_length=1000)
    """Texts, or objects with `name` and `text`. They go before the user's message."""
    user: Text | None = None
    messages: Annotated[list[Message], BeforeValidator(_prompt_of_chat)] = Field([], max_length=1000)
    """A whole chat, instead of the three above. An assistant's turn at its end is no part of the prompt."""
    contract: Contract | None = None
    max_output_tokens: Tokens = 64
    """Where the contract gives none."""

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
    samples: Annotated[Count, Field(le=10_000)] = 8
    """Answers to draw. A greedy sampler gives one."""


class Speculation(Settings):
    method: AnyCase[Literal["draft", "ngram"]] = "draft"
    k: Annotated[Count, Field(le=64)] = 4
    alpha: Share | None = None
    """Used where the speculative study has not measured this model."""
    draft_cost: NotNegative | None = None
    """Of a drafted token, in plain steps. Likewise."""


class Hosting(Memory):
    context: Tokens | None = None
    """The server's limit, for which the KV cache is sized. By default the model's limit applies, and the
    cache is sized for this prompt and its answer."""
    batch: Annotated[Count, Field(le=65_536)] = 1
    """Users at once, each with this request."""
    tensor_parallel: Count = 1
    max_num_batched_tokens: Count | None = None
    """A longer prompt is prefilled in chunks. By default as in a cell."""
    link: Link | None = None
    """By default that of the timings' GPU if it is a known one, and else PCIe."""
    timings: Name | None = None
    """By default the local profile, if it is of this model and no rates are stated."""
    prefill_tokens_per_s: Positive | None = None
    decode_tokens_per_s: Positive | None = None
    """For each user. These two stand in where there are no timings."""
    prompt_tokens: Tokens | None = None
    """Stands in where there is no tokenizer."""

    def measured_chunk(self) -> int:
        return self.max_num_batched_tokens or MEASURED_CHUNK


class Policy(Settings):
    expected_first_token: Text | None = None
    """The likeliest token after the sampler's stages. Space around it is ignored."""
    min_prompt_tokens: Natural | None = None
    max_prompt_tokens: Count | None = None
    max_entropy_bits: NotNegative | None = None
    """Of the first token, after the sampler's stages."""
    max_ttft_s: Positive | None = None
    """Of a request alone on the server."""
    max_kv_cache_gib: Positive | None = None
    fits_context: bool | None = None
    """Checked by default wherever the prompt's length is known."""
    fits_memory: bool = True
    """Whether the batch must fit, where the memory is given or the GPU is a known one."""
    min_contract_pass_pct: Annotated[NotNegative, Field(le=100)] | None = None


class Case(Prompt, Drawing):
    """One request, where it will run, and what it must meet."""

    model: Text
    """A Hub id, or a folder under the working directory or beside the case file."""
    run: bool | None = None
    """Whether to run the model. By default, if its weights are here or it has at most 2 billion parameters."""
    speculation: Speculation | None = None
    deployment: Hosting = Field(default_factory=Hosting)
    policy: Policy = Field(default_factory=Policy)

    def part(self, kind: type[Settings]) -> dict[str, object]:
        return self.model_dump(mode="json", include=set(kind.model_fields))


class DissectSettings(Settings):
    """Single requests, each held against its policy."""

    cases: Named[FilePath] = {}
    """YAML or JSON case files. With none, the two in `data/cases`."""

    def files(self) -> dict[str, str]:
        examples = {name: shipped_file(f"data/cases/{name}.yaml") for name in ("invoice", "llama-70b")}
        return self.cases or examples
