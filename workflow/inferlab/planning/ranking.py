"""Costs, and the order of a plan's options."""

import math
from collections.abc import Mapping

import pandas as pd

from inferlab.records.tables import Row, records

Prices = Mapping[str, float | None]
MONTH_HOURS = 730  # as clouds bill one


def _cost(prices: Prices, row: Row, gpus: str = "gpus", prefill_gpus: str = "prefill_gpus") -> float:
    """NaN where a price or the fleet is missing. A prefill pool may be of another kind."""
    price = prices[row["gpu"]] or math.nan
    if pd.isna(row["prefill_gpu"]) or pd.isna(row[prefill_gpus]) or row["prefill_gpu"] == row["gpu"]:
        return float(price * row[gpus])
    prefill_price = prices.get(row["prefill_gpu"]) or math.nan
    return float(price * (row[gpus] - row[prefill_gpus]) + prefill_price * row[prefill_gpus])


def _costs(per_hour: float) -> Row:
    return {"cost_per_hour": per_hour, "cost_per_month": MONTH_HOURS * per_hour}


def costed(fleets: pd.DataFrame, prices: Prices) -> list[Row]:
    return [row | _costs(_cost(prices, row)) for row in records(fleets)]


def with_savings(alternatives: pd.DataFrame, options: list[Row], prices: Prices) -> list[Row]:
    """In the order of the options."""
    return [
        row | {"saved_per_hour": _cost(prices, option | {"gpus": row["option_gpus"]}) - row["cost_per_hour"]}
        for option in options
        for row in costed(alternatives[alternatives["gpu"] == option["gpu"]], prices)
    ]


def ranked(winners: pd.DataFrame, prices: Prices) -> list[Row]:
    """The cheapest first, and then those with no price by their number of GPUs. Of equals, the safer one wins.

    A count of GPUs says nothing of their cost, so an option without a price is recommended only if it is the only one.
    """
    options = records(winners)
    for option in options:
        is_scaled = not pd.isna(option["mean_gpus"])
        if not math.isnan(cost := _cost(prices, option, "mean_gpus" if is_scaled else "gpus")):
            option["fixed_cost_per_hour"] = _cost(prices, option, "fixed_gpus") if is_scaled else None
            option["price_per_gpu_hour"] = prices[option["gpu"]]
            option |= _costs(cost)
            option["lean_cost_per_hour"] = _cost(prices, option, "lean_gpus", "lean_prefill_gpus")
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
