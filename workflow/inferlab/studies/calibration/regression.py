"""A first fit, with no replay: the work that a request waited for is rebuilt from the other requests' times.

Between its first and its last token lie as many steps as it has further tokens. They also decoded whoever else was
running, and prefilled whoever got a first token meanwhile.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from inferlab.studies.calibration.stretches import decoding
from inferlab.timings.learned.costs import EARLY_TOKENS, MANY_TOKENS, Costs
from inferlab.timings.settings import ServerLimits

MOST_OF_A_SIZE = 600
NOISE, REWEIGHTINGS = 0.05, 8
# Pulls a cost that the requests say nothing about to 0, and is too weak to move any other.
RIDGE = 0.003
TERMS = {name: index for index, name in enumerate(Costs._fields)}
ALL_TERMS = np.ones(len(TERMS), bool)
PLAIN_TERMS = np.array([name not in (*EARLY_TOKENS, "decoding") for name in TERMS])
CLEARLY_BETTER = 0.8  # a ratio of losses


class Equations(NamedTuple):
    shares: np.ndarray
    """Equations by terms: each amount of work over the time that was measured, so that true costs give 1."""
    weights: np.ndarray
    """They sum to 1."""
    most: np.ndarray
    """What each cost could be at worst, on any hardware on which a step takes as long as here."""


def _work(**amounts: np.ndarray | float) -> np.ndarray:
    columns = np.broadcast_arrays(*(amounts.get(name, 0.0) for name in Costs._fields))
    return np.stack(columns, axis=1)


def _early_tokens(tokens: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.clip(tokens, after, last) - after for name, (after, last) in EARLY_TOKENS.items()}


def decode_work(batch: np.ndarray, cached: np.ndarray) -> np.ndarray:
    """Of one step."""
    return _work(
        step=1.0,
        token=batch,
        decoding=np.minimum(batch, 1),
        decode=batch,
        many_tokens=np.maximum(0, batch - MANY_TOKENS),
        cached=cached,
        **_early_tokens(batch),
    )


def prefill_work(requests: pd.DataFrame, batch: np.ndarray, limits: ServerLimits) -> np.ndarray:
    """What each prompt adds to the steps that it is part of."""
    prompt = requests["prompt_tokens"].to_numpy(float)
    cached = np.minimum(requests["cached_tokens"].fillna(limits.shared_prefix_tokens), prompt - 1).to_numpy()
    new = prompt - cached
    chunks = np.ceil(new / np.maximum(1, limits.max_num_batched_tokens - batch))
    without, with_it = _early_tokens(batch), _early_tokens(batch + new / chunks)
    return _work(
        token=new,
        many_tokens=np.maximum(0, new - chunks * np.maximum(0, MANY_TOKENS - batch)),
        chunk=chunks,
        attention=new * (cached + new / 2),
        cached=chunks * cached + (chunks - 1) * new / 2,
        **{name: chunks * (with_it[name] - without[name]) for name in EARLY_TOKENS},
    )


def _mean_while_decoding(requests: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    first_s, ended_s = requests["first_s"].to_numpy(), requests["ended_s"].to_numpy()
    moments_s = np.sort(np.concatenate([first_s, ended_s]))
    integral = np.append(0, np.cumsum(decoding(requests, moments_s, weights)[:-1] * np.diff(moments_s)))
    during = np.interp(ended_s, moments_s, integral) - np.interp(first_s, moments_s, integral)
    return np.asarray(np.maximum(weights, during / np.maximum(ended_s - first_s, 1e-9)))


def _prefilled_while_decoding(requests: pd.DataFrame, prefills: np.ndarray) -> np.ndarray:
    """Prompts are taken in turn, each from its arrival or the last one's first token until its own."""
    first_s = requests["first_s"].to_numpy()
    order = np.argsort(first_s)
    began_s = np.maximum(requests["arrival_s"].to_numpy()[order], np.append(-np.inf, first_s[order][:-1]))
    knots_s = np.stack([began_s, first_s[order]], axis=1).ravel()
    done = np.cumsum(prefills[order], axis=0)
    totals = np.stack([done - prefills[order], done], axis=1).reshape(len(knots_s), -1)
    jitter_s = 0.3 * requests["tpot_s"].quantile(0.1)  # the tokens of one step do not arrive at one instant
    ends_s = first_s + jitter_s, requests["ended_s"].to_numpy() + jitter_s
    return np.stack(
        [np.interp(ends_s[1], knots_s, each) - np.interp(ends_s[0], knots_s, each) for each in totals.T], 1
    )


def _is_served_at_once(requests: pd.DataFrame, batch: np.ndarray, limits: ServerLimits) -> np.ndarray:
    """It found a seat, and no other prompt was waiting or came before its first token."""
    arrival_s, first_s = requests["arrival_s"].to_numpy(), requests["first_s"].to_numpy()
    earlier_done_s = np.append(-np.inf, np.maximum.accumulate(first_s)[:-1])
    is_alone = (earlier_done_s <= arrival_s) & (np.append(arrival_s[1:], np.inf) > (arrival_s + first_s) / 2)
    return np.asarray(is_alone & (batch < limits.max_num_seqs))


def most_costs(requests: pd.DataFrame) -> np.ndarray:
    step_ms = 1e3 * requests["tpot_s"].quantile(0.1)
    quickest_ms = 1e3 * requests["ttft_s"].quantile(0.02)
    front_ms = min(quickest_ms, 500.0)
    most = Costs(
        step=1.5 * step_ms,
        token=step_ms / 2,
        decoding=1.5 * step_ms,
        decode=step_ms,
        token_2=step_ms,
        tokens_to_4=step_ms / 2,
        tokens_to_8=step_ms / 4,
        tokens_to_32=step_ms / 8,
        many_tokens=step_ms / 64,
        chunk=2 * step_ms,
        attention=step_ms / 2e4,
        cached=step_ms / 1e3,
        request=front_ms,
        prompt_token=min(0.02, front_ms / requests["prompt_tokens"].quantile(0.02)),
    )
    return np.array(most)


def _by_batch_size(rows: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the rows, and their weights. A rare batch size is all that tells a step's cost from a sequence's,
    so it counts for more than its share."""
    sizes = np.floor(2 * np.log2(batch[rows])).astype(int)
    kept, weights = [rows[:0]], [np.empty(0)]
    for size in np.unique(sizes):
        own = rows[sizes == size]
        kept.append(own[:: 1 + len(own) // MOST_OF_A_SIZE])
        weights.append(np.full(len(kept[-1]), np.sqrt(min(len(own), MOST_OF_A_SIZE)) / len(kept[-1])))
    return np.concatenate(kept), np.concatenate(weights)


def _work_of(requests: pd.DataFrame, limits: ServerLimits) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each request: its prompt, its mean decoding step, and all that lay between its first and its last token."""
    contexts = (requests["prompt_tokens"] + requests["output_tokens"] / 2).to_numpy()
    prefills = prefill_work(requests, decoding(requests, requests["arrival_s"].to_numpy()).round(), limits)
    batches = _mean_while_decoding(requests, np.ones(len(requests)))
    steps = decode_work(batches, _mean_while_decoding(requests, contexts))
    later_tokens = requests["output_tokens"].to_numpy() - 1
    return prefills, steps, later_tokens[:, None] * steps + _prefilled_while_decoding(requests, prefills)


def work_between_tokens(requests: pd.DataFrame, limits: ServerLimits) -> np.ndarray:
    return _work_of(requests, limits)[2]


def equations_of(requests: pd.DataFrame, limits: ServerLimits, is_async: bool) -> Equations:
    """Of the requests that are not held out. The others still count as load."""
    arrival_s, ones = requests["arrival_s"].to_numpy(), np.ones(len(requests))
    contexts = (requests["prompt_tokens"] + requests["output_tokens"] / 2).to_numpy()
    found = decoding(requests, arrival_s).round()
    prefills, steps, decodes = _work_of(requests, limits)
    later_tokens = requests["output_tokens"].to_numpy() - 1

    # It waits for the rest of the step that is running, and for the next too if that is already scheduled.
    waits = prefills[:, TERMS["chunk"]] + (found > 0) * (1.5 if is_async else 0.5)
    firsts = waits[:, None] * decode_work(found, decoding(requests, arrival_s, contexts)) + prefills
    firsts += _work(request=ones, prompt_token=requests["prompt_tokens"].to_numpy())

    is_fitted, shares, weights = ~(requests["held_out"] | requests["is_context"]).to_numpy(), [], []
    for work, took_s, batch, is_known in (
        (decodes, requests["e2e_s"] - requests["ttft_s"], steps[:, TERMS["decode"]], later_tokens > 0),
        (firsts, requests["ttft_s"], found + 1, _is_served_at_once(requests, found, limits)),
    ):
        rows, own_weights = _by_batch_size(np.flatnonzero(is_known & is_fitted & (took_s > 0)), batch)
        shares.append(work[rows] / (1e3 * took_s.to_numpy()[rows, None]))
        weights.append(own_weights)
    every = np.concatenate(weights)
    return Equations(np.concatenate(shares), every / every.sum(), most_costs(requests))


def robust_weights(errors: np.ndarray, least_scale: float = NOISE) -> np.ndarray:
    """Cauchy's, on the errors' own scale: a stall counts for next to nothing."""
    scale = max(least_scale, 2 * float(np.median(np.abs(errors))))
    return np.asarray(1 / (1 + (errors / scale) ** 2))


def solve(rows: np.ndarray, targets: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Non-negative least squares, in units of each cost's largest value. Where that is 0, so is the cost."""
    ridge = RIDGE * np.eye(len(most))
    scaled, _ = nnls(np.vstack([rows * most, ridge]), np.append(targets, np.zeros(len(most))), maxiter=1000)
    return np.asarray(scaled * most)


class Regression(NamedTuple):
    costs: np.ndarray
    sensitivity: np.ndarray
    """A square matrix. With a change of the costs, the norm of its product is the relative change in the times."""
    loss: float
    most: np.ndarray
    is_free: np.ndarray
    """The other costs stay at 0."""


def loss_of(errors: np.ndarray, weights: np.ndarray | None = None, scale: float = NOISE) -> float:
    return float(np.average(np.log1p((errors / scale) ** 2), weights=weights))


def regress(equations: Equations, is_free: np.ndarray) -> Regression:
    shares, weights, most = equations
    # A row with far too many tokens for its time would otherwise decide the first round alone.
    lengths = np.linalg.norm(shares * most, axis=1)
    trust = np.minimum(1, np.median(lengths) / lengths) ** 2
    for _ in range(REWEIGHTINGS):
        roots = np.sqrt(weights * trust / (weights @ trust))
        costs = solve(shares * roots[:, None], roots, most * is_free)
        errors = np.log(np.maximum(shares @ costs, 1e-9))
        trust = robust_weights(errors) ** 2
    square = np.zeros((len(most), len(most)))
    upper = np.linalg.qr(shares * roots[:, None], mode="r")
    square[: len(upper)] = upper
    return Regression(costs, square, loss_of(errors, weights), most, is_free)


def regress_sparingly(equations: Equations) -> Regression:
    """In a narrow log, a step's early tokens or its decoding would stand in for the step itself, and light loads
    come out too quick. So they are used only if they fit clearly better."""
    every = regress(equations, ALL_TERMS)
    plain = regress(equations, PLAIN_TERMS)
    return every if every.loss < CLEARLY_BETTER * plain.loss else plain
