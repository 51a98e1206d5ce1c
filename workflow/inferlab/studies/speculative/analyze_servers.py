"""The speculating server against the plain one, at each concurrency."""

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate, clustered_share, jackknife
from inferlab.records.tables import Row
from inferlab.studies.speculative.comparison import Statistic, compared, sums, with_choices
from inferlab.studies.speculative.server_doubts import NOTABLE_SHARE, answers_of

HIDDEN = (
    "the server gives no counts of drafted tokens, as llama.cpp does in its responses, vLLM at /metrics without "
    "--disable-log-stats, and SGLang with --enable-metrics"
)
NOT_OURS = (
    "the server's counters at /metrics do not match its answers, as with other clients or several replicas"
)
NO_ALPHA = (
    "α needs the drafts that ended in a rejection, which only vLLM's counters show, for drafts of one length"
)


def _compared(ours: pd.DataFrame, plain: pd.DataFrame) -> Row:
    our_sums, plain_sums = (sums(each.set_index(["pair", "prompt_id"])) for each in (ours, plain))
    paired = our_sums.join(plain_sums.add_prefix("plain_"))
    clusterings = [paired.groupby(level="prompt_id").sum(), paired.groupby(level="pair").sum(), paired]

    def estimate(statistic: Statistic) -> Estimate:
        """Requests share their prompt's luck, and their pair's noise: two-way clustering (Cameron et al., 2011)."""
        found = [jackknife(each, statistic, log=True) for each in clusterings]
        value = found[0].value
        by_prompt, by_pair, by_both = np.log(np.array([each.high for each in found]) / value) ** 2
        ratio = np.exp(np.sqrt(np.max([by_prompt, by_pair, by_prompt + by_pair - by_both])))
        return Estimate(value, value / ratio, value * ratio)

    return {"requests": len(ours), "mean_in_flight": ours["e2e_s"].sum() / ours["share_s"].sum()} | compared(
        estimate
    )


def _acceptance(loads: pd.DataFrame) -> Row:
    loads = loads.dropna(subset="accepted")
    if loads.empty:
        return {"acceptance_note": HIDDEN}
    total = loads.sum(skipna=False)
    if (
        total["counts_all_clients"]
        and abs(total["generated_tokens"] / total["output_tokens"] - 1) > NOTABLE_SHARE
    ):
        return {"acceptance_note": NOT_OURS}
    # vLLM also counts the tokens that it accepted past the end of an answer.
    steps = np.fmax(total["rounds"], total["decoded_tokens"] - total["accepted"])
    return {
        "tokens_per_step": total["decoded_tokens"] / (steps or np.nan),
        "accepted_pct": 100 * total["accepted"] / (total["drafted"] or np.nan),
        "alpha": total["accepted"] / (total["judged"] or np.nan),
        "acceptance_note": None if total["judged"] > 0 else NO_ALPHA,
    }


def _changed(requests: pd.DataFrame, reference: pd.Series, name: str) -> Row:
    differs = answers_of(requests) != requests["prompt_id"].map(reference)
    return dict(clustered_share(differs, requests["prompt_id"]).percent().columns(name, "_pct"))


def speedups(requests: pd.DataFrame, loads: pd.DataFrame, doubts: Row, temperature: float) -> pd.DataFrame:
    """Answers are compared with the plain server's first one to the same prompt, at concurrency 1."""
    is_reference = ~requests["speculates"] & (requests["concurrency"] == 1) & (requests["repeat"] == 0)
    reference, rows = answers_of(requests[is_reference].set_index("prompt_id")), []
    for level, own in requests.groupby("concurrency"):
        ours, plain = own[own["speculates"]], own[~own["speculates"]]
        row = {"concurrency": level} | _compared(ours, plain)
        row |= _acceptance(loads[loads["speculates"] & (loads["concurrency"] == level)])
        if not temperature:
            row |= _changed(ours, reference, "changed")
            row |= _changed(plain[~is_reference[plain.index]], reference, "plain_changed")
        rows.append(row)
    table = pd.DataFrame(rows)
    is_from_drafts = not any(doubts[name] for name in ("other_model", "not_speculation", "other_clients"))
    return with_choices(table, pd.Series(is_from_drafts, table.index))
