"""Costs, and the order of a plan's options."""

import math
from collections.abc import Mapping

import pandas as pd

from inferlab.records.tables import Row, records

Prices = Mapping[str, float | None]


def costed(fleets: pd.DataFrame, prices: Prices) -> list[Row]:
    return [
        row | {"cost_per_hour": (prices[row["gpu"]] or math.nan) * row["gpus"]} for row in records(fleets)
    ]


def ranked(winners: pd.DataFrame, prices: Prices) -> list[Row]:
    """The cheapest first, and then those with no price by their number of GPUs. Of equals, the safer one wins.

    A count of GPUs says nothing of their cost, so an option without a price is recommended only if it is the only one.
    """
    options = records(winners)
    for option in options:
        if price := prices[option["gpu"]]:
            option["price_per_gpu_hour"] = price
            option["cost_per_hour"] = price * option["gpus"]
            option["lean_cost_per_hour"] = price * option["lean_gpus"]
            option["cost_per_million_tokens"] = (
                1e6 * option["cost_per_hour"] / (3600 * option["output_tokens_per_s"])
            )
    options.sort(
        key=lambda each: (
            each.get("cost_per_hour", math.inf),
            each["gpus"],
            -each["probability_pct"],
            -each["headroom_pct"],
        )
    )
    has_winner = len(options) == 1 or any("cost_per_hour" in each for each in options)
    return [each | {"is_recommended": has_winner and not place} for place, each in enumerate(options)]
