"""Each setting on the built-in engine against plain decoding at the same concurrency, and against its prediction."""

import numpy as np
import pandas as pd
from scipy import special

from inferlab.intervals import Estimate, jackknife
from inferlab.records.tables import Row
from inferlab.studies.speculative.comparison import Statistic, compared, sums, with_choices

LOAD = ["concurrency", "method", "k"]
NORMAL_95 = float(special.ndtri(0.975))


def _step_noise(costs: pd.DataFrame) -> float:
    """How far one and the same step's time varies on this machine, as a share of it."""
    logs = np.log(costs["time_ms"]).groupby([costs[name] for name in ("model", "sequences", "tokens")])
    return float(np.sqrt(logs.var().mean()))


def _noise_of_sum(steps: pd.DataFrame, noise: float) -> float:
    return float(noise * np.sqrt((steps["time_s"] ** 2).sum()) / steps["time_s"].sum())


def _every_level(runs: pd.DataFrame, requests: pd.DataFrame) -> pd.DataFrame:
    """Concurrency 1 is in `runs`."""
    ttft_s = runs["prefill_s"] + runs["draft_prefill_s"].fillna(0)
    e2e_s = runs["total_s"].where(runs["token_ids"].map(len) > 1, ttft_s)
    alone = runs.assign(concurrency=1, ttft_s=ttft_s, e2e_s=e2e_s, share_s=e2e_s)[requests.columns]
    every = pd.concat([alone, requests[requests["concurrency"] > 1]], ignore_index=True)
    return every.assign(output_tokens=every["token_ids"].map(len))


def _answers(requests: pd.DataFrame) -> dict[tuple[str, int], list[int]]:
    return {(each.prompt_id, each.repeat): list(each.token_ids) for each in requests.itertuples()}


def _compared(ours: pd.DataFrame, plain: pd.DataFrame, our_noise: float, plain_noise: float) -> Row:
    our_sums, plain_sums = (sums(each).groupby(each["prompt_id"]).sum() for each in (ours, plain))
    paired = our_sums.join(plain_sums.add_prefix("plain_"))
    total = paired.sum().astype(float)

    def estimate(statistic: Statistic) -> Estimate:
        """Requests in one batch share their steps, so their spread hides the noise of those steps."""
        found = jackknife(paired, statistic, log=True)
        if np.isnan(found.high):
            return found
        moves = [
            np.log(statistic(total * np.where(total.index.isin(times), np.exp(noise), 1)) / found.value)
            for times, noise in (
                (["share_s", "decoding_s"], our_noise),
                (["plain_share_s", "plain_decoding_s"], plain_noise),
            )
        ]
        ratio = np.exp(np.hypot(np.log(found.high / found.value), NORMAL_95 * np.hypot(*moves)))
        return Estimate(found.value, found.value / ratio, found.value * ratio)

    return {"requests": len(ours), "mean_in_flight": ours["e2e_s"].sum() / ours["share_s"].sum()} | compared(
        estimate
    )


def under_load(
    runs: pd.DataFrame,
    requests: pd.DataFrame,
    steps: pd.DataFrame,
    costs: pd.DataFrame,
    predicted: pd.DataFrame,
    temperature: float,
) -> pd.DataFrame:
    noise, batched = _step_noise(costs), steps[steps["concurrency"] > 1]
    noises = {load: _noise_of_sum(own, noise) for load, own in batched.groupby(LOAD)}
    loads, rows = dict(list(_every_level(runs, requests).groupby(LOAD))), []
    for load, ours in loads.items():
        if load != (baseline := (load[0], "baseline", 0)):
            row = _compared(ours, loads[baseline], noises.get(load, 0), noises.get(baseline, 0))
            row["identical"] = None if temperature else _answers(ours) == _answers(loads[baseline])
            rows.append(dict(zip(LOAD, load, strict=True)) | row)
    table = pd.DataFrame(rows).merge(predicted, on=LOAD)
    table["prediction_error_pct"] = 100 * (table["predicted_speedup"] / table["measured_speedup"] - 1)
    table["tpot_prediction_error_pct"] = 100 * (table["predicted_tpot_speedup"] / table["tpot_speedup"] - 1)
    table["predicted_best"] = table.index.isin(table.groupby("concurrency")["predicted_speedup"].idxmax())
    accepting = runs[runs["token_ids"].map(len) > runs["target_calls"]]
    return with_choices(table, table["method"].isin(accepting["method"]))
