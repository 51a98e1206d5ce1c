"""A chat, split into the request that can be sent again and the answers that were logged."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from inferlab.formats.messages import BadChatError, Said, in_lower_case, role_of
from inferlab.formats.tool_calls import Json, ToolCall

MAX_TURNS = 4096


class Turn(NamedTuple):
    role: str
    content: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """Of the call whose result a tool's turn holds."""

    def in_openai_format(self) -> Json:
        message: Json = {"role": self.role, "content": self.content}
        if self.calls:
            message["tool_calls"] = [call.in_openai_format() for call in self.calls]
        return message | ({"tool_call_id": self.call_id} if self.call_id else {})


class Answer(NamedTuple):
    text: str
    reasoning: str = ""
    finish_reason: str | None = None
    tokens: int | None = None
    calls: tuple[ToolCall, ...] = ()
    missing_because: str | None = None
    """Where a log has something else in an answer's place."""

    @classmethod
    def of(cls, said: Said, finish_reason: object = None) -> "Answer":
        reason = str(finish_reason) if finish_reason else None
        return cls(said.text, said.reasoning, reason, calls=tuple(said.calls))

    def size_bytes(self) -> int:
        texts = (self.text, self.reasoning, *(call.name + call.arguments for call in self.calls))
        return sum(len(text.encode(errors="replace")) for text in texts)


class Chat(NamedTuple):
    turns: tuple[Turn, ...]
    answers: tuple[Answer, ...] = ()
    """One for each choice."""
    options_json: str = "{}"
    max_tokens: int | None = None
    """That the logged request allowed."""

    def options(self) -> Json:
        """The request's `tools`, `tool_choice`, `parallel_tool_calls` and `response_format`, in OpenAI's format."""
        options: Json = json.loads(self.options_json)
        return options

    @property
    def uses_tools(self) -> bool:
        return "tools" in self.options() or any(turn.calls for turn in self.turns)


class _Spoken(NamedTuple):
    role: str
    said: Said
    finish_reason: object


def _spoken(messages: Sequence[Any], is_sent: bool) -> list[_Spoken]:
    """An assistant's messages in a row are one turn, as the Responses API lists each call by itself."""
    if len(messages) > MAX_TURNS:
        raise BadChatError(f"the chat has more turns than the limit of {MAX_TURNS}")
    spoken: list[_Spoken] = []
    for number, message in enumerate(messages, 1):
        if not isinstance(message, Mapping):
            raise BadChatError(f"turn {number} is not an object with a role and a content")
        fields, where = in_lower_case(message), f"turn {number}"
        role = role_of(fields, where)
        goes_on = role == "assistant" and spoken and spoken[-1].role == role
        said = spoken.pop().said if goes_on else Said()
        said.add_message(fields, where)
        spoken.append(_Spoken(role, said, fields.get("finish_reason") or fields.get("stop_reason")))
        # What a provider's own tools added to an assistant's turn can go to no other server, and is left out.
        if is_sent and said.unsendable and role != "assistant":
            raise BadChatError(f"{where} has {said.unsendable[0]}, and inferlab sends only text")
    return spoken


def _closing_answers(spoken: Sequence[_Spoken]) -> tuple[Answer, ...]:
    if not spoken or spoken[-1].role != "assistant":
        return ()
    return (Answer.of(spoken[-1].said, spoken[-1].finish_reason),)


def closing_answers(messages: Sequence[Any]) -> tuple[Answer, ...]:
    """Also of a chat that cannot be sent."""
    start = len(messages)
    with suppress(BadChatError):  # a turn with no known role is not the assistant's
        while start and isinstance(last := messages[start - 1], Mapping):
            if role_of(in_lower_case(last), "") != "assistant":
                break
            start -= 1
    return _closing_answers(_spoken(messages[start:], is_sent=False))


def _with_ids(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """Servers want an id on each call and on its result. A result that answers no call becomes the user's turn."""
    linked: list[Turn] = []
    waiting: dict[str, None] = {}
    count = 0
    for turn in turns:
        if turn.calls:
            # Mistral's template takes only ids of nine letters and digits.
            calls = [
                call._replace(id=call.id or f"call{number:05}")
                for number, call in enumerate(turn.calls, count)
            ]
            turn, count = turn._replace(calls=tuple(calls)), count + len(calls)
            waiting = dict.fromkeys(call.id for call in calls)
        elif turn.role == "tool" and waiting:
            turn = turn._replace(call_id=turn.call_id if turn.call_id in waiting else next(iter(waiting)))
            del waiting[turn.call_id]
        elif turn.role == "tool":
            turn = Turn("user", turn.content)
        linked.append(turn)
    return tuple(linked)


def read_chat(messages: Sequence[Any], history: Sequence[Turn] = ()) -> Chat:
    """`history` goes before the messages."""
    spoken, turns = _spoken(messages, is_sent=True), list(history)
    answers = _closing_answers(spoken)
    for role, said, _ in spoken[: len(spoken) - len(answers)]:
        # Anthropic's API has the results in the user's turn.
        turns += [Turn("tool", result.content, call_id=result.call_id) for result in said.results]
        if said.text or said.calls or not said.results:
            turns.append(Turn("user" if role == "tool" else role, said.text, tuple(said.calls)))
    if len(turns) > MAX_TURNS:
        raise BadChatError(f"the chat has more turns than the limit of {MAX_TURNS}")
    if not any(turn.role == "user" and turn.content.strip() for turn in turns):
        raise BadChatError("the chat has no user turn")
    return Chat(_with_ids(turns), answers)
