"""The bodies of OpenAI's two completion routes. A field that would be ignored is refused."""

import secrets
import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from inferlab.engine.completion import Token
from inferlab.engine.settings import SamplerSettings
from inferlab.engine.tokenizer import Tokenizer
from inferlab.errors import InputError
from inferlab.formats.tool_calls import ToolCall, as_text
from inferlab.settings import Count, Settings

MAX_TOP_LOGPROBS = 20
# They ask for nothing that changes an answer. There is no prefix cache to defeat.
HARMLESS = ("model", "user", "metadata", "store", "cache_salt", "cache_prompt")

Json = dict[str, Any]
TopCount = Annotated[int, Field(ge=0, le=MAX_TOP_LOGPROBS)]
Stop = Annotated[str, Field(min_length=1, max_length=256)]


class StreamOptions(BaseModel):
    include_usage: bool = False


class Body(SamplerSettings):
    max_tokens: Count | None = None
    seed: int = Field(default_factory=lambda: secrets.randbits(63))
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] = []
    ignore_eos: bool = False
    n: Literal[1] = 1
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    @model_validator(mode="before")
    @classmethod
    def _drop_idle_fields(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        renamed = {"max_completion_tokens": "max_tokens"}
        return {
            renamed.get(name, name): value
            for name, value in fields.items()
            if value is not None and name not in HARMLESS
        }

    def text(self) -> str:
        """All that must be tokenised."""
        raise NotImplementedError

    def offered_tools(self) -> list[Json]:
        return []

    def prompt_ids(self, tokenizer: Tokenizer) -> list[int]:
        raise NotImplementedError

    def alternatives(self) -> int | None:
        """How many to list for each token, or None for no logprobs at all."""
        raise NotImplementedError

    def envelope(self, model: str) -> Json:
        raise NotImplementedError

    def choice(self, text: str, tokens: list[Token], pieces: list[str], calls: Sequence[ToolCall]) -> Json:
        raise NotImplementedError


def _piece(pieces: list[str], token: int) -> str:
    return pieces[token] if token < len(pieces) else ""  # an embedding may be padded past the tokenizer


class TextPart(Settings):
    type: Literal["text"]
    text: str


class Called(BaseModel):
    name: str
    arguments: str


class Call(BaseModel):
    id: str
    type: Literal["function"] = "function"
    function: Called


class Function(BaseModel):
    name: str
    description: str | None = None
    parameters: Json | None = None


class Tool(BaseModel):
    type: Literal["function"]
    function: Function


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart] | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None

    @model_validator(mode="after")
    def _require_content(self) -> Self:
        if self.content is None and not self.tool_calls:
            raise ValueError("a message needs content or tool_calls")
        return self

    def plain(self) -> Json:
        text = (
            self.content
            if isinstance(self.content, str)
            else "".join(part.text for part in self.content or ())
        )
        fields = self.model_dump(include={"tool_calls", "tool_call_id"}, exclude_none=True)
        return {"role": "system" if self.role == "developer" else self.role, "content": text} | fields


class ChatBody(Body):
    messages: Annotated[list[Message], Field(min_length=1, max_length=4096)]
    tools: Annotated[list[Tool], Field(max_length=1024)] = []
    tool_choice: Literal["auto", "none"] = "auto"
    """The engine constrains no answer, so it cannot force a call."""
    logprobs: bool = False
    top_logprobs: TopCount = 0

    def offered_tools(self) -> list[Json]:
        return [tool.model_dump(exclude_none=True) for tool in self.tools if self.tool_choice != "none"]

    def text(self) -> str:
        calls = [call for message in self.messages for call in message.tool_calls or ()]
        return "".join(
            [
                *(message.plain()["content"] for message in self.messages),
                *(call.function.name + call.function.arguments for call in calls),
                *map(as_text, self.offered_tools()),
            ]
        )

    def prompt_ids(self, tokenizer: Tokenizer) -> list[int]:
        if self.top_logprobs and not self.logprobs:
            raise InputError("top_logprobs needs logprobs to be true.")
        return tokenizer.encode_chat([message.plain() for message in self.messages], self.offered_tools())

    def alternatives(self) -> int | None:
        return self.top_logprobs if self.logprobs else None

    def envelope(self, model: str) -> Json:
        kind = "chat.completion.chunk" if self.stream else "chat.completion"
        return {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": kind,
            "created": int(time.time()),
            "model": model,
        }

    def choice(self, text: str, tokens: list[Token], pieces: list[str], calls: Sequence[ToolCall]) -> Json:
        def entry(token: int, logprob: float) -> Json:
            piece = _piece(pieces, token)
            # Part of a character has no text, and its bytes cannot be had from that.
            return {
                "token": piece,
                "logprob": logprob,
                "bytes": None if "\ufffd" in piece else list(piece.encode()),
            }

        content = [
            entry(token.id, token.logprob) | {"top_logprobs": [entry(*each) for each in token.alternatives]}
            for token in (tokens if self.logprobs else [])
        ]
        message: Json = {"content": text}
        if calls:
            message["tool_calls"] = [
                call._replace(id=secrets.token_hex(5)[:9]).in_openai_format() | {"index": index}
                for index, call in enumerate(calls)
            ]
        said = {"delta": message} if self.stream else {"message": {"role": "assistant"} | message}
        return said | {"logprobs": {"content": content} if content else None}


class CompletionBody(Body):
    prompt: str | list[int] | Annotated[list[str], Field(min_length=1, max_length=1)]
    max_tokens: Count | None = 16
    logprobs: TopCount | None = None
    echo: Literal[False] = False

    def text(self) -> str:
        if isinstance(self.prompt, str):
            return self.prompt
        return "".join(part for part in self.prompt if isinstance(part, str))

    def prompt_ids(self, tokenizer: Tokenizer) -> list[int]:
        parts = [self.prompt] if isinstance(self.prompt, str) else self.prompt
        return [
            token for part in parts for token in (tokenizer.encode(part) if isinstance(part, str) else [part])
        ]

    def alternatives(self) -> int | None:
        return self.logprobs

    def envelope(self, model: str) -> Json:
        return {
            "id": f"cmpl-{secrets.token_hex(12)}",
            "object": "text_completion",
            "created": int(time.time()),
            "model": model,
        }

    def choice(self, text: str, tokens: list[Token], pieces: list[str], calls: Sequence[ToolCall]) -> Json:
        if self.logprobs is None:
            return {"text": text, "logprobs": None}
        logprobs = {
            "tokens": [_piece(pieces, token.id) for token in tokens],
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": [
                {_piece(pieces, each): value for each, value in reversed(token.alternatives)}
                for token in tokens
            ],
        }
        return {"text": text, "logprobs": logprobs}
