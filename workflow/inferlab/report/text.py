"""Putting text and numbers into Markdown. Whatever a user or a model wrote stays text."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TextIO

from inferlab.workflow_root import WORKFLOW_ROOT

if TYPE_CHECKING:
    from markdown_it.token import Token

# Control characters, line separators, and the marks that reverse the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

LATENCY_NAMES = {"ttft_s": "TTFT", "tpot_s": "TPOT", "e2e_s": "end-to-end latency"}
UNITS = {
    "_gb_per_s": "GB/s",
    "_gflop_per_s": "GFLOP/s",
    "_tflop_per_s": "TFLOP/s",
    "_tokens_per_s": "tokens/s",
    "_per_s": "/s",
    "_pct": "%",
    "_times": "×",
    "_ms": "ms",
    "_us": "µs",
    "_s": "s",
    "_gib": "GiB",
    "_bytes": "bytes",
    "_bits": "bits",
    "_nats": "nats",
    "_j": "J",
    "_w": "W",
}


def one_line(text: object) -> str:
    return _UNSAFE.sub(" ", str(text).replace("\n", "⏎"))


def print_lines(lines: Iterable[str], file: TextIO | None = None) -> None:
    for line in lines:
        print(one_line(line), file=file)  # a terminal would obey the control characters in an id or a path


def escaped(text: object) -> str:
    # An underscore within a word and a colon before a space are no markup, and the source stays searchable.
    return re.sub(r"([\\`*\[\]<>|&!~$#@]|:(?! )|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", one_line(text))


def code(text: object) -> str:
    """A code span, which no renderer turns into a link or markup."""
    line = one_line(text).strip() or "(empty)"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"


def short_path(path: str) -> str:
    return path.removeprefix("results/").removeprefix(f"{WORKFLOW_ROOT}/")


def model_name(model: str) -> str:
    """Without its owner on the hub, or its folder."""
    return PurePath(model).name or model


def listed(items: Iterable[str]) -> str:
    """Each once."""
    *others, last = dict.fromkeys(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def limits_by_statistic(limit: Mapping[str, float]) -> list[tuple[str, float]]:
    """The mean first, and then the percentiles from the lowest."""
    return sorted(limit.items(), key=lambda each: 0 if each[0] == "mean" else float(each[0][1:]))


def objectives_in_words(objectives: Mapping[str, Any]) -> str:
    """Of dumped `Objectives`, or of their limits alone, as plain text."""
    plain, by_statistic = [], []
    for metric, name in LATENCY_NAMES.items():
        if isinstance(limit := objectives.get(metric), Mapping):
            by_statistic += [f"{each} {name} ≤ {value:g} s" for each, value in limits_by_statistic(limit)]
        elif limit:
            plain.append(f"{name} ≤ {limit:g} s")
    if plain and "attainment_pct" in objectives:
        plain = [f"{listed(plain)} for {objectives['attainment_pct']:g}% of requests"]
    return ", ".join(by_statistic + plain) or "no limits"


def stated_objectives(objectives: Mapping[str, Any]) -> str:
    """They are the user's, and no result."""
    return code(objectives_in_words(objectives))


def table_cell(markdown: str) -> str:
    # A bar ends a cell even inside a code span, and some renderers go by the backslashes before it.
    return re.sub(r"\\*\|", r"\\|", markdown)


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A row may hold more than the headers name."""
    lines = [f"| {' | '.join(map(table_cell, row[: len(headers)]))} |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headers), *lines[1:]])


def unit_of(column: str) -> str:
    if "speedup" in column:
        return "×"
    return next((unit for suffix, unit in UNITS.items() if column.endswith(suffix)), "")


def format_number(value: float, unit: str) -> str:
    if unit == "bytes":
        power = min(4, int(math.log(max(abs(value), 1), 1024)))
        return f"{format_number(value / 1024**power, '')} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
    if unit == "×":
        return f"{value:.2f}×"
    if unit == "%":
        return f"{value:,.0f}%" if value % 1 == 0 else f"{value:,.1f}%"
    digits = f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:#.3g}".rstrip(".")
    return digits + (unit if unit in ("", "/s") else f" {unit}")


def shown_unit(column: str) -> str:
    """A rate says what it counts."""
    if (unit := unit_of(column)) != "/s":
        return unit
    return "items/s" if column.startswith("decisions") else "requests/s"


def format_within(value: float, unit: str, width: float, rounding: Callable[[float], int] = round) -> str:
    """With no digit far below the width of its interval."""
    usual = format_number(value, unit)
    if unit == "bytes" or not 0 < width < math.inf or not math.isfinite(value):
        return usual
    digits = re.match(r"-?[\d,]+(?:\.(\d+))?(e)?", usual)
    decimals = max(0, -math.floor(math.log10(width / 3)))
    rounded = rounding(round(value * 10**decimals, 6)) / 10**decimals
    # Neither none nor all may come of rounding.
    if (
        unit == "×" and rounding is not round and rounded == 1 != value
    ):  # on which side of 1 it ends is the finding
        return f"{rounding(value * 1000) / 1000:.3f}×"
    is_misleading = (
        rounding is round and rounded != value and (rounded == 0 or (unit == "%" and rounded == 100))
    )
    if not digits or digits[2] or decimals >= len(digits[1] or "") or is_misleading:
        return usual
    return f"{rounded:,.{decimals}f}{usual[digits.end() :]}"


def unit_suffix(column: str) -> str:
    return next((suffix for suffix in UNITS if column.endswith(suffix)), "")


def format_column(row: Mapping[str, Any], column: str, unrounded: Sequence[str] = ()) -> str:
    """Rounded to its interval, if the row has one. An interval's ends are rounded outwards."""
    value, unit, suffix = float(row[column]), shown_unit(column), unit_suffix(column)
    stem, end = re.findall("(.*?)(_low|_high|)$", column.removesuffix(suffix))[0]
    low, high = (row.get(f"{stem}{each}{suffix}") for each in ("_low", "_high"))
    if low is None or high is None or column in unrounded:
        return format_number(value, unit)
    if not end:
        return format_within(value, unit, high - low)
    # The value before the brackets has the unit, unless that is only a sign.
    unit = unit if unit in ("%", "×", "bytes") else ""
    return format_within(value, unit, high - low, math.floor if end == "_low" else math.ceil)


def parsed(markdown: str) -> list["Token"]:
    """Citations become links, so that the parser tells them from the brackets in a name or a command."""
    from markdown_it import MarkdownIt  # every command imports this module

    citations = "".join(f"\n[{label}]: #" for label in re.findall(r"\]\[(\d+)\]", markdown))
    return MarkdownIt("commonmark", {"html": False}).enable("table").parse(f"{markdown}\n{citations}")


def plain_text(markdown: str) -> str:
    """As a reader sees it, one line for each paragraph, item or cell."""
    lines, prefix = [], ""
    for token in parsed(markdown):
        if token.type == "list_item_open":
            prefix = "- "
        elif token.type == "inline":
            words = {"text": "{}", "code_inline": "{}", "softbreak": " "}
            line = "".join(words.get(each.type, "").format(each.content) for each in token.children or [])
            lines.append(prefix + line)
            prefix = ""
    return "\n".join(filter(None, lines))
