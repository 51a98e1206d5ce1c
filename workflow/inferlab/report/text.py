"""Putting text and numbers into Markdown. Whatever a user or a model wrote stays text."""

import math
import re
from collections.abc import Mapping

from inferlab.workflow_root import WORKFLOW_ROOT

# Control characters, line separators, and the marks that reverse the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

UNITS = {
    "_gb_per_s": "GB/s",
    "_gflop_per_s": "GFLOP/s",
    "_tflop_per_s": "TFLOP/s",
    "_tokens_per_s": "tokens/s",
    "_per_s": "/s",
    "_pct": "%",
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


def stated_objectives(objectives: Mapping[str, float | None]) -> str:
    """The limits as the config spells them. They are the user's, and no result."""
    limits = [f"{name}: {limit:g}" for name in ("ttft_s", "tpot_s", "e2e_s") if (limit := objectives[name])]
    return code(", ".join(limits) or "no limits")


def table_cell(markdown: str) -> str:
    # A bar ends a cell even inside a code span, and some renderers go by the backslashes before it.
    return re.sub(r"\\*\|", r"\\|", markdown)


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
        return f"{value:,.1f}%"
    digits = f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:#.3g}".rstrip(".")
    return digits + (unit if unit in ("", "/s") else f" {unit}")
