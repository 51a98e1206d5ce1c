"""The speed-up of each k without running it: speculation played out over the baseline's own tokens."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from inferlab.records.tables import Row
from inferlab.studies.speculative.settings import Decoding


def expected_decode_ms(
    answer: pd.DataFrame, method: str, k: int, budget: int, target_ms: Mapping[int, float], draft_ms: float
) -> float:
    """Worked back from the end: the time left once `done` tokens are out."""
    acceptance, matches = answer["draft_acceptance"].to_numpy(), answer["lookup_matches"].to_numpy()
    left = np.zeros(len(answer) + k + 1)
    for done in range(len(answer) - 1, 0, -1):
        drafted = min(k, budget - done - 1)
        if method == "draft":
            chances = np.r_[acceptance[done:], np.zeros(k)][:drafted]
        else:
            drafted = 0 if np.isnan(matches[done]) else drafted
            chances = np.arange(drafted) < matches[done]
        reached = np.cumprod(np.r_[1, chances])
        exactly = reached - np.r_[reached[1:], 0]  # that many accepted, and no more
        round_ms = target_ms[drafted + 1] + (drafted * draft_ms if method == "draft" else 0)
        left[done] = round_ms + exactly @ left[done + 1 : done + drafted + 2]
    return float(left[1])


def forecast(agreement: pd.DataFrame, costs: pd.DataFrame, decoding: Decoding) -> list[Row]:
    step_ms = costs.groupby(["work", "tokens"])["time_ms"].median()
    target_ms, draft_ms = step_ms["target"].to_dict(), step_ms.get(("draft", 1), np.nan)
    answers = [answer for _, answer in agreement.groupby("prompt_id")]
    plain_ms = sum(len(answer) - 1 for answer in answers) * target_ms[1]
    rows: list[Row] = []
    for method in decoding.methods:
        for k in decoding.k:
            ms = sum(
                expected_decode_ms(each, method, k, decoding.max_new_tokens, target_ms, draft_ms)
                for each in answers
            )
            rows.append(
                {"method": method, "k": k, "forecast_speedup": plain_ms / (ms or np.nan), "best": False}
            )
    max(rows, key=lambda row: row["forecast_speedup"])["best"] = True
    return rows


def floor(costs: pd.DataFrame) -> list[Row]:
    """A step cannot be quicker than reading its weights once."""
    medians = costs.groupby(["work", "tokens"], as_index=False)[["time_ms", "read_bytes"]].median()
    reads = medians[medians["tokens"] == 0]
    bytes_per_ms = (reads["read_bytes"] / reads["time_ms"]).max()
    return [
        {
            "model": step.work,
            "step_ms": step.time_ms,
            "weight_bytes": step.read_bytes,
            "bandwidth_gb_per_s": bytes_per_ms / 1e6,
            "floor_ms": step.read_bytes / bytes_per_ms,
            "floor_share_pct": 100 * step.read_bytes / bytes_per_ms / step.time_ms,
        }
        for step in medians[medians["tokens"] == 1].itertuples()
    ]
