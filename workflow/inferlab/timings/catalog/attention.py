"""Attention, from tables of equal sequences with no cached prefix, for steps of any sequences."""

from functools import cache
from typing import NamedTuple

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.timings.catalog.ceilings import (
    ATTENTION_SHARE,
    FROM_PEAKS,
    LAUNCH_MS,
    least_ms,
    rescaled,
    work_ms,
)
from inferlab.timings.catalog.curve import Array, extended, rising
from inferlab.timings.catalog.files import Family, grouped, kernel_table, medians, with_borrowed_kernels
from inferlab.timings.catalog.products import TOKENS, product_ms
from inferlab.timings.polyline import Polyline

BATCHES: Array = np.exp2(np.arange(13.0))
TOTALS: Array = np.exp2(np.arange(25.0))
PAIRS: Array = np.exp2(np.arange(0, 40, 0.125))
KEY_TILE = 128  # a window that has begun to slide straddles one more tile of keys
TOKEN_COSTS = (0, 64, 128, 256, 512, 1024, 2048, 4096)
# The tables of latent attention time DeepSeek-V3's whole module, projections included.
_HIDDEN, _QUERY_LATENT, _LATENT, _QUERY_HEAD, _VALUE_HEAD = 7168, 1536, 576, 192, 128
# What a server launches besides: attention and its merge, and the two products that absorb the latent's expansion.
# On Hopper the module takes 40 µs more even over two tokens, probably for small kernels that a server compiles away.
LATENT_LAUNCHES_MS = 4 * LAUNCH_MS


class Heads(NamedTuple):
    """Of one layer on one rank."""

    queries: int
    kv: int
    values: int
    """The keys and values that a KV head keeps for a token."""
    kv_bits: float
    is_latent: bool

    def token_bytes(self) -> float:
        return self.kv * self.values * self.kv_bits / 8

    def pair_flops(self) -> float:
        """For a query token and a key of a prefill."""
        return 2 * self.queries * (_QUERY_HEAD + _VALUE_HEAD if self.is_latent else self.values)

    def reading_ms(self, gpu: Gpu) -> float:
        """A decode's work for each cached token."""
        flops = 2 * self.queries * self.values * (2 if self.is_latent else 1)
        return float(work_ms(gpu, flops, self.token_bytes(), share=ATTENTION_SHARE))


class Sweep(NamedTuple):
    """By batch size, and then by length."""

    batches: Array
    lengths: Array
    ms: Array
    heads: Heads
    estimate: str | None


def times_latent_modules(gpu: Gpu) -> bool:
    """Only vLLM's latent attention was not timed by itself."""
    return gpu.kernels == "vllm"


def attention_families(gpu: Gpu, is_latent: bool) -> tuple[Family, Family]:
    """Of prefills, and of decodes."""
    if not is_latent:
        return "context_attention", "generation_attention"
    if times_latent_modules(gpu):
        return "mla_context_module", "mla_generation_module"
    return "context_mla", "generation_mla"


def _module_projections_ms(gpu: Gpu, queries: int, tokens: Array) -> Array:
    shapes = [
        (_HIDDEN, _QUERY_LATENT + _LATENT),
        (_QUERY_LATENT, queries * _QUERY_HEAD),
        (queries * _VALUE_HEAD, _HIDDEN),
    ]
    times = sum(product_ms(gpu, inputs, outputs, "bf16", 16).ms for inputs, outputs in shapes)
    return extended(tokens, TOKENS, times)


@cache
def _sweeps(gpu: Gpu, family: Family, window: int = 0) -> dict[Heads, Array]:
    """The batch sizes, lengths and times of each."""
    table, is_latent = kernel_table(gpu, family), "mla" in family
    if is_latent:
        table = table[table["gemm_type"] == "bfloat16"] if "gemm_type" in table else table
        table = table.assign(kv=1, values=_LATENT)
    else:
        table = table[table["window_size"] == window]
        table = table.assign(kv=table["num_key_value_heads"], values=2 * table["head_dim"])
    if "isl" in table:
        table = table.assign(length=table["isl"])
    else:
        table = table.assign(length=table["step"] + (0 if is_latent else 1))
    if window:
        table = table.assign(length=table["length"].clip(upper=window + KEY_TILE))
    groups = grouped(
        table, ["num_heads", "kv", "values", "kv_cache_dtype"], ["batch_size", "length", "latency"]
    )
    return {
        Heads(queries, kv, values, 8 if dtype == "fp8" else 16, is_latent): rows
        for (queries, kv, values, dtype), rows in groups.items()
        if np.count_nonzero(rows[0] == 1) > 4
    }


def _nearest_sweep(gpu: Gpu, family: Family, heads: Heads, window: int = 0) -> Sweep | None:
    """The rows of that window if it was timed with heads of this size, and otherwise those of full attention."""

    def distance(other: Heads) -> float:
        ratios = np.array(other[:4]) / np.array(heads[:4])
        return float(np.abs(np.log(ratios)) @ [1, 1, 2, 2])

    windowed = _sweeps(gpu, family, window) if window and not heads.is_latent else {}
    sweeps = {each: rows for each, rows in windowed.items() if each[2:] == heads[2:]} or _sweeps(gpu, family)
    nearest = heads if heads in sweeps else min(sweeps, key=distance, default=None)
    if nearest is None:
        return None
    batches, lengths, ms = medians(sweeps[nearest])
    if family.endswith("module"):
        tokens = batches * (lengths if "context" in family else 1)
        ms = np.maximum(ms - _module_projections_ms(gpu, nearest.queries, tokens), 0.1 * ms)
        ms -= max(0, ms.min() - LATENT_LAUNCHES_MS)
    estimate = None if nearest == heads else "scaled from the nearest heads that were timed"
    return Sweep(batches, lengths, ms, nearest, estimate)


class DecodeKernel:
    """By the number of sequences and their cached tokens in all, and at least what the longest takes alone."""

    def __init__(self, gpu: Gpu, heads: Heads, window: int = 0) -> None:
        sweep = _nearest_sweep(gpu, attention_families(gpu, heads.is_latent)[1], heads, window)
        self.estimate = sweep.estimate if sweep else FROM_PEAKS
        self.most_tokens = np.inf
        if sweep:
            self.most_tokens = float((sweep.batches * sweep.lengths).max())
            ratio = heads.reading_ms(gpu) / sweep.heads.reading_ms(gpu)
            grid = rescaled(self._grid(sweep, gpu), ratio, sweep.ms.min())
        else:
            grid = np.tile(2 * LAUNCH_MS + TOTALS * heads.reading_ms(gpu), (len(BATCHES), 1))
        grid = np.maximum(grid, least_ms(gpu, TOTALS * heads.token_bytes()))
        # One long sequence keeps few processors busy. The rest of the table is nearly a function of the total.
        self.alone = Polyline(TOTALS, np.minimum.accumulate(grid[0][::-1])[::-1])
        grid[0] = np.minimum(grid[0], grid[1])
        self._times = np.apply_along_axis(rising, 1, np.apply_along_axis(rising, 0, grid))
        self.together = cache(self._row)

    @staticmethod
    def _grid(sweep: Sweep, gpu: Gpu) -> Array:
        """A row for each of `BATCHES` and a column for each of `TOTALS`."""
        timed = {
            batch: (batch * sweep.lengths[sweep.batches == batch], sweep.ms[sweep.batches == batch])
            for batch in np.unique(sweep.batches)
        }
        longest = sorted((each for each in timed.values() if len(each[0]) > 1), key=lambda each: each[0][-1])
        slopes = [np.diff(times[-2:])[0] / np.diff(totals[-2:])[0] for totals, times in longest[-7:]]
        slope = max(float(np.median(slopes)), float(least_ms(gpu, sweep.heads.token_bytes())))
        rows = [
            np.interp(TOTALS, totals, times) + slope * np.maximum(TOTALS - totals[-1], 0)
            for totals, times in timed.values()
        ]
        return np.array([extended(BATCHES, list(timed), column) for column in np.transpose(rows)]).T

    def _row(self, count: int) -> Polyline:
        place = float(np.interp(count, BATCHES, np.arange(len(BATCHES))))
        below = min(int(place), len(BATCHES) - 2)
        share = place - below
        times = (1 - share) * self._times[below] + share * self._times[below + 1]
        return Polyline(TOTALS, times)


class PrefillKernel:
    """By the pairs of a query and a key, with a cost for each token that the table's batches reveal."""

    def __init__(self, gpu: Gpu, heads: Heads) -> None:
        gpu = with_borrowed_kernels(gpu) if heads.is_latent else gpu
        sweep = _nearest_sweep(gpu, attention_families(gpu, heads.is_latent)[0], heads)
        self.estimate = sweep.estimate if sweep else FROM_PEAKS
        self.token_pairs, self.most_pairs = 256, np.inf
        if sweep:
            self.token_pairs = min(TOKEN_COSTS, key=lambda cost: self._error(sweep, cost))
            pairs, times = self._single(sweep, self.token_pairs)
            self.most_pairs = float((sweep.batches * sweep.lengths**2 / 2).max())
            ratio = heads.pair_flops() / sweep.heads.pair_flops()
            times = rescaled(extended(PAIRS, pairs, times), ratio, times[0])
        else:
            times = 2 * LAUNCH_MS + work_ms(gpu, PAIRS * heads.pair_flops(), 0, share=ATTENTION_SHARE)
        self.ms = Polyline(PAIRS, times)

    @staticmethod
    def _single(sweep: Sweep, token_pairs: int) -> tuple[Array, Array]:
        lengths, ms = sweep.lengths[sweep.batches == 1], sweep.ms[sweep.batches == 1]
        return lengths * (lengths / 2 + token_pairs), rising(ms)

    @classmethod
    def _error(cls, sweep: Sweep, token_pairs: int) -> float:
        tokens = sweep.batches * sweep.lengths
        is_usual = (tokens <= TOKENS[-1]) & (sweep.lengths >= 128)
        if not is_usual.any():
            return 0.0
        pairs = (tokens * (sweep.lengths / 2 + token_pairs))[is_usual]
        return float(
            np.abs(np.log(extended(pairs, *cls._single(sweep, token_pairs)) / sweep.ms[is_usual])).mean()
        )


decode_kernel, prefill_kernel = cache(DecodeKernel), cache(PrefillKernel)
