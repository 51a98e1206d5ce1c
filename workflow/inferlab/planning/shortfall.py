"""Why no fleet meets the objectives. Each reason's first sentence has the cause and the nearest thing that works."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from inferlab.planning.settings import MOST_GPUS
from inferlab.planning.wording import card_name, gpus_of
from inferlab.report.text import LATENCY_NAMES, listed
from inferlab.scenario.demand import Demand
from inferlab.scenario.objectives import Goal, Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.search.confidence import Odds
from inferlab.search.evaluate import Evaluation, alone, evaluate
from inferlab.search.fleet_size import most_replicas, screen_of
from inferlab.serving.load import Load


class Obstacle(IntEnum):
    """The earlier, the nearer a GPU came."""

    CONFIDENCE = 0
    SIZE = 1
    SPEED = 2
    START = 3


class Shortfall(NamedTuple):
    obstacle: Obstacle
    times_too_slow: float
    reason: str
    gist: str
    """For a reader who has not seen the config."""


def cannot_start(name: str, reason: str) -> Shortfall:
    """Its gist is the reason's first sentence."""
    sentence = reason.partition(". ")[0].removesuffix(".").replace(f"of {name}", gpus_of(name))
    return Shortfall(Obstacle.START, 0, reason, f"{sentence.replace(name, card_name(name))}.")


def _why_rejected(
    load: Load, objectives: Objectives, most_tokens: int, limit: str, remedy: str
) -> Shortfall | None:
    lengths = (load.prompt_tokens + load.output_tokens)[load.is_counted()]
    is_empty = (np.minimum(load.prompt_tokens, load.output_tokens) < 1)[load.is_counted()]
    too_long, empty = np.count_nonzero((lengths > most_tokens) & ~is_empty), np.count_nonzero(is_empty)
    goals = [goal for goal in objectives.goals() if goal.share_pct]
    if too_long + empty <= min(goal.allowed_misses(len(lengths)) for goal in goals):
        return None
    asked_pct, served_pct = (
        max(goal.share_pct or 0 for goal in goals),
        100 * (1 - (too_long + empty) / len(lengths)),
    )
    cause = f"{100 * empty / len(lengths):.3g}% of the requests have no prompt or no answer"
    ways = ["take them out of the trace"]
    if too_long >= empty:
        too_long_pct = 100 * too_long / len(lengths)
        cause = f"{too_long_pct:.3g}% of the requests are longer than {limit} of {most_tokens:,} tokens"
        ways = [
            f"shorten them with cap_tokens (--cap-tokens {most_tokens})",
            remedy.format(f"{lengths.max():,}"),
        ]
    if served_pct > 50:
        ways.append(f"ask for under {math.floor(10 * served_pct) / 10:g}% of the requests")
    lead = f"No fleet can serve {asked_pct:g}% of this traffic, because {cause} and would be rejected"
    advice = "Shorten them, or allow a longer context" if too_long >= empty else "Take them out of the trace"
    gist = f"{lead.replace(limit, 'the context limit')}. {advice}."
    return Shortfall(Obstacle.START, 0, f"{lead}: {', or '.join(ways)}.", gist)


def why_rejected(
    demand: Demand, objectives: Objectives, context: int | None, stated: int | None
) -> Shortfall | None:
    """Whatever the GPU. `stated` is the user's own limit on a request."""
    load = demand.stated().load if demand.is_drawn else demand.load
    if stated and stated < (context or math.inf):
        return _why_rejected(load, objectives, stated, "the max_model_len", "raise max_model_len to {}")
    remedy = "choose a model with a context of {} tokens"
    return _why_rejected(load, objectives, context or 2**62, "the model's context", remedy)


def _reached(evaluation: Evaluation) -> list[tuple[float, Goal, str, float]]:
    """For each limit: what was reached over what was asked, its goal and metric, and the seconds."""
    found = []
    for goal in evaluation.scenario.objectives.goals():
        for metric, limit in goal.limits_s.items():
            if goal.share_pct is None:
                seconds = float(np.nanmean(evaluation.outcome.counted[metric]))
            else:
                (seconds,) = evaluation.percentiles_s(metric, [goal.share_pct / 100])
            found.append((float(np.nan_to_num(seconds / limit)), goal, metric, seconds))
    return sorted(found, key=lambda each: -each[0])


def _likeliest(candidates: Sequence[Scenario]) -> list[Scenario]:
    """Those that differ for a request that is alone. The lowest sequence cap leaves the most memory."""
    ignored = {"max_num_seqs", "max_model_len", "replicas", "routing"}
    roomiest_last = sorted(candidates, key=lambda each: each.server.max_model_len)
    distinct = {each.deployment.model_dump_json(exclude=ignored): each for each in roomiest_last}.values()
    return sorted(
        distinct, key=lambda each: (-each.deployment.tensor_parallel, -each.server.max_num_batched_tokens)
    )


def can_be_met(candidates: Sequence[Scenario]) -> bool:
    """With each request alone on a replica, which no size of fleet improves on."""
    screen, whole = screen_of(candidates[0]), candidates[0].offered
    return any(
        evaluate(alone(replace(each, offered=offered)), most_strain=1).strain <= 1
        for offered in ((screen,) if screen is whole else (screen, whole))
        for each in _likeliest(candidates)
    )


def _nearest_alone(candidates: Sequence[Scenario]) -> Evaluation:
    screen = screen_of(candidates[0])

    def distance(candidate: Scenario) -> tuple[float, float]:
        idle = evaluate(alone(replace(candidate, offered=screen)))
        return idle.rejected_pct(), max((each[0] for each in _reached(idle)), default=0)

    return evaluate(alone(min(_likeliest(candidates), key=distance)))


def _rounded_up(seconds: float) -> str:
    unit = 10 ** (math.floor(math.log10(seconds)) - 1)
    return f"{math.ceil(seconds / unit) * unit:.3g}"


def why_too_slow(candidates: Sequence[Scenario], odds: Odds, name: str) -> Shortfall:
    """For those that cannot meet the objectives with the confidence, even with each request alone."""
    best = _nearest_alone(list(map(odds.cautious, candidates)))
    scenario, asked = best.scenario, candidates[0].objectives
    remedy = "allow a higher tensor_parallel or a smaller precision, to make room for {} tokens"
    limit = f"what fits in the KV cache of {name}, a max_model_len"
    if rejected := _why_rejected(
        candidates[0].offered.load, asked, scenario.server.max_model_len, limit, remedy
    ):
        return rejected
    reached = _reached(best)
    # The cautious scenario has its TTFT limit shortened, so the ratio is what carries over to the user's own.
    limits = {
        (goal.share_pct, metric): each for goal in asked.goals() for metric, each in goal.limits_s.items()
    }
    needed = listed(
        f"a {goal.statistic() or f'p{goal.share_pct:g}'} {LATENCY_NAMES[metric]} of "
        f"{_rounded_up(max(1, ratio) * limits[goal.share_pct, metric])} s"
        for ratio, goal, metric, _ in reached
        if ratio > 1 or reached[0][0] <= 1
    )
    return Shortfall(
        Obstacle.SPEED,
        reached[0][0],
        f"No fleet of {name} is fast enough, even with each request alone on a replica: the nearest is TP "
        f"{scenario.deployment.tensor_parallel}, which needs the SLOs loosened to above {needed}. A faster GPU "
        "or a lower precision may do.",
        f"No fleet of {gpus_of(name)} is fast enough, even for one request at a time. Loosen the SLOs to above "
        f"{needed}, or try a faster GPU or a lower precision.",
    )


def why_not_confident(name: str, confidence_pct: float, gpus: int, probability_pct: float) -> Shortfall:
    return Shortfall(
        Obstacle.CONFIDENCE,
        100 / max(probability_pct, 1),
        f"No fleet of {name} that was allowed meets the SLOs with a confidence of {confidence_pct:g}%: the "
        f"smallest that might just do has {gpus} GPUs, and a probability of {probability_pct:.0f}%. Loosen the "
        "SLOs, allow more GPUs, or lower confidence_pct (--confidence).",
        f"The nearest is a fleet of {gpus} {gpus_of(name)}, which meets the SLOs with a probability of "
        f"{probability_pct:.0f}%, and not the {confidence_pct:g}% that was asked for. Loosen the SLOs, allow more "
        "GPUs, or accept that risk.",
    )


def advise_more_gpus(needed: int, advice: str) -> str:
    """The advice, unless it takes a max_gpus that would be refused."""
    if needed <= MOST_GPUS:
        return advice
    return f"split the traffic between several plans (each can have {MOST_GPUS:,} GPUs)"


def why_too_few(
    candidates: Sequence[Scenario], name: str, max_gpus: int, has_stated_replicas: bool
) -> Shortfall:
    if has_stated_replicas:
        return Shortfall(
            Obstacle.SIZE,
            math.inf,
            f"None of the stated numbers of replicas of {name} carries this load within the SLOs: leave "
            "replicas out to have it searched.",
            f"None of the fleets of {gpus_of(name)} that were asked about carries this load within the SLOs.",
        )
    screen = screen_of(candidates[0])
    ways = {
        each.deployment.parallelism(): each
        for each in sorted(candidates, key=lambda each: each.server.seats())
    }
    largest = [
        evaluate(replace(each.with_replicas(replicas), offered=screen))
        for each in ways.values()
        if (replicas := most_replicas(each, max_gpus))
    ]
    reason = f"No fleet of up to {max_gpus} of {name} carries this load within the SLOs"
    gist = f"No fleet of up to {max_gpus} {gpus_of(name)} carries this load within the SLOs. Allow more GPUs."
    if not (best := min(largest, key=lambda each: (each.strain, each.utilisation()), default=None)):
        least = min(way.gpus() for way in ways)
        return Shortfall(
            Obstacle.SIZE,
            least / max_gpus,
            f"{reason}: raise max_gpus to at least {least}, for one replica.",
            gist,
        )
    gpus = best.scenario.deployment.gpu_count()
    if best.is_overloaded():
        cause = f"the queues of {gpus} grow without end above about {best.saturation_per_s:.3g} requests per second"
        saturated_gpus = math.ceil(gpus * best.utilisation())
        remedy = advise_more_gpus(saturated_gpus + 1, f"raise max_gpus to well above {saturated_gpus}")
    else:
        cause = f"on {gpus}, about {best.attainment_pct():.0f}% of the requests are within their limits"
        remedy = f"{advise_more_gpus(max_gpus + 1, 'raise max_gpus')}, loosen the SLOs, or try a faster GPU"
    return Shortfall(Obstacle.SIZE, max(1, best.utilisation()), f"{reason}, because {cause}: {remedy}.", gist)
