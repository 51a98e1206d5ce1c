"""What real loads show of a server's peak: it lies between one that was sustained and one that was not."""

import math

import pandas as pd

from inferlab.intervals import Estimate
from inferlab.records.tables import Row
from inferlab.scenario.scenario import Scenario
from inferlab.studies.calibration.expected_peak import (
    LEAST_LOADS,
    ExpectedPeak,
    ample_confirm_s,
    expected_peak,
)
from inferlab.studies.calibration.peak_load import PeakLoad

WIDEST_BRACKET, LEAST_SERVED_PCT = 1.3, 90
MOST_SHORTFALL = 1.15  # of a load's own rate, against the traffic that it stands for
INTERVAL = "the bracket between two loads, widened by the traffic's 95% interval"
TOO_UNLIKE = "the server is too unlike its latency model to tell what the loads mean for sustained traffic"
HARDER_LOADS = (
    "real loads are harder than this traffic, as when it shares prefixes, so they cannot reach its peak"
)
NO_TELLING_LOAD = "no time window of the traffic begins to miss the SLOs near the peak, so none can test it"


def bracket(loads: list[Row]) -> tuple[Row | None, Row | None]:
    """The fastest load that was sustained with no slower one missed, and the slowest that was missed."""
    by_rate = sorted(loads, key=lambda each: each["rate_per_s"])
    first_miss = next((place for place, each in enumerate(by_rate) if not each["sustained"]), len(loads))
    met, missed = by_rate[:first_miss], by_rate[first_miss:]
    return met[-1] if met else None, missed[0] if missed else None


def is_of_an_earlier_release(load: Row) -> bool:
    """Its loads had as few as ten requests, on a server that began idle."""
    return bool(pd.isna(load.get("duration_s")))


def with_prediction(load: Row, scenario: Scenario) -> Row:
    if is_of_an_earlier_release(load) or scenario.why_not():
        return load
    replayed = PeakLoad.of(load).replay(scenario)
    return load | {
        "predicted_attainment_pct": replayed.attainment_pct(),
        "predicted_ttft_s": replayed.requests["ttft_s"].mean(),
        "predicted_tpot_s": replayed.requests["tpot_s"].mean(),
    }


def _why_untold(loads: list[Row], expected: ExpectedPeak, confirm_s: float) -> str | None:
    """Where the loads say nothing of the server's peak."""
    load_s, missed = expected.load_s(), bracket(loads)[1]
    ample = f"confirm_s: {ample_confirm_s(load_s)}"
    if any(map(is_of_an_earlier_release, loads)):
        how = "--forcerun confirm_peak" if LEAST_LOADS * load_s <= confirm_s else ample
        return f"its loads are from an earlier release, and were too short to be conclusive; run again with {how}"
    if not loads and LEAST_LOADS * load_s > confirm_s:
        return (
            f"a conclusive load has {expected.load.counted_requests()} requests and takes {load_s:.0f} s, and "
            f"at least {LEAST_LOADS} are needed; {ample} would do"
        )
    if not loads:
        return f"no load ended within confirm_s; try confirm_s: {ample_confirm_s(confirm_s)}"
    if any(each["served_tokens_pct"] < LEAST_SERVED_PCT for each in loads):
        return "the server cut the prompts or ended its answers early, so the loads were lighter than the traffic"
    if missed and not missed["server_missed"]:
        if missed["not_sent"]:
            return "the load needs more requests in flight than max_concurrency allows"
        return "too many answers came at once, from a proxy's buffer or a busy client"
    return None


def _judged(loads: list[Row], expected: ExpectedPeak, confirm_s: float) -> Row:
    if why := _why_untold(loads, expected, confirm_s):
        return {"unconfirmed": why}
    met, missed = (each and each["rate_per_s"] for each in bracket(loads))
    slowest_s = max(each["duration_s"] for each in loads)
    more = f"try confirm_s: {10 * math.ceil(confirm_s / 10) + ample_confirm_s(slowest_s)}"
    if not met:
        why = f"the server missed the SLOs at every rate tried, so its peak is lower; {more}"
        return {"unconfirmed": why, "missed_at_per_s": missed}
    if not (least := expected.lasting_per_s(met)):
        return {"unconfirmed": TOO_UNLIKE}
    confirmed = min(met, least.value)
    row = {"met_at_per_s": met, "missed_above_per_s": missed, "at_least_per_s": confirmed}
    if not missed:
        why = f"the server met the SLOs at every rate tried, so its peak is higher; {more}"
        return row | {"unconfirmed": why}
    if missed > WIDEST_BRACKET * met:
        return row | {"unconfirmed": f"the loads that it did and did not sustain are too far apart; {more}"}
    row["measured_edge_per_s"] = math.sqrt(met * missed)
    if least.value > MOST_SHORTFALL * met:
        return row | {"unconfirmed": HARDER_LOADS}
    if not (most := expected.lasting_per_s(missed)):
        return row | {"unconfirmed": TOO_UNLIKE}
    peak = Estimate(confirmed, min(confirmed, least.low), max(confirmed, most.high))
    error_pct = 100 * (expected.peak_per_s / confirmed - 1)
    return row | peak.columns("confirmed", "_per_s") | {"interval": INTERVAL, "error_pct": error_pct}


def confirmation(loads: list[Row], scenario: Scenario, peak_per_s: float, confirm_s: float) -> Row:
    """A confirmed rate is never above that of a load that was sent and sustained."""
    sent = next((PeakLoad.of(each) for each in loads if not is_of_an_earlier_release(each)), None)
    expected = expected_peak(scenario, peak_per_s, confirm_s, sent)
    row = _judged(loads, expected, confirm_s) if expected else {"unconfirmed": NO_TELLING_LOAD}
    if scenario.why_not():
        return row | {"error_pct": None}
    return row | {"predicted_per_s": peak_per_s, "predicted_edge_per_s": expected and expected.edge_per_s}
