"""A profile as the folder of CSVs that Vidur reads."""

import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from inferlab.architecture.operators import UNGATED_FAMILIES
from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_tables import HOST
from inferlab.formats.vidur import (
    LAYER_RATIO,
    OWN_PROFILER,
    PRECISIONS,
    PROFILER,
    TP,
    export_attention,
    is_vidur_step,
)
from inferlab.records.files import replacing

# Vidur trains on each of these. One that a model lacks is a column of zeros.
MLP_OPERATORS = (
    "emb input_layernorm attn_pre_proj attn_rope attn_post_proj post_attention_layernorm "
    "mlp_up_proj mlp_act mlp_down_proj add"
).split()
GROUPED_PRODUCT = "moe_grouped_gemm"


class Exported(NamedTuple):
    attention: pd.DataFrame
    windowed: pd.DataFrame
    dense: pd.DataFrame
    operators: pd.DataFrame
    """`tp`, `size`, milliseconds under Vidur's names, and `LAYER_RATIO`."""


def _timed(operators: pd.DataFrame, names: list[str], conditions: pd.Series) -> pd.DataFrame:
    times = operators.reindex(columns=names, fill_value=0.0)
    short_names = {long: short.upper() for short, long in PRECISIONS.items()}
    return times.rename(columns=lambda name: f"time_stats.{name}.median").assign(
        **{"num_tokens": operators["size"], TP: operators["tp"]},
        profiling_precision=short_names[conditions["precision"]],
        measurement_type=conditions["method"].upper(),
    )


def _mlp(exported: Exported, shape: ModelShape) -> pd.DataFrame:
    return _timed(exported.operators, MLP_OPERATORS, exported.attention.iloc[0]).assign(
        n_head=shape.q_heads,
        n_kv_head=shape.kv_heads,
        n_embd=shape.hidden_size,
        n_expanded_embd=shape.mlp_width // (shape.experts_per_token or 1) or 4 * shape.hidden_size,
        vocab_size=shape.vocab_size,
        use_gated_mlp=shape.family not in UNGATED_FAMILIES,
        **{LAYER_RATIO: exported.operators[LAYER_RATIO]},
    )


def _moe(exported: Exported, shape: ModelShape) -> pd.DataFrame:
    """In Frontier's layout, since Vidur has no experts."""
    if GROUPED_PRODUCT not in exported.operators:
        return pd.DataFrame()
    timed = exported.operators.dropna(subset=GROUPED_PRODUCT)
    return _timed(timed, [GROUPED_PRODUCT], exported.attention.iloc[0]).assign(
        num_experts=shape.experts,
        router_topk=shape.experts_per_token or 1,
        hidden_dim=shape.hidden_size,
        expert_hidden_dim=shape.mlp_width // (shape.experts_per_token or 1),
        expert_parallel_size=1,
        **{PROFILER: OWN_PROFILER},
    )


def export_profile(exported: Exported, shape: ModelShape, model: str, device: str, folder: Path) -> None:
    """What the format cannot hold lies beside it in inferlab's own layout, which Vidur never opens."""
    with replacing(folder / "attention.csv") as scratch:
        export_attention(exported.attention, pd.Series(shape._asdict()), scratch)
    with replacing(folder / "meta.json") as scratch:
        scratch.write_text(json.dumps({"model": model, "gpu": device}), encoding="utf-8")
    attention, dense = (
        exported.attention.dropna(subset="median_ms"),
        exported.dense.dropna(subset="median_ms"),
    )
    tables = {
        "moe": _moe(exported, shape),
        "attention_other": attention[~is_vidur_step(attention)],
        "dense_other": dense[dense["operator"].isin(["lm_head", HOST])],
        "windowed": exported.windowed,
        "mlp": _mlp(exported, shape),
    }
    for name, table in tables.items():
        if table.empty:
            (folder / f"{name}.csv").unlink(missing_ok=True)  # an earlier model's
        else:
            with replacing(folder / f"{name}.csv") as scratch:
                table.to_csv(scratch, index=False)
