"""Speculation against plain decoding at one concurrency, and the rule for recommending it, on any engine."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from inferlab.intervals import Estimate
from inferlab.records.tables import Row

# The best of several settings is a few percent ahead by luck alone, and so is one of two like servers.
LEAST_GAIN = 1.05  # decision.RULE states it in words
Statistic = Callable[[Any], Any]
"""Of the totals of the columns of `sums`, the plain side's with `plain_` before their names."""


def sums(requests: pd.DataFrame) -> pd.DataFrame:
    """What each request adds to the totals. One whose first token was not seen adds nothing to TPOT."""
    is_timed = requests["ttft_s"].notna()
    return pd.DataFrame(
        {
            "tokens": requests["output_tokens"],
            "share_s": requests["share_s"],
            "decoded": (requests["output_tokens"] - 1).where(is_timed, 0),
            "decoding_s": (requests["e2e_s"] - requests["ttft_s"]).where(is_timed, 0),
        }
    )


def _rate(above: str, below: str) -> Statistic:
    return lambda total: total[above] / total[below]


def _speedup(tokens: str, seconds: str) -> Statistic:
    return lambda total: (
        total[tokens] / total[seconds] / (total[f"plain_{tokens}"] / total[f"plain_{seconds}"])
    )


def compared(estimate: Callable[[Statistic], Estimate]) -> Row:
    return {
        **estimate(_rate("decoding_s", "decoded")).columns("tpot", "_s"),
        **estimate(_rate("plain_decoding_s", "plain_decoded")).columns("plain_tpot", "_s"),
        **estimate(_rate("tokens", "share_s")).columns("output", "_tokens_per_s"),
        **estimate(_rate("plain_tokens", "plain_share_s")).columns("plain_output", "_tokens_per_s"),
        **estimate(_speedup("tokens", "share_s")).columns("measured_speedup"),
        **estimate(_speedup("decoded", "decoding_s")).columns("tpot_speedup"),
    }


def with_choices(table: pd.DataFrame, is_from_drafts: pd.Series) -> pd.DataFrame:
    """At each level the fastest setting, and the fastest of those whose whole interval lies above LEAST_GAIN.

    `is_from_drafts` is false in the rows whose gain, if they have one, must have another cause.
    """

    def is_fastest(rows: pd.DataFrame) -> Any:
        timed = rows.dropna(subset="measured_speedup")
        return table.index.isin(timed.groupby("concurrency")["measured_speedup"].idxmax())

    shown = table[is_from_drafts & (table["measured_speedup_low"] > LEAST_GAIN)]
    return table.assign(best=is_fastest(table), recommended=is_fastest(shown))
