"""A window's mean latencies as sums of step costs.

A token waits for one step. That decodes its own request and as many others as an arrival finds on average,
and it prefills what arrived in a step's time. This is exact only for Poisson arrivals and no queue, so a replay of
the same window corrects each equation.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from inferlab.serving.arrays import Flags, Floats
from inferlab.serving.work import work_of
from inferlab.step import Chunk, Step
from inferlab.studies.calibration.metrics.steps import ratio
from inferlab.studies.calibration.regression import (
    TERMS,
    Regression,
    decode_work,
    loss_of,
    most_costs,
    prefill_work,
    robust_weights,
    solve,
)
from inferlab.studies.calibration.replays import Serving
from inferlab.timings.learned.costs import Costs, StepsSeen, timer_of
from inferlab.timings.pricer import StepPricer

WEIGHTS = {"tpot_s": 1.0, "prefill_s": 0.5, "ttft_s": 0.3}
NEEDED = ["prompt_tokens", "ttft_count", "mean_output_tokens", "hit_share", "duration_s", "tpot_s"]
ENOUGH_REQUESTS, QUANTILES = 400, 9
CATALOG_WEIGHT, NOTABLE_IN_CATALOG = 0.02, 0.15  # of all equations, and of some step's time
CATALOG_BATCHES, CATALOG_CHUNKS = (1, 4, 16, 48, 128, 256), (0, 0, 512, 2048)
REWEIGHTINGS, WORST_ERROR = 8, 0.7
# Mean lengths hardly change from window to window, so the other costs would only stand in for these.
FEW_TERMS = np.array(
    [name in ("step", "token", "many_tokens", "decode", "cached", "request") for name in TERMS]
)


class Group(NamedTuple):
    """The equations of one latency."""

    shares: Floats
    weights: Floats


def _works(rows: pd.DataFrame, others: Floats, serving: Serving) -> Floats:
    """Of each latency in `WEIGHTS`, for a request that finds so many others decoding."""
    prompts = ratio(rows, "prompt_tokens", "ttft_count").clip(lower=1)
    context = (prompts + rows["mean_output_tokens"] / 2).to_numpy()
    lengths = pd.DataFrame({"prompt_tokens": prompts, "cached_tokens": prompts * rows["hit_share"]})
    prefill = prefill_work(lengths, others, serving.limits)
    arriving = (rows["ttft_count"] / rows["duration_s"] * rows["tpot_s"]).to_numpy()
    found, is_busy = decode_work(others, others * context), others > 0
    own = prefill + (prefill[:, TERMS["chunk"]] + serving.is_async * is_busy)[:, None] * found
    first = own + 0.5 * is_busy[:, None] * found
    first[:, TERMS["request"]], first[:, TERMS["prompt_token"]] = 1, prompts
    beside = prefill_work(lengths, others + 1, serving.limits)
    return np.stack(
        [decode_work(others + 1, (others + 1) * context) + arriving[:, None] * beside, own, first]
    )


def shares_of(rows: pd.DataFrame, serving: Serving) -> dict[str, Floats]:
    """By latency, windows by terms: each amount of work over the time that it took, so that true costs give 1."""
    # Some costs are not linear in the batch, so the work is averaged over quantiles of Poisson's distribution.
    means = rows["decoding"].to_numpy().clip(1e-6)
    found = np.ceil(special.pdtrik((np.arange(QUANTILES)[:, None] + 0.5) / QUANTILES, means) - 1e-9).clip(0)
    found = np.where(found.any(axis=0), found * means / found.mean(axis=0).clip(1e-9), 0)
    others = found.clip(max=serving.limits.max_num_seqs - 1).ravel()
    works = _works(pd.concat([rows[NEEDED]] * QUANTILES), others, serving)
    works = works.reshape(len(WEIGHTS), QUANTILES, len(rows), -1).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            name: work / (1e3 * rows[name].to_numpy()[:, None])
            for name, work in zip(WEIGHTS, works, strict=True)
        }


def _groups(rows: pd.DataFrame, serving: Serving, explained: dict[str, Floats] | None) -> list[Group]:
    groups = []
    for name, own in shares_of(rows, serving).items():
        part = explained[name] if explained else np.ones(len(rows))
        # Without a replay, a long queue is told by a first token that takes far longer than usual.
        trust = part if explained or name == "tpot_s" else (rows[name].quantile(0.25) / rows[name]).to_numpy()
        weights = trust.clip(0, 1) ** 2 * np.sqrt(rows["finished"].to_numpy().clip(max=ENOUGH_REQUESTS))
        if (is_known := np.isfinite(own).all(axis=1) & (part > 0) & (weights > 0)).any():
            groups.append(Group(own[is_known] / part[is_known, None], WEIGHTS[name] * weights[is_known]))
    return groups


def catalog_shares(pricer: StepPricer, context: int) -> Floats:
    """Steps of all sizes as the catalog prices them."""
    units = [timer_of(Costs(*row), StepsSeen(0, 0, 0)) for row in (1e3 * np.eye(len(TERMS))).tolist()]
    steps = [
        Step([Chunk(tokens, 0)] if tokens else [], [context] * batch)
        for batch in CATALOG_BATCHES
        for tokens in CATALOG_CHUNKS
    ]
    return np.array(
        [[unit.ms(work_of(step)) / 1e3 / pricer.price(step).ms for unit in units] for step in steps]
    )


def _catalog_group(catalog: Floats, costs: Floats, groups: list[Group]) -> Group:
    """Scaled to the server's speed, it decides what the metrics leave open."""
    speed = np.median(groups[0].shares @ costs)
    weight = CATALOG_WEIGHT * sum(each.weights.sum() for each in groups)
    return Group(catalog * speed, np.full(len(catalog), weight / len(catalog)))


def regressed(
    rows: pd.DataFrame,
    serving: Serving,
    is_free: Flags,
    explained: dict[str, Floats] | None = None,
    catalog: Floats | None = None,
) -> Regression:
    """`explained` is the share of each latency that its equation gives in a replay. The rest is queueing.

    First tokens scatter far more than later ones, so each group has its own scale for what is an outlier.
    """
    most = most_costs(rows.assign(prompt_tokens=rows["mean_prompt_tokens"]))
    groups = _groups(rows, serving, explained)
    if catalog is not None:
        # Each of its steps decodes, so that cost cannot be told from the step's own.
        listed = solve(catalog, np.ones(len(catalog)), most * (np.arange(len(most)) != TERMS["decoding"]))
        groups.append(_catalog_group(catalog, listed, groups))
        is_free = is_free | ((catalog * listed).max(axis=0) > NOTABLE_IN_CATALOG)
    shares, weights = (np.concatenate(each) for each in zip(*groups, strict=True))
    ends = np.cumsum([len(each.weights) for each in groups])[:-1]
    errors, trust = np.zeros(len(weights)), np.ones(len(weights))
    for _ in range(REWEIGHTINGS):  # Gauss and Newton's steps on the logarithms
        roots = np.sqrt(weights * trust / (weights @ trust))
        slopes = shares * (roots * np.exp(-errors))[:, None]
        costs = solve(slopes, roots * (1 - errors), most * is_free)
        errors = np.log(np.maximum(shares @ costs, 1e-9)).clip(-WORST_ERROR, WORST_ERROR)
        trust = np.concatenate([robust_weights(each) for each in np.split(errors, ends)])
    square = np.linalg.qr(np.vstack([slopes, np.zeros((len(most), len(most)))])).R
    return Regression(costs, square, loss_of(errors, weights), most, is_free)
