"""Whether a device could have done a table's work in its times. Each rate is from the least work possible."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import pandas as pd

from inferlab.architecture.operators import ACTIVATION_BYTES, Elementwise, Experts, dense_operators
from inferlab.architecture.shape import ModelShape
from inferlab.formats.operator_names import roles_by_name

# Above any single device, for tables whose own limits are not stated.
MOST_TFLOP_PER_S, MOST_GB_PER_S = 5_000, 25_000
# A small shape can be served from a cache, a little faster than memory allows.
STATED_PEAK_MARGIN = 1.5
# A profiler that repeats one product finds its weights in the L2 cache, unless they are larger than it.
CACHE_BYTES = 2**27
# Where nothing says how the weights were quantised.
LEAST_WEIGHT_BYTES = 0.5
VALUE_BYTES = {"float32": 4, "float8": 1}


class Ceilings(NamedTuple):
    tflop_per_s: float | None = None
    gb_per_s: float | None = None
    binding: bool = True
    """False for a CPU's measured ceilings, which a kernel that works from its cache may pass."""
    weight_bytes: float = LEAST_WEIGHT_BYTES

    @classmethod
    def stated(cls, peaks: Mapping[str, float | None], is_16_bit: bool) -> Self:
        """For imported timings."""
        ceilings = cls(peaks["peak_tflop_per_s"], peaks["peak_bandwidth_gb_per_s"])
        return ceilings._replace(weight_bytes=2) if is_16_bit else ceilings


class Rates(NamedTuple):
    """The highest that any row of a part implies."""

    part: str
    tflop_per_s: float
    gb_per_s: float
    memory_gb_per_s: float
    """Without what a cache could have held."""

    def impossibilities(self, ceilings: Ceilings) -> list[str]:
        found = []
        for rate, uncached_rate, peak, most, unit in (
            (self.tflop_per_s, self.tflop_per_s, ceilings.tflop_per_s, MOST_TFLOP_PER_S, "TFLOP/s"),
            (self.gb_per_s, self.memory_gb_per_s, ceilings.gb_per_s, MOST_GB_PER_S, "GB/s"),
        ):
            if peak and ceilings.binding and uncached_rate > STATED_PEAK_MARGIN * peak:
                limit = f"where the device's stated peak is {peak:,.0f}"
                found.append(f"{self.part} implies {uncached_rate:,.0f} {unit}, {limit}")
            elif rate > most:
                found.append(f"{self.part} implies {rate:,.0f} {unit}, which no device reaches")
        return found


def attention_rates(rows: pd.DataFrame) -> Rates:
    """NaN where the head counts are not known."""
    prefills, chunk = rows["batch_size"] - rows["n_decodes"], rows["prefill_chunk_size"]
    context, decode_keys = rows["kv_cache_size"], rows["n_decodes"] * rows["decode_kv_mean"]
    scores = prefills * chunk * (context + chunk / 2) + decode_keys
    keys = prefills * (context + chunk) + decode_keys
    value_bytes = rows["precision"].map(VALUE_BYTES).fillna(2)
    flops = 4 * rows["q_heads"] * rows["head_dim"] * scores
    read = 2 * rows["kv_heads"] * rows["head_dim"] * value_bytes * keys
    gb_per_s = (read / rows["median_ms"]).max() / 1e6
    return Rates("attention", (flops / rows["median_ms"]).max() / 1e9, gb_per_s, gb_per_s)


def dense_rates(dense: pd.DataFrame, shape: ModelShape, tp: int, weight_bytes: float) -> list[Rates]:
    timed = dense[dense["median_ms"].notna()]
    uses, roles = dense_operators(shape, tp), roles_by_name(timed["operator"])
    rates = []
    for name, rows in timed[timed["tp"] == tp].groupby("operator", sort=False):
        operators = [uses[role].operator for role in roles[name] if role in uses]
        weights = sum(each.weights for each in operators if not isinstance(each, Elementwise))
        # Half of them are written, which a kernel need not wait for.
        values = max([each.values / 2 for each in operators if isinstance(each, Elementwise)], default=0)
        read = weights * weight_bytes + rows["size"] * values * ACTIVATION_BYTES
        if any(isinstance(each, Experts) for each in operators):
            read = read * LEAST_WEIGHT_BYTES / weight_bytes  # checkpoints often quantise the experts alone
        rates.append(
            Rates(
                part=name,
                tflop_per_s=(2 * weights * rows["size"] / rows["median_ms"]).max() / 1e9,
                gb_per_s=(read / rows["median_ms"]).max() / 1e6,
                memory_gb_per_s=(read.where(read > CACHE_BYTES, 0) / rows["median_ms"]).max() / 1e6,
            )
        )
    return rates
