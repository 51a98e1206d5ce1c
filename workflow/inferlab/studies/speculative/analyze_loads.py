"""Each setting against plain decoding at the same concurrency."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inferlab.intervals import Estimate, jackknife
from inferlab.records.tables import Row

LOAD = ["concurrency", "method", "k"]
NORMAL_95 = float(special.ndtri(0.975))


def step_noise(costs: pd.DataFrame) -> float:
    """How far one and the same step's time varies on this machine, as a share of it."""
    logs = np.log(costs["time_ms"]).groupby([costs[name] for name in ("model", "sequences", "tokens")])
    return float(np.sqrt(logs.var().mean()))


def _sums(requests: pd.DataFrame) -> pd.DataFrame:
    tokens = requests["token_ids"].map(len)
    own = {"tokens": tokens, "share_s": requests["share_s"], "decoded": tokens - 1}
    own["decoding_s"] = requests["e2e_s"] - requests["ttft_s"]
    return pd.DataFrame(own).groupby(requests["prompt_id"]).sum()


def _noise_of_sum(steps: pd.DataFrame, noise: float) -> float:
    return float(noise * np.sqrt((steps["time_s"] ** 2).sum()) / steps["time_s"].sum())


def _widened(estimate: Estimate, noise: float) -> Estimate:
    """Requests in one batch share their steps, so their spread hides the noise of those steps."""
    ratio = np.exp(np.hypot(np.log(estimate.high / estimate.value), NORMAL_95 * noise))
    return Estimate(estimate.value, estimate.value / ratio, estimate.value * ratio)


def _rate(sums: pd.DataFrame, above: str, below: str, noise: float) -> Estimate:
    return _widened(jackknife(sums, lambda total: total[above] / total[below], log=True), noise)


def _speedup(paired: pd.DataFrame, tokens: str, seconds: str, noise: float) -> Estimate:
    def ratio(total: Any) -> Any:
        plain_rate = total[f"plain_{tokens}"] / total[f"plain_{seconds}"]
        return total[tokens] / total[seconds] / plain_rate

    return _widened(jackknife(paired, ratio, log=True), noise)


def _answers(requests: pd.DataFrame) -> dict[tuple[str, int], list[int]]:
    return {(each.prompt_id, each.repeat): list(each.token_ids) for each in requests.itertuples()}


def _compared(ours: pd.DataFrame, plain: pd.DataFrame, our_noise: float, plain_noise: float) -> Row:
    paired = _sums(ours).join(_sums(plain).add_prefix("plain_"))
    noise = float(np.hypot(our_noise, plain_noise))
    return {
        "requests": len(ours),
        "mean_in_flight": ours["e2e_s"].sum() / ours["share_s"].sum(),
        **_rate(paired, "decoding_s", "decoded", our_noise).columns("tpot", "_s"),
        **_rate(paired, "plain_decoding_s", "plain_decoded", plain_noise).columns("plain_tpot", "_s"),
        **_rate(paired, "tokens", "share_s", our_noise).columns("output", "_tokens_per_s"),
        **_rate(paired, "plain_tokens", "plain_share_s", plain_noise).columns(
            "plain_output", "_tokens_per_s"
        ),
        **_speedup(paired, "tokens", "share_s", noise).columns("measured_speedup"),
        **_speedup(paired, "decoded", "decoding_s", noise).columns("tpot_speedup"),
    }


def under_load(
    requests: pd.DataFrame, steps: pd.DataFrame, noise: float, predicted: pd.DataFrame, temperature: float
) -> pd.DataFrame:
    noises = {load: _noise_of_sum(own, noise) for load, own in steps.groupby(LOAD)}
    loads, rows = dict(list(requests.groupby(LOAD))), []
    for load, ours in loads.items():
        if load != (baseline := (load[0], "baseline", 0)):
            row = _compared(ours, loads[baseline], noises[load], noises[baseline])
            row["identical"] = None if temperature else _answers(ours) == _answers(loads[baseline])
            rows.append(dict(zip(LOAD, load, strict=True)) | row)
    table = pd.DataFrame(rows).merge(predicted, on=LOAD)
    levels = table.groupby("concurrency")
    table["prediction_error_pct"] = 100 * (table["predicted_speedup"] / table["measured_speedup"] - 1)
    table["tpot_prediction_error_pct"] = 100 * (table["predicted_tpot_speedup"] / table["tpot_speedup"] - 1)
    table["best"] = table.index.isin(levels["measured_speedup"].idxmax())
    table["predicted_best"] = table.index.isin(levels["predicted_speedup"].idxmax())
    shown = table[table["measured_speedup_low"] > 1]
    table["recommended"] = table.index.isin(shown.groupby("concurrency")["measured_speedup"].idxmax())
    return table
