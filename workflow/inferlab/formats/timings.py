"""Importing other people's timings into inferlab's schema, one set of conditions at a time."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.formats import llmservingsim, vidur
from inferlab.formats.cells import Rows
from inferlab.formats.rows import read_rows
from inferlab.formats.stray_copies import is_named_as_copy, refuse_stray_copies
from inferlab.formats.timing_files import degree_of_folder, role_of
from inferlab.formats.timing_tables import (
    ATTENTION,
    CONDITIONS,
    DENSE,
    HOST,
    OPERATOR_SHAPE,
    RANK_HEADS,
    STEP_SHAPE,
    STEPS,
    WINDOWED,
)
from inferlab.records.tables import as_frame

LAYOUTS: dict[str, Sequence[Collection[str]]] = {
    "attention": [vidur.ATTENTION_LAYOUT, llmservingsim.ATTENTION_LAYOUT],
    "skew": [llmservingsim.SKEW_LAYOUT],
    "dense": [("layer", "tokens", "time_us"), OPERATOR_SHAPE.names],
    "per_sequence": [("layer", "sequences", "time_us")],
    "mlp": [("num_tokens",)],
    "moe": [llmservingsim.EXPERTS_LAYOUT, vidur.EXPERTS_LAYOUT],
}
MODEL_LABELS = ["hidden_size", "q_heads", "kv_heads"]
NEVER_POOLED = [*CONDITIONS.names, "quantisation", "block_size"]


class Timings(NamedTuple):
    attention: pd.DataFrame
    dense: pd.DataFrame


def read_timings(
    files: Sequence[str], shape: ModelShape | None = None, select: Mapping[str, Any] | None = None
) -> Timings:
    """`select` has the wanted value of anything in NEVER_POOLED, and a list of degrees as `tp`."""
    select = {name: value for name, value in (select or {}).items() if value is not None}
    tables = [Path(file) for file in files if len(files) == 1 or role_of(Path(file)) in LAYOUTS]
    where = str(tables[0] if len(tables) == 1 else tables[0].parent)
    attention, dense = _read_files(tables, select.get("tp"), shape)
    wanted = select | ({name: getattr(shape, name) for name in MODEL_LABELS} if shape else {})
    chosen = _select(attention, wanted)
    if chosen.empty:
        asked = ", ".join(f"{name} {value}" for name, value in wanted.items())
        raise InputError(f"{where}: no kernel timings match {asked}. It holds:\n{_inventory(attention)}")
    if (chosen[MODEL_LABELS].nunique() > 1).any():
        raise InputError(f"{where} holds several models. Name one with `model`:\n{_inventory(chosen)}")
    for name in NEVER_POOLED:
        if chosen[name].nunique() > 1:
            raise InputError(
                f"{where} mixes kernel timings that differ in {name}, which must not be fitted together. "
                f"Choose one with `{name}`:\n{_inventory(chosen)}"
            )
    # The other operators must come from the same model, timed in the same way, wherever they say.
    same = chosen.iloc[0][["method", "precision", "quantisation", *MODEL_LABELS]].dropna().to_dict()
    # The host's share is on the wall clock, however the kernels were timed.
    dense = dense.assign(method=dense["method"].where(dense["operator"] != HOST, same["method"]))
    dense = _select(dense, {name: value for name, value in same.items() if value != "unstated"}, lenient=True)
    dense = dense[(dense["operator"] != "attn_kv_cache_save") | dense["origin"].isin(chosen["origin"])]
    if shape and not shape.experts and shape.mlp_width and "mlp_width" in dense:
        dense = _of_width(dense, shape.mlp_width, where)
    for name in ("method", "precision"):
        if len(values := set(dense[name]) - {"unstated"}) > 1:
            raise InputError(f"{where}: the dense operators mix {name} {sorted(values)}. Keep one file.")
    refuse_stray_copies(chosen, STEP_SHAPE.names)
    # Cache writes come with the attention rows, and steps of different shapes write as many tokens.
    refuse_stray_copies(dense[dense["operator"] != "attn_kv_cache_save"], OPERATOR_SHAPE.names)
    return Timings(
        as_frame(_with_rank_heads(chosen, shape, where).reindex(columns=ATTENTION.names), ATTENTION),
        as_frame(dense.reindex(columns=DENSE.names), DENSE),
    )


def _of_width(dense: pd.DataFrame, width: int, where: str) -> pd.DataFrame:
    """Models can share their heads and differ in their MLP."""
    stated = set(dense["mlp_width"].dropna())
    if stated and width not in stated:
        raise InputError(
            f"{where} was timed on another model, whose MLP is {min(stated):.0f} wide where this one's is "
            f"{width}. Set `model` to the one that was timed."
        )
    return dense[dense["mlp_width"].fillna(width) == width]


def states_heads(files: Sequence[str]) -> bool:
    """LLMServingSim's tables do not, and so fit any model."""
    first = next(Path(file) for file in files if len(files) == 1 or role_of(Path(file)) == "attention")
    rows = read_rows(first, LAYOUTS["attention"])
    return rows.has("n_q_head") or rows.has("q_heads")


def _read_own_only(files: Sequence[str], role: str, schema: pa.Schema) -> pd.DataFrame:
    """A table that only inferlab's own profiles have."""
    found = [Path(file) for file in files if len(files) > 1 and role_of(Path(file)) == role]
    if len(found) > 1:
        raise InputError(
            f"{found[0]} and {found[1]} hold the same kernel timings. Move one out of the folder."
        )
    if not found:
        return as_frame([], schema)
    table = _read_own(read_rows(found[0], [STEP_SHAPE.names]), schema)
    heads = {name: table[f"rank_{name}"] for name in RANK_HEADS.names}
    return as_frame(table.assign(**heads)[schema.names], schema)


def read_whole_steps(files: Sequence[str]) -> pd.DataFrame:
    return _read_own_only(files, "steps", STEPS)


def read_windowed(files: Sequence[str]) -> pd.DataFrame:
    return _read_own_only(files, "windowed", WINDOWED)


def _read_files(
    files: list[Path], degrees: Sequence[int] | None, shape: ModelShape | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    attention: dict[Path, pd.DataFrame] = {}
    dense: dict[Path, pd.DataFrame] = {}
    roles = {file: "attention" if len(files) == 1 else role_of(file) or "" for file in files}
    # A repeated row counts for the first file that has it, which must be the original.
    for file in sorted(files, key=lambda file: (roles[file] != "attention", is_named_as_copy(file))):
        role = roles[file]
        if role == "moe":
            if shape and shape.experts:
                dense[file] = _read_experts(file, degrees, shape)
            continue
        rows = read_rows(file, LAYOUTS[role])
        if rows.has("median_ms") and role == "attention":
            attention[file] = _read_own(rows, ATTENTION)
        elif rows.has("median_ms"):
            dense[file] = _read_own(rows, DENSE)
        elif role == "mlp":
            dense[file] = vidur.read_dense(rows)
        elif rows.has(*vidur.ATTENTION_LAYOUT):
            attention[file], dense[file] = vidur.read_attention(rows)
        elif role == "attention":
            attention[file] = llmservingsim.read_attention(rows, _degree(file, degrees))
        elif role == "skew":
            beside = [table for other, table in attention.items() if other.parent == file.parent]
            if not beside:
                raise InputError(f"{file} needs the attention table beside it.")
            attention[file] = llmservingsim.read_skew(rows, beside[0], _degree(file, degrees))
        else:
            sized_by = "tokens" if role == "dense" else "sequences"
            dense[file] = llmservingsim.read_dense(rows, _degree(file, degrees), sized_by)
    return _join(attention, STEP_SHAPE.names), _join(dense, OPERATOR_SHAPE.names)


def _read_experts(file: Path, degrees: Sequence[int] | None, shape: ModelShape) -> pd.DataFrame:
    rows = read_rows(file, LAYOUTS["moe"])
    if rows.has(*llmservingsim.EXPERTS_LAYOUT):
        return llmservingsim.read_experts(rows, _degree(file, degrees), shape)
    return vidur.read_experts(rows, shape)


def _degree(file: Path, degrees: Sequence[int] | None) -> int:
    if degree := degree_of_folder(file.resolve().parent):
        return degree
    if degrees is None or len(degrees) != 1:
        raise InputError(
            f"{file} does not state its TP degree. Keep it in a folder such as tp1, or set `tp`. "
            "If its folder is a stray copy, move that away."
        )
    return degrees[0]


def _read_own(rows: Rows, schema: pa.Schema) -> pd.DataFrame:
    if missing := [field.name for field in schema if not field.nullable and not rows.has(field.name)]:
        raise InputError(f"{rows.path} lacks the column {', '.join(missing)}.")
    readers: dict[str, Any] = {
        "int64": rows.counts,
        "double": rows.numbers,
        "bool": rows.flags,
        "string": rows.text,
    }
    table = pd.DataFrame(
        {field.name: readers[str(field.type)](field.name) for field in schema if not field.nullable}
    )
    times = rows.numbers("median_ms", required=False)
    rows.refuse(times <= 0, "median_ms", "is not a positive time")
    heads = {
        f"rank_{name}": rows.numbers(name, required=False) for name in ("q_heads", "kv_heads", "head_dim")
    }
    reason = rows.text("reason").replace("", None)
    return table.assign(
        median_ms=times,
        reason=reason,
        disturbed=rows.flags("disturbed").astype(object).where(rows.text("disturbed") != ""),
        experts_touched=rows.numbers("experts_touched", required=False),
        **heads,
    )


def _join(tables: dict[Path, pd.DataFrame], shape_columns: list[str]) -> pd.DataFrame:
    names = [*shape_columns, "median_ms", *NEVER_POOLED, *MODEL_LABELS, "file", "path", "origin"]
    labelled = [
        table.assign(file=number, path=str(file), origin=[f"{file}:{line}" for line in table.index])
        for number, (file, table) in enumerate(tables.items())
    ]
    joined = pd.concat(labelled or [pd.DataFrame()], ignore_index=True)
    joined = joined.reindex(columns=list(dict.fromkeys([*names, *joined.columns])))
    joined[CONDITIONS.names] = joined[CONDITIONS.names].astype(object).fillna("unstated")
    # Frontier's combined files repeat the rows of the others. Those are not second measurements.
    first_file = joined.groupby(names[:-3], dropna=False)["file"].transform("min")
    return joined[joined["file"] == first_file]


def _select(table: pd.DataFrame, wanted: Mapping[str, Any], lenient: bool = False) -> pd.DataFrame:
    for name, value in wanted.items():
        values = [
            each.lower() if isinstance(each, str) else each for each in (value if name == "tp" else [value])
        ]
        values = [vidur.PRECISIONS.get(each, each) for each in values]
        unknown = table[name].isna() | (table[name] == "unstated")
        table = table[table[name].isin(values) | (unknown & (lenient or name in MODEL_LABELS))]
    return table


def _inventory(table: pd.DataFrame) -> str:
    names = [name for name in (*MODEL_LABELS, *NEVER_POOLED) if table[name].notna().any()]
    return "\n".join(
        f"  {len(group)} rows: "
        + ", ".join(f"{name} {value}" for name, value in zip(names, values, strict=True))
        + f", tp {sorted(set(group['tp'].tolist()))}"
        for values, group in list(table.groupby(names, dropna=False))[:20]
    )


def _with_rank_heads(table: pd.DataFrame, shape: ModelShape | None, where: str) -> pd.DataFrame:
    """Files state the whole model's heads, and ours one rank's. A config knows the head size best."""
    if shape is not None:
        table = table.assign(q_heads=shape.q_heads, kv_heads=shape.kv_heads)
    q_heads, kv_heads = table["q_heads"].astype(float), table["kv_heads"].astype(float)
    heads = pd.DataFrame({"q_heads": q_heads // table["tp"], "kv_heads": (kv_heads // table["tp"]).clip(1)})
    heads["head_dim"] = shape.head_dim if shape else table["hidden_size"].astype(float) // q_heads
    if "rank_q_heads" in table:
        stated = table[[f"rank_{name}" for name in heads]].set_axis(heads.columns, axis=1)
        if shape and (stated.notna() & (stated != heads)).any(axis=None):
            raise InputError(f"{where} was profiled on another model: {stated.iloc[0].to_dict()} on a rank.")
        heads = stated.fillna(heads)
    return table.assign(**heads)
