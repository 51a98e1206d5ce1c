"""A plan's requests, and the settings by which a cell gets the same ones."""

import math
from typing import NamedTuple

import pandas as pd

from inferlab.errors import InputError
from inferlab.planning.settings import Plan
from inferlab.scenario.settings import Synthetic, Workload
from inferlab.scenario.traffic import rate_per_s
from inferlab.scenario.workload import prepare_trace

DRAWN_SECONDS, LEAST_DRAWN, MOST_DRAWN = 200, 1500, 50_000


class Traffic(NamedTuple):
    workload: Workload
    trace: pd.DataFrame


def traffic_of(plan: Plan) -> Traffic:
    stated = plan.model_dump(include={"trace", "window_s", "cap_tokens", "layout"}, exclude_defaults=True)
    if plan.rate_per_s and plan.prompt_tokens and plan.output_tokens:
        stated["synthetic"] = Synthetic(
            requests=min(MOST_DRAWN, max(LEAST_DRAWN, round(DRAWN_SECONDS * plan.rate_per_s))),
            rate_per_s=plan.rate_per_s,
            prompt_tokens=plan.prompt_tokens,
            output_tokens=plan.output_tokens,
        )
    trace = prepare_trace(plan.trace, Workload(**stated))
    if math.isnan(rate_per_s(trace)):
        raise InputError(
            f"All requests of {plan.trace} arrive at one instant, so it has no rate. Give it arrival times, or "
            "give typical lengths and a rate in its place (--prompt-tokens, --output-tokens and --rate)."
        )
    if plan.trace and plan.rate_per_s:
        stated["rate_scale"] = plan.rate_per_s / rate_per_s(trace)
        trace = trace.assign(arrival_s=trace["arrival_s"] / stated["rate_scale"])
    return Traffic(Workload(**stated), trace)
