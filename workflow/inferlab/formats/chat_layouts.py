"""Where a file of prompts or a chat log holds each field. One log may mix the layouts of several APIs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from inferlab.formats.cells import ABSENT, Rows
from inferlab.formats.documents import MAX_BYTES, format_of, open_text
from inferlab.formats.json_records import JSON_FORMATS, json_parts
from inferlab.formats.layouts import Kind, Layout, Table
from inferlab.formats.messages import entries
from inferlab.formats.nested import unpacked
from inferlab.formats.rows import rows_of
from inferlab.formats.settings import FileLayout

MAX_PROMPTS = 100_000
SPANS = re.compile(r'\s*\{\s*"(resource_?(spans|metrics|logs)"|name":.*\s*"context")', re.IGNORECASE)


def _in_a_request(*paths: str) -> tuple[str, ...]:
    outers = ("", "request.", "body.", "request.body.", "params.", "input.")
    return tuple(f"{outer}{path}" for path in paths for outer in outers)


def _in_a_span(*paths: str) -> tuple[str, ...]:
    return tuple(f"{outer}gen_ai.{path}" for path in paths for outer in ("", "attributes."))


SPAN_MESSAGES = _in_a_span("input.messages")
INPUTS = ("request.input", "body.input", "request.body.input", "input")
"""Of the Responses API: a list of items, or the user's text."""
MESSAGES = (*_in_a_request("messages"), "conversations", "conversation", *SPAN_MESSAGES, *INPUTS)
PROMPTS = Kind(
    needed=("text",),
    layouts=(
        Layout("OpenAI", {"messages": "messages"}),
        Layout("ShareGPT", {"messages": "conversations"}),
        Layout("OpenAI's Responses", {"messages": "input"}, marks=("text.format",)),
        Layout("inferlab", {"text": "text"}),
        Layout("Spec-Bench", {"text": "turns.0"}),
        Layout("OpenAI's batch", {"messages": "body.messages"}),
        Layout("OpenAI's batch of completions", {"text": "body.prompt"}),
        Layout("Requests and responses", {"messages": "request.messages"}),
        Layout("Requests and responses", {"messages": "request.body.messages"}),
        Layout("Requests for completions", {"text": "request.prompt"}),
        Layout("Anthropic's batch", {"messages": "params.messages"}),
        Layout("LMSYS", {"messages": "conversation"}),
        Layout("Plain", {"text": "prompt"}),
        *(Layout("OpenTelemetry", {"messages": path}) for path in SPAN_MESSAGES),
        Layout("A tracer's input", {"messages": "input.messages"}),
        *(Layout("OpenAI's Responses", {"messages": path}) for path in INPUTS),
    ),
    optional={
        "messages": (),
        "text": ("text", "prompt"),
        "id": ("id", "question_id", "custom_id"),
        "system": (
            *_in_a_request("system", "instructions"),
            "system_prompt",
            *_in_a_span("system_instructions"),
        ),
        "category": ("category", "metadata.category"),
        "language": ("language", "lang", "metadata.language"),
        "tools": (*_in_a_request("tools", "functions"), *_in_a_span("tool.definitions")),
        "tool_choice": _in_a_request("tool_choice"),
        "parallel_tool_calls": _in_a_request("parallel_tool_calls"),
        "response_format": _in_a_request("response_format", "text.format", "output_config.format"),
        "max_tokens": (
            *_in_a_request("max_tokens", "max_completion_tokens", "max_output_tokens"),
            *_in_a_span("request.max_tokens"),
        ),
        "previous_response_id": _in_a_request("previous_response_id"),
        "response_id": ("response.id", "response.body.id", "id"),
        "answer": (
            *("response", "choices", *_in_a_span("output.messages"), "completion", "output", "result"),
            # A response's fields may each have a column.
            *(f"response.{name}" for name in ("choices", "body.choices", "output", "content", "message")),
            *(f"{outer}choices.0.{name}" for outer in ("response.", "") for name in ("message", "text")),
            "content",
        ),
        "finish_reason": (
            *("finish_reason", "stop_reason", "done_reason", "incomplete_details.reason"),
            *(f"response.{name}" for name in ("finish_reason", "stop_reason", "incomplete_details.reason")),
            *("choices.0.finish_reason", "response.choices.0.finish_reason"),
        ),
        "error": ("error", "error.type", "attributes.error.type", "response.error.message"),
        "image": ("image", "images"),
        "answer_tokens": (
            "completion_tokens",
            *(
                f"{outer}usage.{name}_tokens"
                for outer in ("", "response.")
                for name in ("completion", "output")
            ),
            *_in_a_span("usage.output_tokens", "usage.completion_tokens"),
        ),
    },
    max_rows=MAX_PROMPTS,
)


def _holds_spans(path: Path) -> bool:
    """As OTLP's batches, or as the SDK prints them over many lines."""
    with open_text(path) as stream:
        return bool(SPANS.match(stream.read(4096)))


def read_chat_table(path: Path, stated: FileLayout) -> Table:
    if format_of(path) not in JSON_FORMATS or not _holds_spans(path):
        return PROMPTS.read(path, stated)
    return PROMPTS.table_of(rows_of(path, json_parts(path, MAX_BYTES), MAX_PROMPTS), stated)


def in_plain_python(value: Any) -> Any:
    """Parquet gives each object every key that any other has."""
    if isinstance(value, np.ndarray | list):
        return [in_plain_python(each) for each in value]
    if isinstance(value, dict):
        return {name: in_plain_python(each) for name, each in value.items() if each is not None}
    return value.item() if isinstance(value, np.generic) else value


def _is_absent(cell: Any, is_text_file: bool) -> bool:
    if isinstance(cell, list | dict | np.ndarray):
        # A name that meets a list is looked up in each entry, and may be in none.
        return isinstance(cell, list) and bool(cell) and all(each is None for each in cell)
    return bool(pd.isna(cell)) or (is_text_file and isinstance(cell, str) and not cell.strip())


def _paths(table: Table, field: str) -> Sequence[str]:
    own = [table.column(field)] if table.has(field) else []
    if field in table.stated.columns:
        return own
    mapped = [table.column(name) for name in ("messages", "text", *table.stated.columns) if name != field]
    if field == "messages":  # beside plain prompts, an `input` is something else
        others = [path for path in MESSAGES if path != "input" or not table.has("text")]
        return [*own, *others] if "text" not in table.stated.columns else own
    if table.has("text") and not table.has("messages"):
        mapped += ["content", "output", "result"]  # which hold an API's answer only beside its messages
    return [path for path in PROMPTS.optional[field] if path not in mapped]


def cells_of(table: Table, field: str) -> list[tuple[Any, str]]:
    """For each row, the first of the field's columns that it fills, and that column. None where it fills none."""
    paths = _paths(table, field)
    rows: Rows = table.rows.with_members(paths)
    found: list[tuple[Any, str]] = [(None, table.column(field))] * len(rows)
    is_parquet = format_of(Path(rows.path)) == ".parquet"
    for path in filter(rows.has, dict.fromkeys(paths)):
        for place, cell in enumerate(rows.frame[path].tolist()):
            if found[place][0] is not None or _is_absent(cell, bool(rows.delimiter)):
                continue
            # A multiple-choice item has choices too.
            if path != "choices" or any(isinstance(each, dict) for each in entries(unpacked(cell))):
                found[place] = in_plain_python(cell) if is_parquet else cell, path
    return found


def says_nothing(cell: Any) -> bool:
    """Of a field that holds no free text."""
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in ABSENT) or cell in ([], "[]")
