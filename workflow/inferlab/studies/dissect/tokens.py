"""The prompt's tokens, and the part of the case that each comes from."""

import re
from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

from inferlab.engine.tokenizer import Tokenizer
from inferlab.records.tables import Row
from inferlab.studies.dissect.settings import Prompt

TEMPLATE = "template"
MARKER = "\ue000{}\ue001"


class Turn(NamedTuple):
    role: str
    parts: list[tuple[str, str]]
    """Names and texts."""


def turns_of(prompt: Prompt) -> list[Turn]:
    if prompt.messages:
        return [
            Turn(each.role, [(f"{each.role} {n}", each.content)]) for n, each in enumerate(prompt.messages, 1)
        ]
    parts = [
        (
            f"document {n}" + (f": {each.name}" if each.name else ""),
            f"[{each.name or f'Document {n}'}]\n{each.text}",
        )
        for n, each in enumerate(prompt.documents, 1)
    ]
    parts.append(("user", prompt.user or ""))
    if prompt.contract and prompt.contract.required_fields:
        fields = ", ".join(f'"{field}"' for field in prompt.contract.required_fields)
        parts.append(("contract", f"Answer with one JSON object that has the fields {fields}."))
    if prompt.system:
        return [Turn("system", [("system", prompt.system)]), Turn("user", parts)]
    return [Turn("user", parts)]


def messages_of(prompt: Prompt) -> list[dict[str, str]]:
    return [
        {"role": turn.role, "content": "\n\n".join(text for _, text in turn.parts)}
        for turn in turns_of(prompt)
    ]


def _spans(text: str, turns: list[Turn], tokenizer: Tokenizer) -> list[tuple[int, int, str]]:
    """A second rendering with markers gives the template's own words, so a part is never found among them."""
    marked = tokenizer.render_chat(
        [{"role": turn.role, "content": MARKER.format(n)} for n, turn in enumerate(turns)]
    )
    pieces = re.split(MARKER.format(r"(\d+)"), marked)
    spans = []
    cursor = 0
    for before, number in zip(pieces[::2], pieces[1::2], strict=False):
        if (found := text.find(before, cursor)) >= 0:
            cursor = found + len(before)
        for name, part in turns[int(number)].parts:
            if part.strip() and (start := text.find(part.strip(), cursor)) >= 0:
                cursor = start + len(part.strip())
                spans.append((start, cursor, name))
    return spans


def split_tokens(prompt: Prompt, tokenizer: Tokenizer) -> tuple[list[Row], list[Row]]:
    """A row for each token and for each part. A token belongs to the part that holds its last character."""
    text = tokenizer.render_chat(messages_of(prompt))
    spans = _spans(text, turns_of(prompt), tokenizer)
    encoded = tokenizer.backend(
        text,
        add_special_tokens=not tokenizer.backend.chat_template,
        return_offsets_mapping=True,
        verbose=False,
    )
    starts = [start for start, _, _ in spans]
    tokens: list[Row] = []
    firsts: dict[str, int] = {}
    for position, (token, (_, end)) in enumerate(
        zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
    ):
        index = bisect_right(starts, end - 1) - 1
        part = spans[index][2] if index >= 0 and end <= spans[index][1] else TEMPLATE
        firsts.setdefault(part, position)
        tokens.append(
            {"position": position, "token_id": token, "text": tokenizer.backend.decode([token]), "part": part}
        )

    counts = Counter(row["part"] for row in tokens)
    parts: list[Row] = [
        {"part": name, "tokens": counts[name], "characters": end - start, "first_token": firsts[name]}
        | {"depth_pct": 100 * (firsts[name] + counts[name] / 2) / len(tokens)}
        for start, end, name in spans
        if counts[name]
    ]
    own_characters = len(text) - sum(part["characters"] for part in parts)
    parts.append({"part": TEMPLATE, "tokens": counts[TEMPLATE], "characters": own_characters})
    for position, row in enumerate(parts):
        row |= {
            "position": position,
            "characters_per_token": (row["tokens"] and row["characters"] / row["tokens"]) or None,
        }
    return tokens, parts
