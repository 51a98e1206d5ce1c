"""Vidur's and Frontier's profiling CSVs, in milliseconds."""

from pathlib import Path

import pandas as pd

from inferlab.architecture.operators import Role
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.timing_tables import EXPERTS, step_columns

ATTENTION_LAYOUT = ("prefill_chunk_size", "kv_cache_size", "batch_size", "is_prefill")
TP = "num_tensor_parallel_workers"
PREFILL_TIME, DECODE_TIME = "time_stats.attn_prefill.median", "time_stats.attn_decode.median"
CACHE_SAVE_TIME = "time_stats.attn_kv_cache_save.median"
PRECISIONS = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32", "fp8": "float8"}
HEAD = "lm_head_linear"
ROLES: dict[str, tuple[Role, ...]] = {
    "emb": (Role.EMBEDDING,),
    "input_layernorm": (Role.ATTENTION_NORM,),
    "attn_pre_proj": (Role.QKV, Role.QK_NORM),
    "attn_rope": (Role.ROPE,),
    "attn_post_proj": (Role.ATTENTION_OUTPUT,),
    "post_attention_layernorm": (Role.MLP_NORM,),
    "mlp_up_proj": (Role.MLP_UP,),
    "mlp_act": (Role.MLP_ACTIVATION,),
    "mlp_down_proj": (Role.MLP_DOWN,),
    "moe_grouped_gemm": (Role.EXPERTS,),
    EXPERTS: (Role.EXPERTS,),
    HEAD: (Role.HEAD,),
}
# Columns of inferlab's own export, which Vidur never reads. Its layer was timed whole, and took this many times
# the sum of the row's operators.
LAYER_RATIO, PROFILER, OWN_PROFILER = "measured_layer_ratio", "profiler", "inferlab"
EXPERTS_LAYOUT = ("num_tokens", "num_experts", "router_topk")
# Frontier also times variants for its own experiments. These are what a server runs.
USUAL_ROUTING = {"routing_runtime_path": "standard_fused_topk", "gating_runtime_context": "standalone_legacy"}


def _labels(rows: Rows, q_heads: str) -> pd.DataFrame:
    """What tells one run's rows from another's."""

    def stated(name: str) -> pd.Series:
        return rows.text(name).str.lower().str.removeprefix("attentionbackend.").replace("", "unstated")

    def count(name: str) -> pd.Series | None:
        return rows.counts(name, 1) if rows.has(name) else None

    return pd.DataFrame(
        {
            "tp": rows.counts(TP, 1) if rows.has(TP) else 1,
            "method": stated("measurement_type"),
            "backend": stated("attention_backend"),
            "precision": stated("profiling_precision").replace(PRECISIONS),
            "quantisation": stated("quant_signature").replace("unstated", "none"),
            "block_size": count("block_size"),
            "hidden_size": count("n_embd"),
            "q_heads": count(q_heads),
            "kv_heads": count("n_kv_head"),
        }
    )


def read_attention(rows: Rows) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The attention rows, and the KV cache writes as a dense operator."""
    mixed = rows.flags("is_true_mixed_batch")
    prefill = rows.flags("is_prefill") | mixed
    chunk, context, batch = (rows.counts(name, int(name == "batch_size")) for name in ATTENTION_LAYOUT[:3])
    # A batch of prefills states its lengths in other columns, and a chunk of 0.
    tokens = rows.numbers("total_tokens", required=False, whole=True).fillna(0)
    chunk = chunk.where(chunk > 0, (tokens / batch).round()).where(prefill, 0)
    rows.refuse(prefill & ~mixed & (chunk == 0), "prefill_chunk_size", "is not a valid prefill size")
    labels = _labels(rows, "n_q_head")
    steps = pd.DataFrame({"tp": labels["tp"], "chunk": chunk, "context": context}).assign(
        prefills=batch.where(prefill, 0),
        n_decodes=batch.where(~prefill, 0),
        decode_kv_mean=context.where(~prefill, 0).astype(float),
        decode_kv_max=context.where(~prefill, 0),
    )
    if mixed.any():
        steps.loc[mixed, steps.columns[1:]] = _mixed_shapes(rows.where(mixed)).to_numpy()

    # A timer shows a time even where its operator did not run, so the flags choose between them.
    times = [rows.where(prefill).durations(PREFILL_TIME), rows.where(~prefill | mixed).durations(DECODE_TIME)]
    table = labels.assign(**step_columns(steps), median_ms=pd.concat(times).groupby(level=0).sum())
    saves = labels.assign(
        operator="attn_kv_cache_save",
        per="layer",
        sized_by="tokens",
        size=steps["chunk"] * steps["prefills"] + steps["n_decodes"],
        median_ms=rows.numbers(CACHE_SAVE_TIME, required=False),
    )
    return table, saves[saves["median_ms"] > 0]


def _mixed_shapes(rows: Rows) -> pd.DataFrame:
    lengths = []
    for name in ("prefill_seq_lens", "prefill_kv_cache_sizes", "decode_kv_cache_sizes"):
        lists = rows.lists(name)
        is_valid = lists.map(lambda values: bool(values) and all(type(n) is int and n >= 0 for n in values))
        rows.refuse(~is_valid, name, "is not a list of lengths")
        lengths.append(lists.explode().astype("int64").groupby(level=0))
    chunks, contexts, decodes = lengths
    shapes = [chunks.mean().round(), contexts.mean().round(), chunks.size(), decodes.size(), decodes.mean()]
    return pd.concat([*shapes, decodes.max()], axis=1)


def read_dense(rows: Rows) -> pd.DataFrame:
    labels = _labels(rows, "n_head").assign(sized_by="tokens", size=rows.counts("num_tokens", 1))
    if rows.has("n_expanded_embd"):
        labels["mlp_width"] = rows.numbers("n_expanded_embd", required=False, whole=True)
    operators = []
    for name in rows.frame.columns:
        if name.startswith("time_stats.") and name.endswith(".median"):
            times = rows.numbers(name, required=False).dropna()
            operator = name.split(".")[1]
            # A column of zeros is an operator that this model does not have. Those of MTP run only to draft.
            if times.any() and not operator.startswith("mtp_"):
                rows.refuse(times <= 0, name, "is not a positive time")
                per = "step" if operator in ("emb", HEAD) else "layer"
                timed = labels.loc[times.index].assign(operator=operator, per=per, median_ms=times)
                operators.append(timed.assign(sized_by="sequences") if operator == HEAD else timed)
    if not operators:
        raise InputError(f"{rows.path} has no timing column such as time_stats.mlp_up_proj.median.")
    table = pd.concat(operators)
    return _with_whole_layers(table, rows.numbers(LAYER_RATIO)) if rows.has(LAYER_RATIO) else table


def _with_whole_layers(table: pd.DataFrame, ratios: pd.Series) -> pd.DataFrame:
    """The operators as inferlab timed them. Fits to a layer's parts would not add up to the fit to the layer."""
    is_part = table["per"] == "layer"
    parts = table[is_part].groupby(level=0)
    layers = parts.head(1).assign(operator="layer", median_ms=parts["median_ms"].sum() * ratios)
    return pd.concat([layers, table[~is_part].replace({"operator": {"emb": "embedding"}})])


def read_experts(rows: Rows, shape: ModelShape) -> pd.DataFrame:
    """The rows of this model's experts with no expert parallelism."""
    per_token = shape.experts_per_token or 1
    wanted = {
        "num_experts": shape.experts,
        "router_topk": per_token,
        "hidden_dim": shape.hidden_size,
        "expert_hidden_dim": shape.mlp_width // per_token,
        "expert_parallel_size": 1,
    }
    for name in filter(rows.has, wanted):
        if not (is_wanted := rows.counts(name, 1) == wanted[name]).any():
            raise InputError(
                f"{rows.path} has no row whose {name} is {wanted[name]}, which this model needs."
            )
        rows = rows.where(is_wanted)
    for name, usual in USUAL_ROUTING.items():
        if (is_usual := rows.text(name).str.lower() == usual).any():
            rows = rows.where(is_usual)
    table = read_dense(rows)
    if (rows.text(PROFILER) == OWN_PROFILER).all():
        return table.assign(operator=EXPERTS)
    # Routing is the same on any number of ranks, and most degrees have only a few stray rows of it.
    sizes = table.groupby(["operator", "method", "tp"])["size"].transform("nunique")
    most_sizes = sizes.groupby([table[name].to_numpy() for name in ("operator", "method")]).transform("max")
    return table[(table["operator"] == "moe_grouped_gemm").to_numpy() | (sizes == most_sizes).to_numpy()]


def is_vidur_step(attention: pd.DataFrame) -> pd.Series:
    """Vidur has no mixed steps or unequal decodes, and models the prefills of a batch as one."""
    equal = attention["decode_kv_mean"] == attention["decode_kv_max"]
    return attention["kind"].isin(["prefill", "decode"]) & equal


def export_attention(attention: pd.DataFrame, model: pd.Series, path: Path) -> None:
    rows = attention[is_vidur_step(attention) & attention["median_ms"].notna()]
    short_names = {long: short.upper() for short, long in PRECISIONS.items()}
    table = {
        PREFILL_TIME: rows["median_ms"].where(rows["is_prefill"]),
        DECODE_TIME: rows["median_ms"].where(~rows["is_prefill"]),
        "n_embd": model["hidden_size"],
        "n_q_head": model["q_heads"],
        "n_kv_head": model["kv_heads"],
        "block_size": 16,  # the engine has no blocks, and Vidur selects on its own default
        TP: rows["tp"],
        "max_model_len": (rows["kv_cache_size"] + rows["prefill_chunk_size"].clip(lower=1)).max(),
        **{name: rows[name] for name in ATTENTION_LAYOUT},
        "attention_backend": rows["backend"],
        "profiling_precision": rows["precision"].replace(short_names),
        "measurement_type": rows["method"].str.upper(),
    }
    pd.DataFrame(table).to_csv(path, index=False)
