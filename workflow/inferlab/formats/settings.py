from typing import Annotated, Literal

from pydantic import Field

from inferlab.settings import ONLY_IF_STATED, AnyCase, Count, Integer, Settings, Text

TimeUnit = AnyCase[Literal["s", "ms", "us", "ns"]]


class FileLayout(Settings):
    """What the file does not say of itself. A known layout needs none of it."""

    columns: dict[Text, Text | Annotated[list[Text], Field(min_length=1, max_length=64)] | None] = {}
    """For each of inferlab's fields, the file's column, or null for none. `a.b` reaches into an object, and
    `options` also takes a list of columns, as do `prompt_tokens` and `output_tokens`, which are then added up."""
    time_unit: AnyCase[Literal["s", "ms", "us", "ns", "d"]] | None = None
    """Of arrival times that are numbers. `d` is days, as spreadsheets count dates."""
    latency_unit: TimeUnit | None = None
    """Of `ttft`, `e2e` and `think`, where their columns' names do not end in one."""
    date_order: AnyCase[Literal["ymd", "dmy", "mdy"]] | None = None
    """Of dates such as 24/03/05."""
    hash_block_tokens: Count | None = None
    """How many tokens each prefix hash stands for."""
    turn_tokens: Annotated[AnyCase[Literal["new", "whole"]] | None, ONLY_IF_STATED] = None
    """What the prompt's length is in a later turn of a session: only its `new` tokens, or the `whole` prompt with the
    history."""
    model: Annotated[Text | None, ONLY_IF_STATED] = None
    """Of a trace or a log that holds requests to several models, the one whose rows are read."""
    label_base: Annotated[Integer, Field(ge=0, le=1)] | None = None
    """The label of an item's first option."""
    skip_bad_chats: bool = False
    """Leave out, and count, the chats that cannot be sent, such as those with an image or with no user turn. Their
    logged answers are still judged."""
