"""What to do about a fleet, from its headroom and its scenarios."""

from typing import NamedTuple

from inferlab.report.decision import Rank
from inferlab.report.ledger import Cited


class Verdict(NamedTuple):
    headline: str
    sentences: list[str]
    rank: Rank = Rank.ORDER


class Fleet(NamedTuple):
    """A what-if's rows."""

    sizes: list[Cited]
    """Of `headroom`, today's first."""
    scenarios: list[Cited]
    """On today's fleet, by traffic."""
    multiples: list[float]
    """Those that the user asked about."""
    unit: str
    """What there would be more of."""

    @property
    def today(self) -> Cited:
        return self.sizes[0]

    def is_upper_bound(self) -> bool:
        """A live server missed a real load below the prediction, and no load showed what it does carry."""
        return self.today.has("is_confirmed") and not self.today["is_confirmed"]

    def peak(self) -> Cited | None:
        return next((row for row in self.scenarios if row["traffic_times"] == 1), None)

    def launch_times(self) -> float:
        return max([1, *self.multiples])

    def launch(self) -> Cited | None:
        return next((row for row in self.scenarios if row["traffic_times"] == self.launch_times() > 1), None)

    def fails_today(self) -> bool:
        peak, today = self.peak(), self.today
        is_above = today.has("headroom_times") and today["headroom_times"] < 1
        return bool(is_above or (peak and not peak["sustained"]))


def _needs_more(row: Cited | None) -> bool:
    return bool(row and row.has("replicas_to_add") and row["replicas_to_add"])


def _action(fleet: Fleet, row: Cited | None) -> str:
    """It follows a headline."""
    if row and _needs_more(row):
        return f": add {'at least ' * fleet.is_upper_bound()}{row.counted('replicas_to_add', fleet.unit)}"
    if row and not row.has("replicas_needed"):
        return f", even with more {fleet.unit}s"
    return f": add {fleet.unit}s"


def _order(fleet: Fleet, row: Cited) -> str:
    """What that traffic takes, and what that costs."""
    traffic = "Today's peak"
    if row["traffic_times"] != 1:
        traffic = f"Launch day, at {row.number('traffic_times')} today's peak,"
    if not row.has("replicas_needed"):
        return f"{traffic} misses the SLOs at every fleet size that was tried: loosen them, or use faster replicas."
    if not _needs_more(row):
        return f"{traffic} {'meets' if row['sustained'] else 'only just misses'} the SLOs on today's fleet."
    margin = " to allow for the estimate's error" if row["sustained"] else ""
    sentence = f"{traffic} needs {row.counted('replicas_needed', fleet.unit)}{margin}. "
    sentence += f"That takes {row.counted('gpus_to_add', 'more GPU')}"
    if row.has("cost_per_hour"):
        costs = row.number("cost_per_hour"), row.number("cost_per_hour_needed")
        sentence += f", and at your GPU price raises the hourly cost from {' to '.join(costs)}"
    return f"{sentence}."


def _capacity(fleet: Fleet) -> str:
    today = fleet.today
    whose = f"The fleet of {today.number('replicas')} replicas" if today["replicas"] > 1 else "The deployment"
    peak = f"today's peak of {today.number('peak_per_s')}"
    if not today.has("headroom_times"):
        return f"{whose} meets the SLOs at no request rate, let alone at {peak}."
    rate, times = today.estimate("rate", "_per_s"), today.estimate("headroom", "_times")
    if fleet.is_upper_bound():
        return f"Real loads show that the server carries less than {rate} within the SLOs, or {times} {peak}."
    sentence = f"{whose} carries up to {rate} within the SLOs"
    if today.has("is_confirmed"):
        sentence += ", as real loads confirm"
    sentence += f". That is {'only ' * (today['headroom_times'] < 1)}{times} {peak}"
    lost = next((row for row in fleet.sizes if row["replicas"] == today["replicas"] - 1), None)
    if lost and lost.has("headroom_times"):
        sentence += f", and {lost.estimate('headroom', '_times')} with one replica lost"
    return f"{sentence}."


def verdict_of(fleet: Fleet) -> Verdict:
    """Of a fleet that was simulated, or whose capacity was measured."""
    today, peak, launch = fleet.today, fleet.peak(), fleet.launch()
    capacity = _capacity(fleet)
    if fleet.fails_today():
        orders = [_order(fleet, row) for row in (peak, launch) if row]
        headline = f"Today's peak is already too much{_action(fleet, peak)}"
        if not today.has("headroom_times"):
            headline = f"The SLOs are missed at any traffic{_action(fleet, peak)}"
        return Verdict(headline, [capacity, *orders], Rank.URGENT)
    orders = [_order(fleet, row) for row in (launch, peak) if row and (row is launch or _needs_more(row))]
    sentences, headroom = [*orders, capacity], f"{today.number('headroom_times')} headroom"
    is_beyond = today.has("headroom_times") and fleet.launch_times() > max(1, today["headroom_times"])
    if not launch["sustained"] if launch else is_beyond:
        return Verdict(f"Launch day fails{_action(fleet, launch)}", sentences)
    for day, row in (("Launch day", launch), ("Today's peak", peak)):
        if _needs_more(row):
            return Verdict(f"{day} is at risk{_action(fleet, row)}", sentences)
    if fleet.is_upper_bound():
        return Verdict(f"The server has less than {headroom}: test it for longer", sentences)
    if not today.has("headroom_times"):
        return Verdict("The fleet only just meets the SLOs", orders or [capacity])
    if launch:
        return Verdict(f"Launch day holds: the fleet has {headroom}", sentences)
    return Verdict(f"{'Real loads show' if today.has('skipped') else 'The fleet has'} {headroom}", sentences)
