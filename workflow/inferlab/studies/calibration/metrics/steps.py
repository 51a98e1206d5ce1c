"""What each replica did in each step, whichever of the optional metrics it has."""

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.prometheus.history import History

NOTABLE_CANCELLED, NOTABLE_DRAFTS = 0.02, 1.1
SUMS = (
    "arrivals finished finished_prompt_tokens finished_output_tokens prompt_tokens cache_hits cache_queries "
    "ttft_sum_s ttft_count itl_sum_s itl_count e2e_sum_s e2e_count prefill_sum_s prefill_count"
).split()


def _require_one_pool(steps: pd.DataFrame) -> None:
    own = steps.groupby("replica")[["output_tokens", "finished"]].sum().query("finished >= 10")
    lengths = own["output_tokens"] / own["finished"]
    if lengths.min() < 1.05 and lengths.max() > 2:
        raise InputError(
            f"The replica {lengths.idxmin()} generates one token for each request, as a prefill pool does. Separate "
            "pools cannot be fitted from metrics. If it serves something else, leave it out with `selector`."
        )


def has_several_tokens_a_step(history: History) -> bool:
    """vLLM counts one gap for each step, however many drafts that accepted."""
    own = history.intervals.dropna(subset="itl_count")
    later_tokens = (own["output_tokens"] - own["ttft_count"]).sum()
    return history.scraped["engine"] == "vllm" and bool(
        later_tokens > NOTABLE_DRAFTS * own["itl_count"].sum()
    )


def _arrivals(steps: pd.DataFrame, inside: pd.Series) -> pd.Series:
    """No metric counts them. They are those that finished, and the growth of those inside."""
    replicas = steps["replica"]
    inside = inside.groupby(replicas).ffill().fillna(0)
    arrived = (
        steps["finished"].groupby(replicas).cumsum() + inside - inside.groupby(replicas).transform("first")
    )
    arrived = arrived.clip(lower=0).groupby(replicas).cummax()
    return arrived - arrived.groupby(replicas).shift(fill_value=0)


def steps_of(history: History) -> pd.DataFrame:
    """In order of replica and time."""
    own = history.intervals
    prompts = own["prompt_tokens"].fillna(own["finished_prompt_tokens"])
    later_tokens = (own["output_tokens"] - own["ttft_count"]).clip(lower=0)
    steps = own.assign(
        replica=own["replica"].astype("category"),
        finished=own["finished"].fillna(own["e2e_count"]).fillna(0),
        prompt_tokens=prompts,
        finished_prompt_tokens=own["finished_prompt_tokens"].fillna(prompts),
        finished_output_tokens=own["finished_output_tokens"].fillna(own["output_tokens"]),
        cache_queries=own["cache_queries"].fillna(prompts),
        itl_sum_s=own["itl_sum_s"].fillna(own["e2e_sum_s"] - own["ttft_sum_s"]),
        itl_count=later_tokens
        if has_several_tokens_a_step(history)
        else own["itl_count"].fillna(later_tokens),
    )
    _require_one_pool(steps)
    inside = own["waiting"].add(own["running"], fill_value=0)
    unfinished = (
        steps["ttft_count"].sum() - steps["finished"].sum() - own.groupby("replica")["running"].max().sum()
    )
    if history.scraped["engine"] == "vllm" and unfinished > NOTABLE_CANCELLED * steps["finished"].sum():
        # A request that its client gave up never finishes, and was work all the same.
        inside = own["waiting"]
        steps = steps.assign(
            finished=steps["ttft_count"].fillna(0),
            finished_prompt_tokens=prompts,
            finished_output_tokens=own["output_tokens"],
        )
    return steps.assign(arrivals=_arrivals(steps, inside))


def ratio(sums: pd.DataFrame, above: str, below: str) -> pd.Series:
    return sums[above] / sums[below].where(sums[below] > 0)


def with_means(sums: pd.DataFrame) -> pd.DataFrame:
    """Of any sums of steps, with their `duration_s`."""
    return sums.assign(
        rate_per_s=sums["arrivals"] / sums["duration_s"],
        mean_prompt_tokens=ratio(sums, "finished_prompt_tokens", "finished"),
        mean_output_tokens=ratio(sums, "finished_output_tokens", "finished"),
        hit_share=np.clip(ratio(sums, "cache_hits", "cache_queries").fillna(0), 0, 1),
        ttft_s=ratio(sums, "ttft_sum_s", "ttft_count"),
        tpot_s=ratio(sums, "itl_sum_s", "itl_count"),
        e2e_s=ratio(sums, "e2e_sum_s", "e2e_count"),
        prefill_s=ratio(sums, "prefill_sum_s", "prefill_count"),
        decoding=sums["itl_sum_s"] / sums["duration_s"],  # by Little's law
    )
