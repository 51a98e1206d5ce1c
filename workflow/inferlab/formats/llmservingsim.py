"""LLMServingSim's profiles: a folder `tpN` for each degree, in microseconds."""

from pathlib import Path

import numpy as np
import pandas as pd

from inferlab.architecture.operators import Role
from inferlab.architecture.routing import experts_touched
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.expert_times import at_expected_experts
from inferlab.formats.timing_tables import step_columns

ATTENTION_LAYOUT = ("prefill_chunk", "kv_prefill", "n_decode", "kv_decode")
SKEW_LAYOUT = ("n", "nb", "pc", "kp", "kvs", "kv_big", "t_mean_us", "t_skew_us")
EXPERTS_LAYOUT = ("tokens", "activated_experts", "time_us")
NEARLY = 1.05
PER_STEP = ("embedding", "final_layernorm")
ROLES: dict[str, tuple[Role, ...]] = {
    "embedding": (Role.EMBEDDING,),
    "layernorm": (Role.ATTENTION_NORM,),
    "qkv_proj": (Role.QKV,),
    "qk_norm": (Role.QK_NORM,),
    "rotary_emb": (Role.ROPE,),
    "o_proj": (Role.ATTENTION_OUTPUT,),
    "post_attention_layernorm": (Role.MLP_NORM,),
    "gate_up_proj": (Role.MLP_UP,),
    "act_fn": (Role.MLP_ACTIVATION,),
    "down_proj": (Role.MLP_DOWN,),
    "moe": (Role.EXPERTS,),
    "final_layernorm": (Role.FINAL_NORM,),
    "lm_head": (Role.HEAD,),
    "sampler": (Role.SAMPLER,),
}


def _steps(tp: int, chunk: pd.Series, context: pd.Series, **decodes: pd.Series) -> pd.DataFrame:
    prefills = (chunk > 0).astype(int)
    return step_columns(
        pd.DataFrame({"tp": tp, "chunk": chunk, "context": context, "prefills": prefills} | decodes)
    )


def read_attention(rows: Rows, tp: int) -> pd.DataFrame:
    chunk, context, count, length = (rows.counts(name) for name in ATTENTION_LAYOUT)
    rows.refuse(chunk + count == 0, "n_decode", "leaves the step with no tokens")
    length = length.where(count > 0, 0)
    steps = _steps(tp, chunk, context, n_decodes=count, decode_kv_mean=length, decode_kv_max=length)
    return steps.assign(median_ms=rows.durations("time_us") / 1e3)


def read_skew(rows: Rows, attention: pd.DataFrame, tp: int) -> pd.DataFrame:
    """Steps with unequal decodes, brought to the scale of the attention table.

    The two files need not share a scale: published skew files read three times their attention files.
    Each skew row also times its step with equal lengths, which gives the factor.
    """
    count, long_count, chunk, context, short, long = (rows.counts(name) for name in SKEW_LAYOUT[:6])
    rows.refuse((long_count > count) | (long_count == 0), "nb", "is not between 1 and n")
    mean = (long_count * long + (count - long_count) * short) / count
    steps = _steps(tp, chunk, context, n_decodes=count, decode_kv_mean=mean, decode_kv_max=long)

    def curves(table: pd.DataFrame) -> dict[object, pd.DataFrame]:
        keys = [table["prefill_chunk_size"], table["kv_cache_size"] * table["is_prefill"], table["n_decodes"]]
        return dict(iter(table.sort_values("decode_kv_mean").groupby(keys)))

    equal, ratios = curves(attention), list[float]()
    for key, group in curves(steps.assign(equal_ms=rows.durations("t_mean_us") / 1e3)).items():
        if key in equal:
            curve = equal[key]["decode_kv_mean"], equal[key]["median_ms"]
            ratios += list(group["equal_ms"] / np.interp(group["decode_kv_mean"], *curve, np.nan, np.nan))
    if np.isnan(ratios).all():
        raise InputError(f"{rows.path} shares no step with the attention table, so its scale is unknown.")
    scale = np.nanmedian(ratios)
    return steps.assign(
        median_ms=rows.durations("t_skew_us") / 1e3 / scale,
        reason=f"{Path(rows.path).name} reads {scale:.2f} times the attention table, and was divided by that",
    )


def read_dense(rows: Rows, tp: int, sized_by: str) -> pd.DataFrame:
    names = rows.text("layer", required=True).str.lower()
    table = pd.DataFrame({"tp": tp, "operator": names, "sized_by": sized_by}).assign(
        per=np.where(names.isin(PER_STEP) | (sized_by == "sequences"), "step", "layer"),
        size=rows.counts(sized_by, 1),
        median_ms=rows.durations("time_us") / 1e3,
    )
    # The file times one norm, and a layer runs two.
    return pd.concat([table, table[names == "layernorm"].assign(operator="post_attention_layernorm")])


def read_experts(rows: Rows, tp: int, shape: ModelShape) -> pd.DataFrame:
    """The file goes by tokens and experts touched. Each number of tokens gets the experts that it would touch."""
    table = pd.DataFrame(
        {"size": rows.counts("tokens", 1), "experts_touched": rows.counts("activated_experts", 1)}
    )
    rows.refuse(
        table["experts_touched"] > shape.experts,
        "activated_experts",
        f"is more than the model's {shape.experts}",
    )
    for size, most in table.groupby("size")["experts_touched"].max().items():
        touched = experts_touched(shape.experts, shape.experts_per_token or 1, size)
        if touched > NEARLY * most:
            raise InputError(
                f"{rows.path} times {size} tokens on at most {most} experts, and this model's would touch "
                f"about {touched:.0f}. Time more experts, or check `model`."
            )
    times = at_expected_experts(table.assign(median_ms=rows.durations("time_us") / 1e3), shape)
    labels = {"tp": tp, "operator": "moe", "per": "layer", "sized_by": "tokens"}
    return pd.DataFrame(labels | {"size": times.index, "median_ms": times.to_numpy()})
