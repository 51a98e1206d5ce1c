"""NVIDIA's kernel timings, as the `aiconfigurator-core` package ships them. Latencies are in milliseconds."""

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from inferlab.architecture.gpus import HOPPER, Gpu
from inferlab.architecture.model_files import CATALOG_PACKAGE, Catalog, installed_catalog
from inferlab.errors import InputError
from inferlab.timings.catalog.curve import Array

Family = Literal[
    "gemm",
    "context_attention",
    "generation_attention",
    "mla_context_module",
    "mla_generation_module",
    "context_mla",
    "generation_mla",
    "gdn",
    "computescale",
    "moe",
    "custom_allreduce",
]
_HEADS = ["num_heads", "num_key_value_heads", "head_dim", "kv_cache_dtype", "window_size", "batch_size"]
_LATENT = ["num_heads", "kv_cache_dtype", "gemm_type", "batch_size"]
KEYS: dict[Family, list[str]] = {
    "gemm": ["gemm_dtype", "n", "k", "m"],
    "context_attention": [*_HEADS, "isl"],
    "generation_attention": [*_HEADS, "step"],
    "mla_context_module": [*_LATENT, "isl"],
    "mla_generation_module": [*_LATENT, "step"],
    "context_mla": ["num_heads", "kv_cache_dtype", "batch_size", "isl"],
    "generation_mla": ["num_heads", "kv_cache_dtype", "batch_size", "step"],
    "gdn": ["phase", "kernel_source", "num_v_heads", "head_k_dim", "head_v_dim", "batch_size", "num_tokens"],
    "computescale": ["k", "m"],
    "moe": "moe_dtype hidden_size inter_size topk num_experts moe_tp_size moe_ep_size distribution num_tokens".split(),
    "custom_allreduce": ["num_gpus", "message_size"],
}
_CHOICES = ("backend", "attn_dtype", "kernel_source")
_TEXTS = ("gemm_dtype", "kv_cache_dtype", "gemm_type", "moe_dtype", "distribution", *_CHOICES)
# Later versions in the catalog have only a few tables, for new models.
NEWEST = {"vllm": "0.24.0", "sglang": "0.5.14", "trtllm": "1.3.0rc20"}
MISSING = (
    f"The catalog of kernel timings is not installed: run `pip install {CATALOG_PACKAGE}==0.12.0`. It has wheels "
    "for Linux and macOS on Python 3.11 to 3.13. Without it, a GPU can still be described by its peaks and "
    "memory, under another name."
)


def require_catalog() -> Catalog:
    if (catalog := installed_catalog()) is None:
        raise InputError(MISSING)
    return catalog


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)))


def table_path(gpu: Gpu, family: Family) -> Path | None:
    """A family may have been timed only in an older version, or not at all."""
    if not gpu.has_timings:
        return None
    found = require_catalog().folder.glob(f"systems/data/{gpu.name}/*/{gpu.kernels}/*/{family}_perf.parquet")
    released = (path for path in found if re.fullmatch(r"[\d.]+(rc\d+)?", path.parent.name))
    by_version = {tuple(_numbers(path.parent.name)): path for path in released}
    newest = max((each for each in by_version if list(each) <= _numbers(NEWEST[gpu.kernels])), default=None)
    return by_version[newest] if newest else None


def with_borrowed_kernels(gpu: Gpu) -> Gpu:
    """For latent prefills and MXFP4 experts. Before Blackwell, SGLang's were timed in kernels that take two to four
    times what its server's do. Those are vLLM's too: FlashAttention on the expanded latent, and OpenAI's Triton
    kernels (`attention_backend_handler.py` and `server_args.py`)."""
    is_other = gpu.kernels == "sglang" and (gpu.capability or 0) <= HOPPER
    return gpu._replace(kernels="vllm") if is_other else gpu


def _as_served(table: pd.DataFrame, gpu: Gpu, family: Family) -> pd.DataFrame:
    """Where a table has several kernels for one shape, those that a server runs."""
    if "backend" in table:
        table = table[table["backend"] == f"{gpu.kernels}_graph"]
    if gpu.kernels == "vllm":
        return table
    if family == "context_attention":  # over an FP8 cache, both multiply in FP8 where that was timed
        is_narrow = table["attn_dtype"] == "fp8"
        return table[is_narrow | (table["kv_cache_dtype"] != "fp8")] if is_narrow.any() else table
    if family == "moe":  # users choose the fastest backend for their batch
        table = table[~table["kernel_source"].str.endswith("nongated")]
        return table.sort_values("latency").drop_duplicates(KEYS[family])
    return table


@cache
def kernel_table(gpu: Gpu, family: Family) -> pd.DataFrame:
    """Empty where there is none."""
    names, path = [*KEYS[family], "latency"], table_path(gpu, family)
    if path is None:
        return pd.DataFrame(columns=names)
    # Categories are far quicker to read and to compare than strings.
    columns = pq.read_schema(path).names
    present = [name for name in dict.fromkeys((*names, *_CHOICES)) if name in columns]
    file = pq.ParquetFile(path, read_dictionary=[name for name in present if name in _TEXTS])
    table: pd.DataFrame = file.read(present, use_threads=False).to_pandas(use_threads=False)
    is_timed = table["latency"] > 0
    table = _as_served(table if is_timed.all() else table[is_timed], gpu, family)
    return table.reindex(columns=names, fill_value=0)  # older tables have no windows


def grouped(table: pd.DataFrame, keys: list[str], values: list[str]) -> dict[tuple[Any, ...], Array]:
    """In the order of the keys, an array with a row for each of `values`, sorted by the first.

    A table has up to thousands of groups, and pandas would take longer over them than a replay does.
    """
    if table.empty:
        return {}
    codes = [(table[key].cat.codes if key in _TEXTS else table[key]).to_numpy() for key in keys]
    numbers = np.array([table[name].to_numpy(float) for name in values])
    order = np.lexsort([numbers[0], *reversed(codes)])
    starts = np.flatnonzero(np.any([np.diff(each[order]) for each in codes], axis=0)) + 1
    firsts = table.iloc[order[[0, *starts]]]
    names = zip(*(firsts[key].tolist() for key in keys), strict=True)
    groups = dict(zip(names, np.split(numbers[:, order], starts, axis=1), strict=True))
    return {name: groups[name] for name in sorted(groups)}


def medians(rows: Array) -> Array:
    """Of rows of sizes and a last of times: each size once and in order, with its median time."""
    rows = rows[:, np.lexsort(rows[::-1])]
    starts = np.flatnonzero(np.diff(rows[:-1], prepend=np.nan).any(axis=0))
    ends = np.append(starts[1:], rows.shape[1])
    times = (rows[-1, (starts + ends - 1) // 2] + rows[-1, (starts + ends) // 2]) / 2
    return np.vstack([rows[:-1, starts], times])
