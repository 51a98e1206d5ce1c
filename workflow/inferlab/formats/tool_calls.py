"""A model's calls of tools: from an API's fields or a stream's pieces."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Json = dict[str, Any]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


class ToolCall(NamedTuple):
    name: str
    arguments: str
    """As the model wrote them, which may be no JSON."""
    id: str = ""

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "ToolCall":
        """In the words of OpenAI's two APIs, Anthropic's, Ollama's or OpenTelemetry's."""
        inner = fields.get("function") or fields.get("custom")
        called = inner if isinstance(inner, Mapping) else fields
        stated = (called.get(name) for name in ("arguments", "input", "parameters", "args"))
        return cls(
            str(called.get("name") or ""),
            as_text(next((each for each in stated if each is not None), {})),
            str(fields.get("call_id") or fields.get("id") or ""),
        )

    def parsed_arguments(self) -> Json | None:
        try:  # int() refuses NaN and Infinity, which are not JSON
            value = json.loads(self.arguments or "{}", parse_constant=int)
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None

    def in_openai_format(self, parsed: bool = False) -> Json:
        arguments = (self.parsed_arguments() or {}) if parsed else self.arguments
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


def offered_tools(options: Mapping[str, Any]) -> list[Json]:
    """Those that a request's `tool_choice` leaves the model."""
    choice, tools = options.get("tool_choice"), options.get("tools", [])
    if isinstance(choice, Mapping):
        return [tool for tool in tools if tool["function"]["name"] == choice["function"]["name"]]
    return [] if choice == "none" else list(tools)


def with_parsed_arguments(messages: Sequence[Json]) -> list[Json]:
    """OpenAI's messages as chat templates and Ollama take them: arguments are objects, and a result names its tool."""
    names, converted = dict[str, str](), []
    for message in messages:
        if calls := list(map(ToolCall.of, message.get("tool_calls") or ())):
            names |= {call.id: call.name for call in calls}
            message = message | {"tool_calls": [call.in_openai_format(parsed=True) for call in calls]}
        elif name := names.get(message.get("tool_call_id", "")):
            message = message | {"name": name}
        converted.append(message)
    return converted


class StreamedCalls:
    """A piece adds to the call with its index. One without an index starts a call if it has a name."""

    def __init__(self) -> None:
        self._calls: dict[object, tuple[ToolCall, list[str]]] = {}
        self._last: object = None
        self.characters = 0

    def add(self, pieces: Iterable[Mapping[str, Any]]) -> None:
        for piece in pieces:
            function = piece.get("function") or {}
            name, arguments = function.get("name") or "", function.get("arguments")
            if (index := piece.get("index")) is None:
                index = ("unnumbered", len(self._calls)) if name else self._last
            call, texts = self._calls.get(index, (ToolCall("", ""), []))
            texts.append("" if arguments is None else as_text(arguments))
            call = ToolCall(call.name or str(name), "", call.id or str(piece.get("id") or ""))
            self._calls[index], self._last = (call, texts), index
            self.characters += 1 + len(name) + len(texts[-1])

    def whole(self) -> tuple[ToolCall, ...]:
        return tuple(call._replace(arguments="".join(texts)) for call, texts in self._calls.values())


def calls_to_json(calls: Sequence[ToolCall]) -> str | None:
    """For a table's cell."""
    return as_text([{"name": each.name, "arguments": each.arguments} for each in calls]) if calls else None


def calls_from_json(cell: object) -> tuple[ToolCall, ...]:
    return tuple(map(ToolCall.of, json.loads(cell))) if isinstance(cell, str) else ()
