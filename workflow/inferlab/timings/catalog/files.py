"""NVIDIA's kernel timings, as the `aiconfigurator-core` package ships them. Latencies are in milliseconds."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.model_files import CATALOG_PACKAGE, Catalog, installed_catalog
from inferlab.errors import InputError
from inferlab.serving.engines import VLLM
from inferlab.timings.catalog.curve import Array

Family = Literal[
    "gemm",
    "context_attention",
    "generation_attention",
    "mla_context_module",
    "mla_generation_module",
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
    "moe": "moe_dtype hidden_size inter_size topk num_experts moe_tp_size moe_ep_size distribution num_tokens".split(),
    "custom_allreduce": ["num_gpus", "backend", "message_size"],
}
_TEXTS = ("gemm_dtype", "kv_cache_dtype", "gemm_type", "moe_dtype", "distribution", "backend")
MISSING = (
    f"The catalog of kernel timings is not installed: run `pip install {CATALOG_PACKAGE}==0.12.0`. It has wheels "
    "for Linux and macOS on Python 3.11 to 3.13. Without it, a GPU can still be described by its peaks and "
    "memory, under another name."
)


def require_catalog() -> Catalog:
    if (catalog := installed_catalog()) is None:
        raise InputError(MISSING)
    return catalog


def _version(path: Path) -> tuple[int, ...]:
    parts = path.parent.name.split(".")
    return tuple(map(int, parts)) if all(part.isdigit() for part in parts) else ()


def table_path(gpu: Gpu, family: Family) -> Path | None:
    """A family may have been timed only in an older vLLM, or not at all."""
    if not gpu.has_timings:
        return None
    found = require_catalog().folder.glob(
        f"systems/data/{gpu.name}/*/{VLLM.catalog_folder}/*/{family}_perf.parquet"
    )
    return max(
        (path for path in found if () < _version(path) <= VLLM.catalog_version), key=_version, default=None
    )


@cache
def kernel_table(gpu: Gpu, family: Family) -> pd.DataFrame:
    """Empty where there is none."""
    names, path = [*KEYS[family], "latency"], table_path(gpu, family)
    if path is None:
        return pd.DataFrame(columns=names)
    # Categories are far quicker to read and to compare than strings.
    file = pq.ParquetFile(path, read_dictionary=[name for name in names if name in _TEXTS])
    found = file.read([name for name in names if name in file.schema.names], use_threads=False)
    table: pd.DataFrame = found.to_pandas(use_threads=False)
    table = table.reindex(columns=names, fill_value=0)  # older tables have no windows
    is_timed = table["latency"] > 0
    return table if is_timed.all() else table[is_timed]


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
