"""What `check` prints: one table, and one closing line."""

import math
from collections.abc import Sequence

from inferlab.report.terminal import table
from inferlab.report.text import format_number
from inferlab.tasks.task import Checked


def _known(number: float | None) -> float | None:
    return None if number is None or math.isnan(number) else number


def _value_and_limit(result: Checked) -> tuple[str, str]:
    value, limit = _known(result.value), _known(result.limit)
    unit = result.unit if result.unit in ("", "%") else f" {result.unit}"
    shown_limit = "-" if limit is None else f"{'≥' if result.is_minimum else '≤'} {limit:,.12g}{unit}"
    if value is None:
        return "-" if limit is None else "n/a", shown_limit
    shown = format_number(value, result.unit)
    if limit is not None and value != limit:
        # Rounding must not put a value on its limit, or on the other side of it.
        digits = shown.removesuffix(unit).replace(",", "")
        rounded, decimals = float(digits), len(digits.partition(".")[2])
        while rounded == limit or (rounded < limit) != (value < limit):
            decimals += 1
            shown, rounded = f"{value:,.{decimals}f}{unit}", round(value, decimals)
    return shown, shown_limit


def check_table(results: Sequence[Checked]) -> list[str]:
    headers = ["Check", "Value", "Limit", "Result"]
    rows = [[each.name, *_value_and_limit(each), "pass" if each.passed else "FAIL"] for each in results]
    if any(whys := ["" if each.passed else each.why for each in results]):
        return table([*headers, "Why"], [[*row, why] for row, why in zip(rows, whys, strict=True)])
    return table(headers, rows)


def closing_line(results: Sequence[Checked]) -> str:
    if failed := sum(not each.passed for each in results):
        return f"Validation failed: {failed} of {len(results)} checks did not pass."
    return f"Validation passed: {len(results)} of {len(results)} checks."
