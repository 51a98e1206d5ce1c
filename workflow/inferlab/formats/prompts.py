"""Prompt files and chat logs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import ABSENT, Rows
from inferlab.formats.chats import Answer, BadChatError, Chat, Turn, answer_of, read_chat
from inferlab.formats.layouts import Kind, Layout, Table, to_state
from inferlab.formats.nested import unpacked
from inferlab.formats.settings import FileLayout

MAX_PROMPTS = 100_000
NO_CATEGORY, NO_LANGUAGE = "uncategorised", "unstated"


def _in_a_response(*paths: str) -> tuple[str, ...]:
    return tuple(f"{outer}{path}" for outer in ("response.", "response.body.", "") for path in paths)


PROMPTS = Kind(
    needed=("text",),
    layouts=(
        Layout("OpenAI", {"messages": "messages"}),
        Layout("ShareGPT", {"messages": "conversations"}),
        Layout("inferlab", {"text": "text"}),
        Layout("Spec-Bench", {"text": "turns.0"}),
        Layout("OpenAI's batch", {"messages": "body.messages"}),
        Layout("OpenAI's batch of completions", {"text": "body.prompt"}),
        Layout("Requests and responses", {"messages": "request.messages"}),
        Layout("LMSYS", {"messages": "conversation"}),
        Layout("Plain", {"text": "prompt"}),
    ),
    optional={
        "messages": (),
        "text": ("text", "prompt"),
        "id": ("id", "question_id", "custom_id"),
        "system": ("system", "system_prompt", "request.system", "body.system"),
        "category": ("category", "metadata.category"),
        "language": ("language", "lang", "metadata.language"),
        "answer": (
            *_in_a_response("choices.0.message", "choices.0.text"),
            "response.message",
            "response",
            "completion",
        ),
        "finish_reason": _in_a_response(
            "choices.0.finish_reason", "finish_reason", "stop_reason", "done_reason"
        ),
        "image": ("image", "images"),
        "answer_tokens": (
            "completion_tokens",
            *_in_a_response("usage.completion_tokens"),
        ),
    },
    max_rows=MAX_PROMPTS,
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

    def messages(self) -> list[dict[str, str]]:
        return [turn._asdict() for turn in self.chat.turns]


class PromptFile(NamedTuple):
    prompts: list[Prompt]
    skipped: list[str]
    """Why each chat was left out."""


def _cells(table: Table, name: str) -> pd.Series:
    """None where it is absent."""
    cells = table.rows.frame.get(table.column(name), pd.Series(index=table.rows.frame.index)).astype(object)
    return cells.where(cells.notna(), None)


def _as_chat(cell: Any) -> list[Any] | None:
    value = unpacked(cell)
    has_roles = isinstance(value, list) and any(
        isinstance(each, dict) and {"role", "from"} & {*map(str.lower, map(str, each))} for each in value
    )
    return value if has_roles else None


def _messages(table: Table) -> tuple[pd.Series, pd.Series]:
    """Each row's chat, and the column that it is from. A row without one has a text, which may be a chat too."""
    rows, of_chats, of_texts = table.rows, table.column("messages"), table.column("text")
    if not table.has("text"):
        return rows.lists(of_chats), pd.Series(of_chats, rows.frame.index)
    if (
        of_texts == "text"
        and rows.has("prompt")
        and not table.has("id")
        and "text" not in table.stated.columns
    ):
        problem = (
            f"text and prompt could both be the prompt. To say which, {to_state(columns={'text': 'prompt'})}"
        )
        raise rows.error(rows.frame.index[0], "text", problem)
    chats = _cells(table, "messages").map(_as_chat)
    columns = chats.isna().map({True: of_texts, False: of_chats})
    # Only a file that cannot hold a list writes a chat as text.
    in_text = _cells(table, "text").map(
        lambda cell: None if isinstance(cell, str) and not rows.delimiter else _as_chat(cell)
    )
    chats = chats.where(chats.notna(), in_text)
    plain = rows.where(chats.isna()).text(of_texts, required=not table.stated.skip_bad_chats, strip=False)
    asked = plain.map(lambda text: [{"role": "user", "content": text}]).reindex(chats.index)
    return chats.where(chats.notna(), asked), columns


def _logged(table: Table) -> pd.DataFrame:
    """What a row says beside its chat."""
    rows = table.rows
    return pd.DataFrame(
        {
            "system": rows.text(table.column("system"), strip=False),
            "answer": _cells(table, "answer"),
            "finish_reason": rows.text(table.column("finish_reason")).str.lower(),
            "tokens": pd.to_numeric(rows.shown(table.column("answer_tokens")), errors="coerce"),
            "has_image": ~rows.shown(table.column("image")).str.lower().isin((*ABSENT, "[]")),
            "category": rows.text(table.column("category")).str.lower().replace("", NO_CATEGORY),
            "language": rows.text(table.column("language")).str.lower().replace("", NO_LANGUAGE),
            "id": _ids(rows, table.column("id")),
        }
    )


def _ids(rows: Rows, column: str) -> pd.Series:
    ids = rows.text(column)
    ids = ids.where(ids != "", [f"row-{number}" for number in range(1, len(rows) + 1)])
    problem = f"is already the id of an earlier prompt. To do without ids, {to_state(columns={'id': None})}"
    rows.refuse(ids.duplicated(), column, problem)
    return ids


def _chat(messages: list[Any], logged: Any) -> Chat:
    if logged.has_image:
        raise BadChatError("the row has an image, and inferlab sends only text")
    chat = read_chat(messages)
    if logged.system.strip() and chat.turns[0].role != "system":
        chat = chat._replace(turns=(Turn("system", logged.system), *chat.turns))
    answer: Answer | None = chat.answer
    if logged.answer is not None:
        with suppress(BadChatError):  # such as an error in place of an answer
            answer = answer_of(
                str(logged.answer) if isinstance(logged.answer, int | float) else logged.answer
            )
    if answer is None:
        return chat
    finish_reason = logged.finish_reason or answer.finish_reason
    tokens = int(logged.tokens) if 0 <= logged.tokens < 1e9 else None
    return chat._replace(
        answer=answer._replace(finish_reason=finish_reason and str(finish_reason), tokens=tokens)
    )


def read_prompt_file(path: str | Path, stated: FileLayout | None = None) -> PromptFile:
    table = PROMPTS.read(path, stated)
    rows, found = table.rows, PromptFile([], [])
    for messages, column, logged in zip(*_messages(table), _logged(table).itertuples(), strict=True):
        where = f"{path}, {rows.unit} {logged.Index}, {column}"
        try:
            found.prompts.append(
                Prompt(logged.id, _chat(messages, logged), logged.category, logged.language, where)
            )
        except BadChatError as error:
            if not table.stated.skip_bad_chats:
                raise InputError(
                    f"{where}: {error}. To leave such chats out, {to_state(skip_bad_chats=True)}."
                ) from error
            found.skipped.append(f"{where}: {error}")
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
