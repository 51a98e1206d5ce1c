"""Costs, and the order of a plan's options."""

import math
from collections.abc import Mapping

import pandas as pd

from inferlab.records.tables import Row, records


def ranked(winners: pd.DataFrame, prices: Mapping[str, float | None]) -> list[Row]:
    """The cheapest first, and then those with no price by their number of GPUs. Of equals, more headroom wins."""
    options = records(winners)
    for option in options:
        if price := prices[option["gpu"]]:
            option["price_per_gpu_hour"] = price
            option["cost_per_hour"] = price * option["gpus"]
            option["cautious_cost_per_hour"] = price * option["cautious_gpus"]
            option["cost_per_million_tokens"] = (
                1e6 * option["cost_per_hour"] / (3600 * option["output_tokens_per_s"])
            )
    return sorted(
        options, key=lambda each: (each.get("cost_per_hour", math.inf), each["gpus"], -each["headroom_pct"])
    )
