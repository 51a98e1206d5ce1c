"""Why no fleet of a GPU meets the objectives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inferlab.scenario.objectives import Goal
from inferlab.scenario.scenario import Scenario
from inferlab.search.evaluate import Evaluation, alone, evaluate
from inferlab.search.fleet_size import most_replicas, screen_of


def _reached_s(evaluation: Evaluation, goal: Goal, metric: str) -> float:
    if goal.share_pct is None:
        return float(np.nanmean(evaluation.outcome.counted[metric]))
    return evaluation.percentiles_s(metric, [goal.share_pct / 100])[0]


def _reached(evaluation: Evaluation) -> list[tuple[float, str]]:
    """For each limit: what was reached over what was asked, and that in words."""
    found = []
    for goal in evaluation.scenario.objectives.goals():
        for metric, limit in goal.limits_s.items():
            seconds = _reached_s(evaluation, goal, metric)
            statistic = goal.statistic() or f"p{goal.share_pct:g}"
            found.append((float(np.nan_to_num(seconds / limit)), f"a {statistic} {metric} of {seconds:.3g}"))
    return found


def why_never_met(candidates: Sequence[Scenario]) -> str | None:
    """If none meets the objectives even with each request alone, which no size of fleet improves on."""
    ignored = {"max_num_seqs", "replicas", "routing"}
    distinct = {each.deployment.model_dump_json(exclude=ignored): each for each in candidates}.values()
    likeliest = sorted(
        distinct, key=lambda each: (-each.deployment.tensor_parallel, -each.server.max_num_batched_tokens)
    )
    screen = screen_of(candidates[0])
    for offered in (screen,) if screen is candidates[0].offered else (screen, candidates[0].offered):
        if any(
            evaluate(alone(replace(each, offered=offered)), most_strain=1).strain <= 1 for each in likeliest
        ):
            return None
    idle = [evaluate(alone(replace(each, offered=screen))) for each in likeliest]
    nearest = min(idle, key=lambda each: (each.rejected_pct(), max(_reached(each), default=(0, ""))[0]))
    scenario = next(each for each in likeliest if each.deployment is nearest.scenario.deployment)
    best = evaluate(alone(scenario))
    shares = [goal.share_pct for goal in scenario.objectives.goals() if goal.share_pct]
    if best.rejected_pct() > 100 - max(shares):
        return (
            f"{best.rejected_pct():.3g}% of the requests have no tokens or are longer than the model's context or "
            f"max_model_len, {scenario.server.max_model_len:,}, and would be rejected. Set cap_tokens (--cap-tokens), "
            "or choose a model with a longer context."
        )
    reached = " and ".join(words for _, words in _reached(best))
    return (
        f"No fleet of {scenario.timings.name} meets the objectives, even with each request alone on a replica. The "
        f"nearest is TP {scenario.deployment.tensor_parallel}, which then has {reached} seconds. Loosen the "
        "objectives to above that, or try a faster GPU or a lower precision."
    )


def why_too_few(candidates: Sequence[Scenario], max_gpus: int, has_stated_replicas: bool) -> str:
    name = candidates[0].timings.name
    if has_stated_replicas:
        return (
            f"None of the stated numbers of replicas of {name} carries this load within the objectives. Leave "
            "replicas out to have it searched."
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
    reason = f"No fleet of up to {max_gpus} of {name} carries this load within the objectives."
    if best := min(largest, key=lambda each: each.strain, default=None):
        reason += f" With {best.scenario.deployment.gpu_count()} GPUs, "
        if best.is_overloaded():
            reason += (
                f"its queues grow without end above about {best.saturation_per_s:.3g} requests per second."
            )
        else:
            reason += f"about {best.attainment_pct():.0f}% of the requests are within their limits."
    return f"{reason} Raise max_gpus, loosen the objectives, or try a faster GPU."
