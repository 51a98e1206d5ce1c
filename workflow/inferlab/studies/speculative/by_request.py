"""Each prompt's acceptance by position, with speculation played out over a plain answer. Nothing is timed."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from inferlab.records.tables import Row
from inferlab.studies.speculative.settings import Decoding


def _draft_chances(answer: pd.DataFrame, method: str, k: int, budget: int) -> dict[int, NDArray[np.float64]]:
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


def _counts(answer: pd.DataFrame, method: str, k: int, budget: int) -> Row:
    judged, accepted, with_room = np.zeros(k), np.zeros(k), 0.0
    begins = np.zeros(len(answer) + k + 2)  # the chance that a step begins with that many tokens out
    begins[1] = 1
    for done, chances in _draft_chances(answer, method, k, budget).items():
        reached = np.cumprod(np.r_[1, chances])
        begins[done + 1 : done + len(reached) + 1] += begins[done] * (reached - np.r_[reached[1:], 0])
        # What is drafted past the answer's end is never judged.
        within = min(len(chances), len(answer) - done)
        judged[:within] += begins[done] * reached[:within]
        accepted[:within] += begins[done] * reached[1 : within + 1]
        if done < budget - 1:
            with_room += begins[done]
    drafting_pct = 100 * judged[0] / with_room if with_room else None
    return {"drafting_pct": drafting_pct, "judged": judged.tolist(), "accepted": accepted.tolist()}


def by_request(agreement: pd.DataFrame, decoding: Decoding) -> list[Row]:
    return [
        {"method": method, "k": k, "prompt_id": prompt} | _counts(answer, method, k, decoding.max_new_tokens)
        for method in decoding.methods
        for k in decoding.k
        for prompt, answer in agreement.groupby("prompt_id", sort=False)
    ]
