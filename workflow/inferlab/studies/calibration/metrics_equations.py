"""A window's mean latencies as sums of step costs.

A token waits for one step. That decodes its own request and, as an arrival finds them, the mean number of others,
and it prefills what arrived in a step's time. This is exact only for Poisson arrivals and no queue, so a replay of
the same window corrects each equation.
"""

import numpy as np
import pandas as pd

from inferlab.serving.arrays import Floats
from inferlab.serving.work import work_of
from inferlab.step import Chunk, Step
from inferlab.studies.calibration.metrics_steps import ratio
from inferlab.studies.calibration.regression import (
    TERMS,
    Equations,
    _decode_work,
    _most_costs,
    _prefill_work,
    solve,
)
from inferlab.studies.calibration.replays import Serving
from inferlab.timings.learned.costs import Costs, StepsSeen, timer_of
from inferlab.timings.pricer import StepPricer

WEIGHTS = {"tpot_s": 1.0, "prefill_s": 0.5, "ttft_s": 0.3}
ENOUGH_REQUESTS = 400
CATALOG_WEIGHT = 0.02
CATALOG_BATCHES, CATALOG_CHUNKS = (1, 4, 16, 48, 128, 256), (0, 0, 512, 2048)


def shares_of(rows: pd.DataFrame, serving: Serving) -> dict[str, Floats]:
    """By latency, windows by terms: each amount of work over the time that it took, so that true costs give 1."""
    prompts = ratio(rows, "prompt_tokens", "ttft_count").clip(lower=1)
    others = rows["decoding"].to_numpy().clip(max=serving.limits.max_num_seqs - 1)
    context = (prompts + rows["mean_output_tokens"] / 2).to_numpy()
    lengths = pd.DataFrame({"prompt_tokens": prompts, "cached_tokens": prompts * rows["hit_share"]})
    prefill = _prefill_work(lengths, others, serving.limits)
    arriving = (rows["ttft_count"] / rows["duration_s"] * rows["tpot_s"]).to_numpy()
    found, is_busy = _decode_work(others, others * context), 1 - np.exp(-others)
    own = prefill + (prefill[:, TERMS["chunk"]] + serving.is_async * is_busy)[:, None] * found
    first = own + 0.5 * is_busy[:, None] * found
    first[:, TERMS["request"]], first[:, TERMS["prompt_token"]] = 1, prompts
    token = _decode_work(others + 1, (others + 1) * context) + arriving[:, None] * prefill
    works = {"tpot_s": token, "prefill_s": own, "ttft_s": first}
    with np.errstate(divide="ignore", invalid="ignore"):
        return {name: work / (1e3 * rows[name].to_numpy()[:, None]) for name, work in works.items()}


def equations_of(
    rows: pd.DataFrame, serving: Serving, explained: dict[str, Floats] | None = None
) -> Equations:
    """`explained` is the share of each latency that its equation gives in a replay. The rest is queueing."""
    shares, weights = [], []
    for name, own in shares_of(rows, serving).items():
        # Without a replay, a long queue is told by a first token that takes far longer than usual.
        part = explained[name] if explained else np.ones(len(rows))
        trust = part if explained or name == "tpot_s" else (rows[name].quantile(0.25) / rows[name]).to_numpy()
        shares.append(own / part[:, None])
        weights.append(
            WEIGHTS[name] * trust.clip(0, 1) ** 2 * np.sqrt(rows["finished"].clip(upper=ENOUGH_REQUESTS))
        )
    every, weight = np.concatenate(shares), np.concatenate(weights)
    is_known = np.isfinite(every).all(axis=1) & (weight > 0)
    most = _most_costs(rows.assign(prompt_tokens=rows["mean_prompt_tokens"]))
    return Equations(every[is_known], weight[is_known] / weight[is_known].sum(), most)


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


def with_catalog(equations: Equations, catalog: Floats) -> Equations:
    """The catalog, scaled to the server's speed, decides what the metrics leave open."""
    costs = solve(catalog, np.ones(len(catalog)), equations.most)
    speed = np.median(equations.shares @ costs)
    weights = np.full(len(catalog), CATALOG_WEIGHT / len(catalog))
    return equations._replace(
        shares=np.vstack([equations.shares, catalog * speed]),
        weights=np.append((1 - CATALOG_WEIGHT) * equations.weights, weights),
    )
