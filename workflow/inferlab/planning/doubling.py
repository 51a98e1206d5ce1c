"""What a sudden doubling of the traffic does to a fleet that scales itself."""

from dataclasses import replace

import numpy as np

from inferlab.records.tables import Row
from inferlab.scenario.attainment import each_window, within, worst_strain
from inferlab.scenario.cycle import QUARTER_S, doubled, quarter_from, shares_of_the_peak
from inferlab.search.evaluate import Evaluation, evaluate
from inferlab.serving.scaling import DAY_HOURS, HOUR_S

JUDGED_S, MINUTE_S = 600, 60
LEAST_WATCHED_S, WATCHED_COLD_STARTS = 1800, 4


def doubling_columns(day: Evaluation) -> Row:
    """From where the traffic is nearest half its peak, since the maximum is not meant for more than the peak."""
    scenario, policy = day.scenario, day.scenario.deployment.autoscale
    assert policy
    load, shares = scenario.offered.load, shares_of_the_peak(scenario.offered.load)
    began_s = float(np.argmin(np.abs(shares - 0.5)) / len(shares) * load.arrival_s[-1])
    steady, watched_s = (
        quarter_from(load, began_s),
        max(LEAST_WATCHED_S, WATCHED_COLD_STARTS * policy.cold_start_s),
    )
    if not (sudden := doubled(steady, QUARTER_S, QUARTER_S + watched_s)) or not sudden.is_counted().any():
        return {}
    then = min(day.outcome.syncs, key=lambda each: abs(each.time_s - began_s))
    hour = ((policy.start_hour or 0) + began_s / HOUR_S) % DAY_HOURS
    start = {"start_replicas": then.ready, "start_hour": hour}
    offered = scenario.offered._replace(load=sudden)
    replay = evaluate(replace(scenario.with_autoscale(policy.model_copy(update=start)), offered=offered))
    requests, objectives = replay.outcome.counted, scenario.objectives
    missed_s = [
        minute["arrival_s"][~within(minute, objectives.request_limits_s())].max(
            initial=minute["arrival_s"][0]
        )
        for minute in each_window(requests, MINUTE_S)
        if worst_strain(minute, objectives) > 1
    ]
    recovery_s = max(missed_s, default=QUARTER_S) - QUARTER_S
    is_early = requests["arrival_s"] < max(QUARTER_S + JUDGED_S, requests["arrival_s"].min() + 1)
    return {
        "doubling_from_per_s": steady.rate_per_s(),
        "doubling_attainment_pct": 100 * within(requests, objectives.request_limits_s())[is_early].mean(),
        "doubling_watched_s": watched_s,
        "doubling_recovery_s": round(recovery_s) if recovery_s < watched_s - 2 * MINUTE_S else None,
    }
