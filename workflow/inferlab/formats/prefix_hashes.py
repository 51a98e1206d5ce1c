"""A trace's hashes of shared prefixes, and how many tokens each stands for."""

import re

import numpy as np
import pandas as pd

from inferlab.formats.layouts import Table, to_state

USUAL_SPAN = 512  # Mooncake's


def _whole_numbers(ids: list[object]) -> list[int] | None:
    texts = [str(each).removesuffix(".0") for each in ids if type(each) is not int]
    if not all(re.fullmatch(r"-?\d{1,19}", text) for text in texts):
        return None
    numbers = [each if type(each) is int else int(str(each).removesuffix(".0")) for each in ids]
    return numbers if max(map(abs, numbers), default=0) < 2**63 else None


def prefix_hashes(table: Table) -> pd.Series:
    hashes = table.rows.lists(table.column("hash_ids")).map(_whole_numbers)
    table.rows.refuse(hashes.isna(), table.column("hash_ids"), "is not a list of whole numbers")
    return hashes


def span_tokens(table: Table, trace: pd.DataFrame) -> int:
    """As stated, or as the file says, or the usual one unless there are too many hashes for it."""
    rows = table.rows
    if table.stated.hash_block_tokens:
        return table.stated.hash_block_tokens
    if table.has("hash_block_tokens"):
        sizes = rows.counts(column := table.column("hash_block_tokens"), least=1)
        rows.refuse(sizes != sizes.iloc[0], column, f"is not the first row's {sizes.iloc[0]}")
        return int(sizes.iloc[0])
    counts, prompts = trace["prefix_hashes"].map(len), trace["prompt_tokens"]
    usual = table.layout.conventions.hash_block_tokens or USUAL_SPAN
    if not (too_many := counts > np.ceil(prompts / usual)).any():
        return usual
    fitting = [
        span
        for span in (2**power for power in range(USUAL_SPAN.bit_length()))
        if (counts.between(prompts // span, np.ceil(prompts / span)) | (counts == 0)).all()
    ]
    if (counts <= np.ceil((prompts + trace["output_tokens"]) / usual)).all():  # the answer may be hashed too
        fitting.append(usual)
    if len(fitting) == 1:
        return int(fitting[0])
    row = too_many.idxmax()
    raise rows.error(
        row,
        table.column("hash_ids"),
        f"{counts[row]} hashes are too many for a prompt of {prompts[row]} tokens if each stands for {usual}. "
        f"To say how many it does, {to_state(hash_block_tokens='TOKENS')}",
    )
