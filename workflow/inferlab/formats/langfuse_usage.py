"""Langfuse counts each kind of token apart, so its `input` leaves out those that were cached."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import pandas as pd

from inferlab.formats.cells import Rows
from inferlab.formats.gateways import USAGE_OBJECTS
from inferlab.formats.nested import unpacked

TOTALS = {
    "input": ("input", "input_tokens", "prompt_tokens", "promptTokens"),
    "output": ("output", "output_tokens", "completion_tokens", "completionTokens"),
    "total": ("total", "total_tokens", "totalTokens"),
}


@lru_cache(maxsize=256)
def _role(key: str) -> str | None:
    name = key.lower()
    if role := next((role for role, keys in TOTALS.items() if key in keys), None):
        return role
    if "cost" in name or "priority" in name:  # a price tier counts the same tokens again
        return None
    if "output" in name or "reasoning" in name:
        return "other output"
    if "cache" in name and "creation" not in name and "write" not in name:
        return "cached"
    return "other input" if "input" in name or "cache" in name else None


def _counts(usage: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The whole prompt, the whole answer, and the cached part of the prompt."""
    if usage.get("unit") not in (None, "TOKENS"):  # older versions could count characters
        return None, None, None
    sums: dict[str, float] = {}
    for key, value in usage.items():
        if isinstance(value, str) and key in TOTALS and not value.isdecimal():
            return usage.get("input"), usage.get("output"), None  # to be refused by their names
        count = int(value) if isinstance(value, str) and value.isdecimal() else value
        if (role := _role(key)) and isinstance(count, int | float):
            sums[role] = count if role in TOTALS else count + sums.get(role, 0)
    prompt, output, cached = sums.get("input"), sums.get("output"), sums.get("cached")
    if isinstance(details := usage.get("prompt_tokens_details"), dict):  # as OpenAI nests it
        return prompt, output, details.get("cached_tokens")
    if prompt is None or output is None:
        return prompt, output, cached
    whole_prompt = prompt + (cached or 0) + sums.get("other input", 0)
    whole_output = output + sums.get("other output", 0)
    # Some integrations count the kinds within `input` and `output`, which their total shows.
    for lengths in ((prompt, output), (prompt, whole_output), (whole_prompt, output)):
        if sum(lengths) == sums.get("total"):
            return *lengths, cached
    return whole_prompt, whole_output, cached


def with_whole_counts(rows: Rows) -> Rows:
    """As the members `input`, `output` and `cached` of the newest usage object. Other files stay as they are."""
    names = [name for name in USAGE_OBJECTS if rows.has(name)]
    if not names or not (rows.has("start_time") or rows.has("starttime")):
        return rows
    counts = []
    for cells in zip(*(rows.frame[name].tolist() for name in names), strict=True):
        usages = (usage for usage in map(unpacked, cells) if usage and isinstance(usage, dict))
        counts.append(_counts(next(usages, {})))
    paths = [f"{names[0]}.{member}" for member in ("input", "output", "cached")]
    found = pd.DataFrame(counts, rows.frame.index, paths, object).dropna(axis=1, how="all")
    return replace(rows, frame=rows.frame.assign(**{path: found[path] for path in found.columns}))
