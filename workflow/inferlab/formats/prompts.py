"""Prompt files and chat logs."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.chat_layouts import (
    INPUTS,
    SPAN_MESSAGES,
    cells_of,
    in_plain_python,
    read_chat_table,
    says_nothing,
)
from inferlab.formats.chats import Answer, Chat, Turn, closing_answers, read_chat
from inferlab.formats.layouts import Table, to_state
from inferlab.formats.messages import BadChatError, text_of
from inferlab.formats.nested import unpacked
from inferlab.formats.request_options import request_options
from inferlab.formats.responses import FAILED, UNREADABLE, answers_of, in_openai_words, with_tokens
from inferlab.formats.settings import FileLayout
from inferlab.formats.tool_calls import Json

NO_CATEGORY, NO_LANGUAGE = "uncategorised", "unstated"
OPTIONS = ("tool_choice", "parallel_tool_calls", "response_format")
CELLS = (
    *OPTIONS,
    *("tools", "system", "max_tokens", "previous_response_id", "response_id"),
    *("answer", "finish_reason", "answer_tokens", "error", "image"),
)


class Prompt(NamedTuple):
    id: str
    chat: Chat
    category: str
    language: str
    where: str
    """Its file, row and field, for a message."""

    @property
    def text(self) -> str:
        """The last that the user said."""
        return next(turn.content for turn in reversed(self.chat.turns) if turn.role == "user")

    def messages(self) -> list[Json]:
        """In the format of OpenAI's chat API. `chat.options()` has the tools that go with them."""
        return [turn.in_openai_format() for turn in self.chat.turns]


class PromptFile(NamedTuple):
    prompts: list[Prompt]
    skipped: list[str]
    """Why each chat that cannot be sent was left out."""
    logged: list[Prompt]
    """Every chat, for its answers. One that was left out has no turns."""
    other_rows: int = 0
    """Spans that hold no chat."""


def _as_chat(cell: Any) -> list[Any] | None:
    value = unpacked(cell)
    has_roles = isinstance(value, list) and any(
        isinstance(each, dict) and {"role", "from"} & {*map(str.lower, map(str, each))} for each in value
    )
    return value if has_roles else None


def _asked(text: str) -> list[Json]:
    return [{"role": "user", "content": text}]


def _refuse_doubtful_columns(table: Table) -> None:
    rows, stated = table.rows, table.stated.columns
    pairs = [("text", "prompt")] if table.column("text") == "text" and not table.has("id") else []
    pairs += [("input", "instruction")] if table.column("messages") == "input" else []
    for taken, other in pairs:
        if rows.has(other) and not stated.keys() & {"text", "messages"}:
            problem = f"{taken} and {other} could both be the prompt. To say which, "
            raise rows.error(rows.frame.index[0], taken, problem + to_state(columns={"text": other}))


def _listed(rows: Rows, number: object, cell: Any, column: str) -> list[Any] | None:
    if column in INPUTS and isinstance(cell, str):
        items = unpacked(cell)
        is_items = isinstance(items, list) and items and all(isinstance(each, dict) for each in items)
        if not is_items or not any(each.keys() & {"role", "call_id"} for each in items):
            return _asked(cell)
    if says_nothing(cell):
        return None
    if not isinstance(messages := unpacked(cell), list):
        example = '[{"role": "user", "content": "Hello"}]'
        raise rows.error(number, column, f"{cell!r:.80} is not a list such as {example}")
    return messages


def _messages(table: Table) -> list[tuple[list[Any], str]]:
    """Each row's chat, and the column that it is from. A row without one has a text, which may be a chat too."""
    rows, of_texts = table.rows, table.column("text")
    chats = [
        (_listed(rows, number, cell, column), column)
        for number, (cell, column) in zip(rows.frame.index, cells_of(table, "messages"), strict=True)
    ]
    if not table.has("text"):
        return [(messages or [], column) for messages, column in chats]
    for place, cell in enumerate(rows.frame[of_texts].tolist()):
        if chats[place][0] is None:
            # Only a file that cannot hold a list writes a chat as text.
            is_text = isinstance(cell, str) and not rows.delimiter
            chats[place] = None if is_text else _as_chat(in_plain_python(cell)), of_texts
    is_plain = pd.Series([messages is None for messages, _ in chats], rows.frame.index)
    texts = iter(rows.where(is_plain).text(of_texts, required=not table.stated.skip_bad_chats, strip=False))
    return [(_asked(next(texts)) if messages is None else messages, column) for messages, column in chats]


def _ids(rows: Rows, column: str) -> pd.Series:
    ids = rows.text(column)
    ids = ids.where(ids != "", [f"row-{number}" for number in range(1, len(rows) + 1)])
    problem = f"is already the id of an earlier prompt. To do without ids, {to_state(columns={'id': None})}"
    rows.refuse(ids.duplicated(), column, problem)
    return ids


def _count(cell: Any) -> int | None:
    if isinstance(cell, str) and re.fullmatch(
        r"[1-9]\d{0,2}(\D\d{3})+", cell.strip()
    ):  # in groups of thousands
        cell = re.sub(r"\D", "", cell)
    with suppress(TypeError, ValueError):
        if 0 <= float(cell) < 1e9:
            return int(float(cell))
    return None


def _answers(messages: list[Any], cells: Json, is_log_of_calls: bool) -> tuple[Answer, ...]:
    """A response goes before an assistant's turn at the chat's end."""
    answers: Sequence[Answer] = ()
    if cells["answer"] is not None:
        answers = answers_of(cells["answer"])
    else:
        try:
            answers = closing_answers(messages)
        except BadChatError:
            answers = [Answer("", missing_because=UNREADABLE)]
        if not answers and not says_nothing(cells["error"]) and cells["error"]:
            answers = [Answer("", missing_because=FAILED)]
        elif not answers and is_log_of_calls:
            answers = [Answer("")]
    if len(answers) == 1 and not says_nothing(cells["finish_reason"]):
        answers = [answers[0]._replace(finish_reason=answers[0].finish_reason or str(cells["finish_reason"]))]
    return tuple(map(in_openai_words, with_tokens(answers, _count(cells["answer_tokens"]))))


def _history(cells: Json, earlier: dict[str, Chat]) -> list[Turn]:
    """The Responses API keeps it on the server, all but the instructions."""
    if says_nothing(cells["previous_response_id"]):
        return []
    if (chat := earlier.get(str(cells["previous_response_id"]))) is None or not chat.answers:
        raise BadChatError("its previous_response_id is not the id of an earlier row's response")
    answer = chat.answers[0]
    return [*chat.turns, Turn("assistant", answer.text, answer.calls)]


def _system(cell: Any) -> str:
    """Text, or blocks of it."""
    value = unpacked(cell)
    is_blocks = isinstance(value, list) and all(isinstance(each, dict) and "type" in each for each in value)
    return text_of(
        value if is_blocks else str(cell) if isinstance(cell, int | float) else cell, "the system prompt"
    )


def _chat(messages: list[Any], answers: tuple[Answer, ...], cells: Json, earlier: dict[str, Chat]) -> Chat:
    """It is entered in `earlier`, for the rows that continue it."""
    if not says_nothing(cells["image"]):
        raise BadChatError("the row has an image, and inferlab sends only text")
    turns = read_chat(messages, _history(cells, earlier)).turns
    if cells["response_id"] is not None:
        earlier[str(cells["response_id"])] = Chat(turns, answers)
    system = _system(cells["system"])
    if system.strip() and (turns[0].role != "system" or cells["system_is_added"]):
        turns = (Turn("system", system), *turns)
    options = request_options(
        None if says_nothing(cells["tools"]) else cells["tools"], *map(cells.get, OPTIONS)
    )
    return Chat(turns, answers, json.dumps(options, default=str), _count(cells["max_tokens"]) or None)


def _without_other_spans(table: Table) -> Table:
    if table.column("messages") not in SPAN_MESSAGES:
        return table
    has_chat = [
        asked is not None or answered is not None
        for (asked, _), (answered, _) in zip(
            cells_of(table, "messages"), cells_of(table, "answer"), strict=True
        )
    ]
    return table.where(pd.Series(has_chat, table.rows.frame.index))


def read_prompt_file(path: str | Path, stated: FileLayout | None = None) -> PromptFile:
    whole = read_chat_table(Path(path), stated or FileLayout())
    _refuse_doubtful_columns(table := _without_other_spans(whole))
    rows, earlier = table.rows, dict[str, Chat]()
    found = PromptFile([], [], [], len(whole.rows) - len(rows))
    columns = {name: cells_of(table, name) for name in CELLS}
    labels = zip(
        _ids(rows, table.column("id")),
        rows.text(table.column("category")).str.lower().replace("", NO_CATEGORY),
        rows.text(table.column("language")).str.lower().replace("", NO_LANGUAGE),
        strict=True,
    )
    # A text file cannot tell an empty answer from none.
    blank_is_empty = bool(rows.delimiter) and any(cell is not None for cell, _ in columns["answer"])
    for place, ((messages, column), (name, *label)) in enumerate(zip(_messages(table), labels, strict=True)):
        where = f"{path}, {rows.unit} {rows.frame.index[place]}, {column}"
        cells = {field: own[place][0] for field, own in columns.items()}
        cells["system_is_added"] = columns["system"][place][1].endswith("instructions")
        answers = _answers(messages, cells, blank_is_empty)
        try:
            chat = _chat(messages, answers, cells, earlier)
        except BadChatError as error:
            if not table.stated.skip_bad_chats:
                raise InputError(
                    f"{where}: {error}. To leave such chats out, {to_state(skip_bad_chats=True)}."
                ) from error
            found.skipped.append(f"{where}: {error}")
            chat = Chat((), answers)
        found.logged.append(Prompt(name, chat, label[0], label[1], where))
    found.prompts.extend(prompt for prompt in found.logged if prompt.chat.turns)
    if not found.prompts:
        raise InputError(f"No chat can be used. The first is {found.skipped[0]}.")
    return found


def in_turns(prompts: Sequence[Prompt]) -> list[Prompt]:
    """One from each category in turn."""
    seen, turns = Counter[str](), []
    for prompt in prompts:
        turns.append(seen[prompt.category])
        seen[prompt.category] += 1
    return [prompts[place] for place in sorted(range(len(prompts)), key=turns.__getitem__)]


def first_of_each(prompts: Sequence[Prompt], limit: int | None) -> list[Prompt]:
    """That many, taken from each category in turn, in the file's order."""
    chosen = {prompt.id for prompt in in_turns(prompts)[:limit]}
    return [prompt for prompt in prompts if prompt.id in chosen]


def read_prompts(
    path: str | Path, limit: int | None = None, stated: FileLayout | None = None
) -> list[Prompt]:
    return first_of_each(read_prompt_file(path, stated).prompts, limit)
