from typing import Annotated, Literal

from pydantic import Field

from inferlab.settings import ONLY_IF_STATED, AnyCase, Count, Integer, Settings, Text

TimeUnit = AnyCase[Literal["s", "ms", "us", "ns"]]


class FileLayout(Settings):
    """How to read a file whose columns or units are not recognised. A format that docs/files.md lists needs none of
    this."""

    columns: dict[Text, Text | Annotated[list[Text], Field(min_length=1, max_length=64)] | None] = {}
    """The file's column for each of inferlab's fields, or null for none. `a.b` reaches into an object. `options` also
    takes a list of columns, as do `prompt_tokens` and `output_tokens`, which are then added up."""
    time_unit: AnyCase[Literal["s", "ms", "us", "ns", "d"]] | None = None
    """The unit of arrival times that are numbers. `d` is days, as spreadsheets count dates. By default it is inferred
    from the column's name, the format or the values, and an ambiguous file is refused."""
    latency_unit: TimeUnit | None = None
    """The unit of `ttft`, `e2e` and `think`. It is needed where a column's name does not end in its unit."""
    date_order: AnyCase[Literal["ymd", "dmy", "mdy"]] | None = None
    """The order of year, month and day in dates such as 24/03/05. By default it is inferred, and an ambiguous file is
    refused."""
    hash_block_tokens: Count | None = None
    """The tokens that each prefix hash covers. By default as the file or its format states, or else 512, or the one
    power of two that fits if there are too many hashes for that."""
    turn_tokens: Annotated[AnyCase[Literal["new", "whole"]] | None, ONLY_IF_STATED] = None
    """What the prompt length counts in a later turn of a session: only the `new` tokens, or the `whole` prompt with
    its history. By default it is inferred, and an ambiguous file is refused."""
    model: Annotated[Text | None, ONLY_IF_STATED] = None
    """Read only the requests to this model. By default a trace replays all rows, and a log of several models needs
    this or its entry's `model`."""
    label_base: Annotated[Integer, Field(ge=0, le=1)] | None = None
    """The number of a multiple-choice item's first option, 0 or 1. By default it is inferred from the labels or the
    format, and an ambiguous file is refused."""
    skip_bad_chats: bool = False
    """Skip, and count, the chats that cannot be sent, such as those with an image or with no user turn. Their logged
    answers are still checked for loops."""
