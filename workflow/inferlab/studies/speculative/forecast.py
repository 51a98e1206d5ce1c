"""The speed-up of each k without running it: speculation played out over the baseline's own tokens."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from inferlab.records.tables import Row
from inferlab.studies.speculative.settings import Decoding


def draft_chances(answer: pd.DataFrame, method: str, k: int, budget: int) -> dict[int, NDArray[np.float64]]:
    """By the tokens that are out: for each token of the draft that would follow, the chance that it stands."""
    acceptance, matches = answer["draft_acceptance"].to_numpy(), answer["lookup_matches"].to_numpy()
    chances = {}
    for done in range(1, len(answer)):
        drafted = min(k, budget - done - 1)
        if method == "draft":
            chances[done] = np.r_[acceptance[done : done + k], np.zeros(k)][:drafted]
        else:
            chances[done] = np.arange(0 if np.isnan(matches[done]) else drafted) < matches[done]
    return chances


def expected_decode_ms(
    answer: pd.DataFrame, method: str, k: int, budget: int, target_ms: Mapping[int, float], draft_ms: float
) -> float:
    """Worked back from the end: the time left once `done` tokens are out."""
    left = np.zeros(len(answer) + k + 1)
    for done, chances in reversed(draft_chances(answer, method, k, budget).items()):
        drafted = len(chances)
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
