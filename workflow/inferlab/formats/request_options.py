"""What a logged request asked for beside its messages, in the words of OpenAI's chat API."""

from collections.abc import Mapping
from typing import Any

from inferlab.formats.messages import BadChatError, entries, first_of
from inferlab.formats.nested import unpacked
from inferlab.formats.tool_calls import Json, ToolCall

MAX_TOOLS = 1024
FLAGS = {"true": True, "false": False}
CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


def _tool(tool: Any, number: int) -> Json | None:
    """None for one that only its provider can run, such as a web search."""
    if not isinstance(tool, Mapping):
        raise BadChatError(f"tool {number} is {tool!r:.40}, and not an object with a name")
    function = tool["function"] if isinstance(tool.get("function"), Mapping) else tool
    schema = unpacked(first_of(function, "parameters", "input_schema"))
    if schema is None and tool.get("type") not in (None, "function", "custom"):
        return None
    if not isinstance(function.get("name"), str) or not isinstance(schema, dict | None):
        raise BadChatError(f"tool {number} needs a name, and parameters that are a JSON schema")
    fields = {name: function.get(name) for name in ("name", "description", "strict")}
    stated = {name: value for name, value in fields.items() if value is not None}
    return {
        "type": "function",
        "function": stated | {"parameters": schema or {"type": "object", "properties": {}}},
    }


def _tool_choice(choice: Any) -> Json | str | None:
    if not isinstance(choice, Mapping):
        return CHOICES.get(choice.lower()) if isinstance(choice, str) else None
    if name := ToolCall.of(choice).name:
        return {"type": "function", "function": {"name": name}}
    return CHOICES.get(str(choice.get("type")))


def _response_format(stated: Any) -> Json | None:
    if not isinstance(stated, Mapping) or stated.get("type") not in ("json_object", "json_schema"):
        return None
    if stated["type"] == "json_object":
        return {"type": "json_object"}
    named = stated["json_schema"] if isinstance(stated.get("json_schema"), Mapping) else stated
    fields = {name: named[name] for name in ("name", "schema", "strict") if named.get(name) is not None}
    return {"type": "json_schema", "json_schema": {"name": "answer"} | fields}


def request_options(tools: Any, tool_choice: Any, parallel_tool_calls: Any, response_format: Any) -> Json:
    listed = entries(unpacked(tools))
    if len(listed) > MAX_TOOLS:
        raise BadChatError(f"the chat has more tools than the limit of {MAX_TOOLS}")
    options: Json = {"response_format": _response_format(unpacked(response_format))}
    if functions := [each for number, tool in enumerate(listed, 1) if (each := _tool(tool, number))]:
        choice = unpacked(tool_choice)
        is_serial = isinstance(choice, Mapping) and choice.get("disable_parallel_tool_use")
        options |= {
            "tools": functions,
            "tool_choice": _tool_choice(choice),
            "parallel_tool_calls": False if is_serial else FLAGS.get(str(parallel_tool_calls).lower()),
        }
    return {name: value for name, value in options.items() if value is not None}
