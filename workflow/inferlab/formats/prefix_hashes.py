"""A trace's hashes of shared prefixes, and how many tokens each stands for."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from inferlab.formats.layouts import Table, to_state
from inferlab.records.schema import INT, INTS
from inferlab.serving.prefixes import USUAL_SPAN

SEQUENCES = {list, tuple, np.ndarray}


def _whole_numbers(ids: list[object]) -> list[int] | None:
    texts = [str(each).removesuffix(".0") for each in ids if type(each) is not int]
    if not all(re.fullmatch(r"-?\d{1,19}", text) for text in texts):
        return None
    numbers = [each if type(each) is int else int(str(each).removesuffix(".0")) for each in ids]
    return numbers if max(map(abs, numbers), default=0) < 2**63 else None


def _column(hashes: pa.Array, index: pd.Index) -> pd.Series:
    return pd.Series(pd.arrays.ArrowExtensionArray(hashes), index, copy=False)


def no_hashes(index: pd.Index) -> pd.Series:
    """`pa.nulls` would write its zeros, and these take no memory until someone does."""
    zeros = pa.py_buffer(np.zeros(len(index) + 1, np.int32))  # as the offsets, and as the bits that say null
    nulls = pa.Array.from_buffers(INTS, len(index), [zeros, zeros], len(index), children=[pa.array([], INT)])
    return _column(nulls, index)


def _integer_lists(cells: pd.Series) -> pa.Array | None:
    """None unless the cells are such lists already, or null."""
    with suppress(pa.ArrowException, OverflowError):
        if isinstance(cells.dtype, pd.ArrowDtype):
            lists = pa.chunked_array(pa.array(cells)).combine_chunks()
        elif set(map(type, (objects := cells.to_numpy(object))[~(absent := pd.isna(objects))])) <= SEQUENCES:
            lists = pa.array(objects, mask=absent)  # given the type, Arrow would cut 1.5 to 1
        else:
            return None
        items = pc.list_flatten(lists)
        if not len(items) or (pa.types.is_integer(items.type) and not items.null_count):
            return lists.cast(INTS)
    return None


def prefix_hashes(table: Table) -> pd.Series:
    """As Arrow's lists, and null where a row has none."""
    rows, name = table.rows, table.column("hash_ids")
    if not rows.has(name) or rows.frame[name].isna().all():
        return no_hashes(rows.frame.index)
    if (hashes := _integer_lists(rows.frame[name])) is None:
        lists = rows.lists(name, absent_is_empty=False)
        if (hashes := _integer_lists(lists)) is None:
            whole = lists.map(_whole_numbers, na_action="ignore")
            rows.refuse(whole.isna() & lists.notna(), name, "is not a list of whole numbers")
            hashes = pa.array(whole, INTS, from_pandas=True)
    return _column(hashes, rows.frame.index)


def span_tokens(table: Table, trace: Mapping[str, pd.Series]) -> int:
    """As stated, or as the file says, or the usual one unless there are too many hashes for it."""
    rows, hashes, prompts = table.rows, trace["prefix_hashes"], trace["prompt_tokens"]
    if table.stated.hash_block_tokens:
        return table.stated.hash_block_tokens
    counts = pd.Series(pc.list_value_length(pa.array(hashes)).fill_null(0).to_numpy(), hashes.index)
    if rows.has(column := table.column("hash_block_tokens")) and (is_filled := rows.filled(column)).any():
        sizes = rows.where(is_filled | (counts > 0)).counts(column, least=1)
        rows.refuse(sizes != sizes.iloc[0], column, f"is not the first row's {sizes.iloc[0]}")
        return int(sizes.iloc[0])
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
        f"To say how many it does, {to_state(rows.path, hash_block_tokens='TOKENS')}",
    )
