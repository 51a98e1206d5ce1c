"""Made-up traffic that rises and falls."""

import numpy as np
import pandas as pd


def traffic(rate_at, hours, seed=0, prompts=(3000, 6000), outputs=(40, 300)):
    """`rate_at` takes the share of the time that has passed."""
    rng, seconds = np.random.default_rng(seed), 3600 * hours
    most = rate_at(np.linspace(0, 1, 1000)).max()
    times_s = np.sort(rng.uniform(0, seconds, rng.poisson(most * seconds)))
    times_s = times_s[rng.uniform(0, most, len(times_s)) < rate_at(times_s / seconds)]
    lengths = {"prompt_tokens": prompts, "output_tokens": outputs}
    return pd.DataFrame(
        {"arrival_s": times_s} | {name: rng.integers(*ends, len(times_s)) for name, ends in lengths.items()}
    )


def hill(trough, peak):
    return lambda share: trough + (peak - trough) * (1 - np.cos(2 * np.pi * share)) / 2


def worst_hour_pct(run, ttft_s, tpot_s):
    requests = run.requests
    is_within = (requests["ttft_s"] <= ttft_s) & (requests["tpot_s"] <= tpot_s)
    return 100 * is_within.groupby(requests["arrival_s"] // 3600).mean().min()
