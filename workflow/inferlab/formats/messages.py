"""One message, in the words of OpenAI's chat and Responses APIs, Anthropic's, OpenTelemetry's or ShareGPT's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inferlab.errors import InputError
from inferlab.formats.tool_calls import ToolCall, as_text
from inferlab.formats.written_calls import split_calls

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text")
REASONING_PARTS = ("thinking", "reasoning", "redacted_thinking")
CALL_PARTS = ("tool_use", "tool_call", "function_call", "custom_tool_call", "server_tool_use", "mcp_tool_use")
RESULT_PARTS = ("tool_result", "tool_call_response", "function_call_output", "custom_tool_call_output")
CONTENT_FIELDS = ("content", "parts", "value")
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


class BadChatError(InputError):
    """Its reader adds the file and the row."""


class ToolResult(NamedTuple):
    call_id: str
    content: str


@dataclass
class Said:
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    unsendable: list[str] = field(default_factory=list)
    """What it holds beside text, such as an image. The rest can still be judged."""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self.texts))

    @property
    def reasoning(self) -> str:
        return "\n".join(filter(None, self.thoughts))

    def add_content(self, content: Any, where: str) -> None:
        for part in entries(content):
            if isinstance(part, str):
                self.texts.append(part)
            elif isinstance(part, Mapping):
                self._add_part(part, where)
            else:
                raise BadChatError(f"{where} has {part!r:.40} where text belongs")

    def _add_part(self, part: Mapping[str, Any], where: str) -> None:
        kind = str(part.get("type") or "text").lower()
        if kind in TEXT_PARTS:
            if not isinstance(text := first_of(part, kind, "text", "content"), str):
                raise BadChatError(f"{where} has a part with no text")
            self.texts.append(text)
        elif kind in REASONING_PARTS:
            # A summary stands in where the reasoning itself is hidden.
            thought = next(filter(None, map(part.get, (kind, "text", "content", "summary"))), None)
            self.thoughts.append(text_of(thought, where))
        elif kind in CALL_PARTS:
            self.calls.append(ToolCall.of(part))
        elif kind in RESULT_PARTS:
            result = first_of(part, "content", "output", "response", "result")
            self._add_result(first_of(part, "tool_use_id", "call_id", "id"), result, where)
        else:
            self.unsendable.append(f"a part of the type {kind!r:.40}")

    def _add_result(self, call_id: Any, result: Any, where: str) -> None:
        """It may be content in parts, or any JSON."""
        kinds = [str(each.get("type")) if isinstance(each, Mapping) else "" for each in entries(result)]
        is_in_parts = isinstance(result, list) and any(
            kind in (*TEXT_PARTS, "image", "input_image", "image_url", "document") for kind in kinds
        )
        inner = Said()
        inner.add_content(result if is_in_parts or result is None else as_text(result), where)
        self.results.append(ToolResult(str(call_id or ""), inner.text))
        self.unsendable += inner.unsendable

    def add_message(self, message: Mapping[str, Any], where: str) -> None:
        """Or one of the Responses API's items, which are parts with no message around them."""
        if is_item(message):
            self._add_part(message, where)
            return
        others = ("tool_calls", "function_call", "refusal", *REASONING_FIELDS)
        if message.keys().isdisjoint({*CONTENT_FIELDS, *others}):
            raise BadChatError(f"{where} has no content")
        if message.get("images"):
            self.unsendable.append("an image")
        content, speaker = first_of(message, *CONTENT_FIELDS), _speaker(message)
        has_results = any(
            isinstance(each, Mapping) and each.get("type") in RESULT_PARTS for each in entries(content)
        )
        if ROLES.get(speaker) == "tool" and not has_results:
            self._add_result(message.get("tool_call_id"), content, where)
        elif speaker == "function_call" and isinstance(content, str):
            self.calls += split_calls(f"<tool_call>{content}")[1]
        else:
            self.add_content(content, where)
        self.add_content(message.get("refusal"), where)
        if not self.reasoning:
            thought = next(filter(None, map(message.get, REASONING_FIELDS)), None)
            self.thoughts.append(text_of(thought, where))
        for call in entries(message.get("tool_calls")) or entries(message.get("function_call")):
            if not isinstance(call, Mapping):
                raise BadChatError(f"{where} has {call!r:.40} where a tool call belongs")
            self.calls.append(ToolCall.of(call))


def first_of(fields: Mapping[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def entries(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None or value in ("", {}) else [value]


def in_lower_case(message: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(name).lower(): value for name, value in message.items()}


def text_of(content: Any, where: str) -> str:
    said = Said()
    said.add_content(content, where)
    return said.text


def _speaker(message: Mapping[str, Any]) -> str:
    return str(first_of(message, "role", "from")).strip().lower()


def is_item(message: Mapping[str, Any]) -> bool:
    return first_of(message, "role", "from") is None and message.get("type") not in (None, "message")


def role_of(message: Mapping[str, Any], where: str) -> str:
    if is_item(message):
        return "tool" if message["type"] in RESULT_PARTS else "assistant"
    if (speaker := _speaker(message)) not in ROLES:
        raise BadChatError(
            f"{where} has the role {speaker!r:.40}, which is not system, user, assistant or tool"
        )
    return ROLES[speaker]
