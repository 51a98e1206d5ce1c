"""A chat as OpenAI or ShareGPT writes it, split into the prompt and the answer that was logged."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from inferlab.errors import InputError

MAX_TURNS = 4096
ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
REASONING_PARTS = ("thinking", "reasoning")


class BadChatError(InputError):
    """Its reader adds the file and the row."""


class Turn(NamedTuple):
    role: str
    content: str


class Answer(NamedTuple):
    text: str
    reasoning: str = ""
    finish_reason: str | None = None
    tokens: int | None = None


class Chat(NamedTuple):
    turns: tuple[Turn, ...]
    answer: Answer | None = None
    uses_tools: bool = False
    """Its calls are sent as text, and their results as the user's turns, which every server takes."""


def _parts(content: Any, where: str) -> tuple[str, str]:
    """The text and the reasoning."""
    if content is None or isinstance(content, str):
        return content or "", ""
    if isinstance(content, Mapping | bytes) or not hasattr(content, "__iter__"):
        content = [content]
    texts, thoughts = list[str](), list[str]()
    for part in content:
        part = {"text": part} if isinstance(part, str) else part
        if not isinstance(part, Mapping):
            raise BadChatError(f"{where} has {part!r:.40} where text belongs")
        kind = str(part.get("type") or "text").lower()
        if kind not in (*TEXT_PARTS, *REASONING_PARTS):
            raise BadChatError(f"{where} has a part of the type {kind!r:.40}, and inferlab sends only text")
        if not isinstance(text := part.get(kind) or part.get("text"), str):
            raise BadChatError(f"{where} has a part with no text")
        (thoughts if kind in REASONING_PARTS else texts).append(text)
    return "\n".join(texts), "\n".join(thoughts)


def _entries(value: Any) -> list[Any]:
    if isinstance(value, Mapping | str):
        return [value] if value else []
    return list(value) if hasattr(value, "__iter__") else []


def answer_of(message: Any, where: str = "the answer") -> Answer:
    """Of a message, or of its content alone."""
    if isinstance(message, list) and message and isinstance(message[-1], Mapping) and "role" in message[-1]:
        message = message[-1]
    if not isinstance(message, Mapping):
        return Answer(*_parts(message, where))
    if message.keys().isdisjoint({"content", "value", "tool_calls", "function_call"}):
        raise BadChatError(f"{where} has no content")
    if _entries(message.get("images")):
        raise BadChatError(f"{where} has an image, and inferlab sends only text")
    content = message["content"] if message.get("content") is not None else message.get("value")
    text, reasoning = _parts(content, where)
    if calls := _entries(message.get("tool_calls")) or _entries(message.get("function_call")):
        called = [each.get("function", each) if isinstance(each, Mapping) else each for each in calls]
        text = "\n".join(filter(None, [text, json.dumps(called, ensure_ascii=False, default=str)]))
    stated = next(
        (message[name] for name in ("reasoning_content", *REASONING_PARTS) if message.get(name)), ""
    )
    return Answer(text, reasoning or str(stated), message.get("finish_reason"))


def read_chat(messages: Sequence[Any]) -> Chat:
    if len(messages) > MAX_TURNS:
        raise BadChatError(f"the chat has more turns than the limit of {MAX_TURNS}")
    roles, said, uses_tools = [], [], False
    for number, message in enumerate(messages, 1):
        if not isinstance(message, Mapping):
            raise BadChatError(f"turn {number} is not an object with a role and a content")
        fields = {str(name).lower(): value for name, value in message.items()}
        name = str(fields.get("role") or fields.get("from")).strip().lower()
        if name not in ROLES:
            raise BadChatError(
                f"turn {number} has the role {name!r:.40}, which is not system, user, assistant or tool"
            )
        roles.append(ROLES[name])
        said.append(answer_of(fields, f"turn {number}"))
        uses_tools |= roles[-1] == "tool"
    if not any(role == "user" and each.text.strip() for role, each in zip(roles, said, strict=True)):
        raise BadChatError("the chat has no user turn")
    answer = None
    while roles[-1] == "assistant":
        roles.pop()
        last = said.pop()
        answer = answer or last
    turns = [
        Turn("user" if role == "tool" else role, each.text) for role, each in zip(roles, said, strict=True)
    ]
    return Chat(tuple(turns), answer, uses_tools)
