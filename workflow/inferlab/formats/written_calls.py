"""Tools and their calls as text: how a model writes them, and how one is told that has no template for them."""

import json
import re
from collections.abc import Sequence

from inferlab.formats.tool_calls import Json, ToolCall, as_text

# How the chat templates of Hermes and Qwen, of Mistral and of Llama open a call.
MARKERS = ("<tool_call>", "[TOOL_CALLS]", "<|python_tag|>")
_MARKER = re.compile("|".join(map(re.escape, MARKERS)))
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')
HOW_TO_CALL = (
    'To call one, answer with <tool_call>{"name": NAME, "arguments": {...}}</tool_call>. '
    "Its result comes in <tool_response>."
)


def _as_text(message: Json) -> Json:
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
    written = [
        f'<tool_call>\n{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}\n</tool_call>'
        for call in map(ToolCall.of, message.get("tool_calls") or ())
    ]
    return {"role": message["role"], "content": "\n".join(filter(None, [message["content"], *written]))}


def calls_as_text(messages: Sequence[Json]) -> list[Json]:
    """Results in a row become one turn of the user's, since some templates demand that roles alternate."""
    converted: list[Json] = []
    follows_a_result = False
    for message in messages:
        plain = _as_text(message)
        if follows_a_result and plain["role"] == "user":
            plain["content"] = f"{converted.pop()['content']}\n{plain['content']}"
        converted.append(plain)
        follows_a_result = message["role"] == "tool"
    return converted


def tools_as_text(messages: Sequence[Json], tools: Sequence[Json]) -> list[Json]:
    """They join the first turn, since not every template takes a system prompt."""
    listed = "\n".join(as_text(tool["function"]) for tool in tools)
    told, (first, *rest) = f"You have these tools:\n{listed}\n{HOW_TO_CALL}", messages
    texts = (first["content"], told) if first["role"] == "system" else (told, first["content"])
    return [first | {"content": "\n\n".join(texts)}, *rest]


def _written_calls(text: str) -> list[ToolCall]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return []
    entries = value if isinstance(value, list) else [value]
    are_calls = all(
        isinstance(each, dict) and "name" in each and each.keys() & {"arguments", "parameters"}
        for each in entries
    )
    return list(map(ToolCall.of, entries)) if are_calls else []


def split_calls(text: str) -> tuple[str, tuple[ToolCall, ...]]:
    """What a model said, and the calls that it wrote as JSON. One that is marked as a call and broken is kept."""
    said, *marked = _MARKER.split(text)
    if not marked:
        calls = _written_calls(text)
        return ("" if calls else text), tuple(calls)
    calls = []
    for piece in marked:
        written = piece.partition("</tool_call>")[0].strip()
        name = _NAME.search(written)
        calls += _written_calls(written) or [ToolCall(name[1] if name else "", written)]
    return said.rstrip(), tuple(calls)


def text_before_calls(text: str) -> str:
    """Of an answer that is still being written, the part that cannot become a call."""
    if text.lstrip()[:1] in ("", "{", "["):
        return ""
    said = _MARKER.split(text, maxsplit=1)[0]
    begun = (size for marker in MARKERS for size in range(len(marker)) if said.endswith(marker[:size]))
    return said[: len(said) - max(begun)].rstrip()
