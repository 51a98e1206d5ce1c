"""The answers in a logged response. Whatever stands in an answer's place is counted as one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from inferlab.formats.chats import Answer
from inferlab.formats.messages import (
    CALL_PARTS,
    REASONING_PARTS,
    TEXT_PARTS,
    BadChatError,
    Said,
    entries,
    first_of,
    in_lower_case,
    is_item,
)
from inferlab.formats.nested import unpacked
from inferlab.formats.tool_calls import StreamedCalls

FAILED, UNREADABLE, NOT_TEXT = "the request failed", "not in a known format", "not text"
FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "eos", "eos_token", "completed", "refusal"), "stop"),
    **dict.fromkeys(("tool_use", "tool_call", "function_call", "pause_turn"), "tool_calls"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
}
FAILURES = ("error", "failed", "abort", "cancelled")
_WRAPPERS = ("body", "result", "message", "output", "content")
_BROKEN_RESPONSE = re.compile(r"""\s*\{(.{0,500}?,)?\s*["']choices["']\s*:\s*\[\s*\{""", re.DOTALL)


def _missing(why: str) -> list[Answer]:
    return [Answer("", missing_because=why)]


def _is_structure(value: Any) -> bool:
    """Whether JSON in a cell is a response, and not the model's own answer."""
    if isinstance(value, list):
        return (
            bool(value) and all(isinstance(each, dict) for each in value) and any(map(_is_structure, value))
        )
    if not isinstance(value, dict):
        return False
    choices = [each for each in entries(value.get("choices")) if isinstance(each, dict)]
    return (
        any(each.keys() & {"message", "delta", "finish_reason", "index"} for each in choices)
        or first_of(value, "role", "from") in ("assistant", "gpt", "model")
        or value.get("object") in ("response", "chat.completion", "text_completion", "error")
        or value.get("type") in ("message", "error", *CALL_PARTS, *REASONING_PARTS)
        or (value.get("type") in TEXT_PARTS and "text" in value)
        or bool(value.keys() & {"stop_reason", "done_reason"})
        or (isinstance(error := value.get("error"), dict) and "message" in error)
        or any(isinstance(value.get(name), dict | list) and _is_structure(value[name]) for name in _WRAPPERS)
    )


def _finish_reason(fields: Mapping[str, Any]) -> Any:
    details, status = fields.get("incomplete_details"), fields.get("status")
    cause = details.get("reason") if isinstance(details, Mapping) else None
    stated = first_of(fields, "finish_reason", "stop_reason", "done_reason")
    return stated or cause or (status if status in ("completed", "incomplete", *FAILURES) else None)


def _answer(pieces: Sequence[Any], finish_reason: Any = None) -> Answer:
    """Of the messages, items or parts that make up one."""
    said = Said()
    try:
        for piece in pieces:
            if isinstance(piece, Mapping):
                said.add_message(fields := in_lower_case(piece), "the answer")
                finish_reason = finish_reason or (None if is_item(fields) else _finish_reason(fields))
            else:
                said.add_content(piece, "the answer")
    except BadChatError:
        return Answer("", missing_because=UNREADABLE)
    answer = Answer.of(said, finish_reason)
    return (
        answer._replace(missing_because=NOT_TEXT) if said.unsendable and not answer.size_bytes() else answer
    )


def _of_choice(choice: Any) -> Answer:
    if not isinstance(choice, Mapping) or (said := first_of(choice, "message", "text")) is None:
        return Answer("", missing_because=UNREADABLE)
    if isinstance(said, Mapping):
        said = {"content": None} | dict(said)  # some servers leave an empty field out
    return _answer([said], choice.get("finish_reason"))


def _joined_chunks(chunks: Sequence[Any]) -> dict[str, Any]:
    """A stream that was logged chunk by chunk, as the response that it adds up to."""
    by_index: dict[Any, list[Any]] = {}
    for chunk in chunks:
        for choice in chunk.get("choices") or ():
            by_index.setdefault(choice.get("index", 0), []).append(choice)
    choices = []
    for pieces in by_index.values():
        deltas, calls = [each.get("delta") or {} for each in pieces], StreamedCalls()
        calls.add(piece for delta in deltas for piece in delta.get("tool_calls") or ())
        message: dict[str, Any] = {
            name: "".join(delta.get(name) or "" for delta in deltas)
            for name in ("content", "refusal", "reasoning_content", "reasoning")
        }
        message["tool_calls"] = [call.in_openai_format() for call in calls.whole()]
        reason = next(filter(None, (each.get("finish_reason") for each in pieces)), None)
        choices.append({"message": message, "finish_reason": reason})
    return {"choices": choices, "usage": chunks[-1].get("usage")}


def _of_list(values: list[Any], finish_reason: Any = None) -> list[Answer]:
    if not values or not all(isinstance(each, Mapping) for each in values):
        is_choices = len(values) > 1 and all(isinstance(each, str) for each in values)
        return [Answer(each) for each in values] if is_choices else [_answer(values, finish_reason)]
    if any("choices" in each for each in values):
        try:
            return _of_object(_joined_chunks(values))
        except (AttributeError, TypeError):
            return _missing(UNREADABLE)
    if all(each.get("message") is not None for each in values):
        return list(map(_of_choice, values))
    # The Responses API's items have a type, and make up one answer. OpenTelemetry has a message for each choice.
    if all(each.get("type") is None for each in values):
        roles = [first_of(each, "role", "from") for each in values]
        if set(map(str, roles)) == {"assistant"}:
            return [_answer([each], _finish_reason(each) or finish_reason) for each in values]
        if any(roles):  # the whole chat again
            values = values[-1:]
    return [_answer(values, finish_reason)]


def _of_object(response: Mapping[str, Any]) -> list[Answer]:
    reason = _finish_reason(response)
    if choices := entries(unpacked(response.get("choices"))):
        answers = list(map(_of_choice, choices))
    elif isinstance(inner := first_of(response, "body", "result"), Mapping):  # of a batch
        return _of_object(inner)
    elif isinstance(output := unpacked(response.get("output")), list) and (
        output or not response.get("error")
    ):
        answers = _of_list(output, reason)
    elif response.get("error") or "error" in (response.get("object"), response.get("type")):
        return _missing(FAILED)
    elif (said := first_of(response, "message", "output_text", "response", "completion", "text")) is not None:
        answers = [_answer([said], reason)]
    else:
        answers = [_answer([response], reason)]
    usage = unpacked(response.get("usage"))
    tokens = first_of(usage, "completion_tokens", "output_tokens") if isinstance(usage, Mapping) else None
    return with_tokens(answers, tokens or response.get("eval_count"))


def with_tokens(answers: Sequence[Answer], tokens: Any) -> list[Answer]:
    """A response counts the tokens of all its choices together, so they are shared out by size."""
    if not isinstance(tokens, int | float) or not 0 <= tokens < 1e9:
        return list(answers)
    sizes = [max(1, answer.size_bytes()) for answer in answers]
    total = sum(sizes)
    return [
        answer._replace(tokens=round(tokens * size / total))
        for answer, size in zip(answers, sizes, strict=True)
    ]


def in_openai_words(answer: Answer) -> Answer:
    reason = answer.finish_reason and answer.finish_reason.strip().lower()
    if reason in FAILURES and not answer.size_bytes():
        return answer._replace(missing_because=FAILED)
    return answer._replace(finish_reason=reason and FINISH_REASONS.get(reason, reason))


def answers_of(response: Any) -> list[Answer]:
    """At least one, of a whole response, of its choices, messages or parts, or of its text alone."""
    if isinstance(response, str):
        if not _is_structure(value := unpacked(response)):
            is_broken = isinstance(value, str) and _BROKEN_RESPONSE.match(response)
            return _missing(UNREADABLE) if is_broken else [Answer(response)]
        response = value
    if isinstance(response, Mapping):
        return _of_object(response)
    return _of_list(response) if isinstance(response, list) else [Answer(str(response))]
