"""What the page and the schemas say of a setting."""

from collections.abc import Iterator
from datetime import datetime
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

WORDS = {int: "integer", float: "number", str: "text", bool: "boolean", datetime: "time"}


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def blocks_in(kind: Any) -> Iterator[type[BaseModel]]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        yield kind
    for part in get_args(kind):
        yield from blocks_in(part)


def description(field: FieldInfo) -> str:
    """A block that has none of its own gets the first sentence of its class's."""
    if field.description or not (block := next(blocks_in(field.annotation), None)):
        return one_line(field.description)
    return one_line(block.__doc__).partition(". ")[0].removesuffix(".") + "."


def default(field: FieldInfo) -> Any:
    """None unless stating it is the same as leaving the setting out."""
    extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    if field.is_required() or extra.get("default_depends") or any(blocks_in(field.annotation)):
        return None
    return extra.get("shipped") or field.get_default(call_default_factory=True)


def in_words(kind: Any, links: dict[type, str]) -> str:
    origin, parts = get_origin(kind), [part for part in get_args(kind) if part not in (type(None), ...)]
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(in_words(part, links) for part in parts))
    if origin is Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin is dict:
        return f"name: {in_words(parts[-1], links)}" if any(blocks_in(kind)) else "mapping"
    if origin in (list, tuple):
        return f"list of {in_words(parts[-1], links)}"
    return links.get(kind) or WORDS[kind]
