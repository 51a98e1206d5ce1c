"""A production log's fit: its replicas, their routing, and the speed that they have today."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.formats.request_logs import FAILED
from inferlab.records.tables import Row, records
from inferlab.studies.calibration.limits import USUAL_BUDGET, USUAL_SEQS, fullest_batch, require_within_cap
from inferlab.studies.calibration.logged_routing import routing_of
from inferlab.studies.calibration.pooled import as_replayed, solve_pooled
from inferlab.studies.calibration.replays import Serving, beside_replay
from inferlab.studies.calibration.served import by_replica, pieces_of
from inferlab.studies.calibration.sharing import nested_answers
from inferlab.studies.calibration.solving import Solved, solve_requests
from inferlab.studies.calibration.speeds import Change, last_change, slowdowns_of
from inferlab.studies.calibration.stretches import on_one_clock, timed
from inferlab.timings.learned.settings import Fitting
from inferlab.timings.settings import ServerLimits

MOST_FITTED, MOST_POOLED, MOST_REPLAYED_REPLICAS = 30_000, 12_000, 8
LEAST_NAMED = 0.95  # of the served requests, or else their replicas are taken as unknown
LEAST_PRESENT, MOST_CHANGES = 60, 2
LEAST_EXPECTED_OVERTAKING, FAR_FEWER = 15, 0.15
SEVERAL_SERVERS = (
    "answers overtake each other, which on one server they cannot; if several served the log, state their number as "
    "replicas (in a Python call, logged_replicas) or name each in a replica column, and if it speculates, state "
    "speculates: true"
)


class Attempt(NamedTuple):
    solved: Solved
    usual: ServerLimits
    every: pd.DataFrame
    """The requests that were fitted or held out, as they were logged."""


class LogFit(NamedTuple):
    attempt: Attempt
    columns: Row
    replicas: list[Row]
    doubts: list[str]
    refusal: str | None
    """Why it fails validation, however well it replays its requests."""


def _attempt(served: pd.DataFrame, known: dict[str, int], pooled: int, routing: str | None) -> Attempt:
    """`pooled` is the number of replicas behind each lane."""
    every = on_one_clock(pieces_of(served, MOST_POOLED if pooled > 1 else MOST_FITTED))
    if "max_num_seqs" in known:
        require_within_cap(timed(every), known["max_num_seqs"], pooled)
    usual = ServerLimits(max(USUAL_SEQS, 2 * fullest_batch(timed(every)) // pooled), USUAL_BUDGET)
    serving, unknown = Serving(usual, is_async=False).with_limits(**known), {*ServerLimits._fields} - {*known}
    if pooled == 1:
        return Attempt(solve_requests(every, serving, unknown, is_probed=False), usual, every)
    serving = serving._replace(replicas=pooled, routing=routing or "random")
    return Attempt(solve_pooled(every, serving, unknown if routing else unknown | {"routing"}), usual, every)


def _change_in(attempt: Attempt) -> Change | None:
    """Several loads have no common clock."""
    every, best = attempt.every, attempt.solved.best
    if every["load"].nunique() > 1:
        return None
    whole = every.assign(sent_s=every["arrival_s"], is_scored=~every["is_context"])
    return last_change(beside_replay(whole, best.refined.costs, best.serving))


def _present(
    served: pd.DataFrame, known: dict[str, int], pooled: int, routing: str | None
) -> tuple[Attempt, Change | None, str | None]:
    """The fit since the last change of speed, that change, and why the fit is not of the present."""
    attempt, last = _attempt(served, known, pooled, routing), None
    for _ in range(MOST_CHANGES):
        if not (change := _change_in(attempt)):
            return attempt, last, None
        last, is_past = change, served["arrival_s"] < change.at_s
        if (count := int((~is_past & ~served["is_context"]).sum())) < LEAST_PRESENT:
            refusal = (
                f"the server's speed changed {change.at_s:,.0f} s into the log, as after a restart, and the {count} "
                "requests since then are too few to fit; log for longer"
            )
            return attempt, change, refusal
        has_ended = served["arrival_s"] + served["e2e_s"].fillna(0) < change.at_s
        served = served.assign(is_context=served["is_context"] | is_past)[~has_ended]
        attempt = _attempt(served, known, pooled, routing)
    keeps_changing = (
        "the server's speed changes again and again in the log; fit a time in which it was steady"
    )
    return attempt, last, keeps_changing if _change_in(attempt) else None


def _is_one_server(attempt: Attempt) -> bool:
    """Though several were stated: their replay has many answers that overtake others, and the log next to none."""
    expected = nested_answers(as_replayed(attempt.every, attempt.solved.best))
    is_telling = expected.overtaking >= LEAST_EXPECTED_OVERTAKING and expected.shows_several_servers()
    return is_telling and nested_answers(attempt.every).share() < FAR_FEWER * expected.share()


def _replica_rows(served: pd.DataFrame, slowdowns: pd.Series, weights: pd.Series) -> list[Row]:
    """Those that serve first, and of them the one that gives way first."""
    timed_ones = served[~served["is_context"]]
    tpot_s = (timed_ones["e2e_s"] - timed_ones["ttft_s"]) / (timed_ones["output_tokens"] - 1).replace(
        0, np.nan
    )
    rows = pd.DataFrame(
        {
            "requests": served.groupby("replica").size(),
            "slowdown_times": slowdowns,
            "traffic_times": weights,
            "median_ttft_s": timed_ones["ttft_s"].groupby(timed_ones["replica"]).median(),
            "median_tpot_s": tpot_s.groupby(timed_ones["replica"]).median(),
        }
    ).fillna({"slowdown_times": 1.0})
    rows = rows.assign(
        is_serving=rows["traffic_times"].notna(), strain=rows["slowdown_times"] * rows["traffic_times"]
    )
    rows = rows.sort_values("strain", ascending=False, kind="stable").drop(columns="strain")
    return records(rows.reset_index(names="replica"))


def _most_at_once(served: pd.DataFrame) -> int:
    """A replica that overlaps with its successor only briefly is not counted twice."""
    alive = served.groupby(["load", "replica"])["arrival_s"].agg(["min", "max"])
    counts = [
        np.searchsorted(np.sort(alive["min"][load]), own, "right")
        - np.searchsorted(np.sort(alive["max"][load]), own)
        for load, own in served.groupby("load")["arrival_s"]
    ]
    return int(np.quantile(np.concatenate(counts), 0.9, method="lower"))


def with_failures(replicas: list[Row], log: pd.DataFrame) -> list[Row]:
    """A replica that failed every request served none, and is known only from these."""
    if not replicas:
        return []
    failed_pct = 100 * (log["left_out"] == FAILED).groupby(log["replica"]).mean()
    rows = {name: {"replica": name, "requests": 0, "is_serving": False} for name in failed_pct.index}
    own = {each["replica"]: each for each in replicas}
    return [row | {"failed_pct": failed_pct[name]} for name, row in (own | rows | own).items()]


def _named_fleet(
    served: pd.DataFrame, known: dict[str, int], settings: Fitting
) -> tuple[LogFit, Change | None]:
    slowdowns = slowdowns_of(served, ServerLimits(USUAL_SEQS, USUAL_BUDGET)._replace(**known))
    routed, typical = routing_of(served), served[served["replica"].map(slowdowns).fillna(1) == 1]
    attempt, change, refusal = _present(by_replica(typical), known, 1, None)
    rows, doubts = _replica_rows(served, slowdowns, routed.weights), []
    serving = [each for each in rows if each["is_serving"]]
    if routed.is_clumped and not settings.routing:
        doubts.append(
            "requests reach a replica in runs, as with sticky connections, which is worse than the random routing "
            "that is simulated"
        )
    if settings.replicas and settings.replicas != len(serving):
        doubts.append(
            f"replicas states {settings.replicas}, and the log ends with {len(serving)}, so check that it holds all "
            "the traffic"
        )
    columns = {
        "replicas": settings.replicas or len(serving),
        "most_replicas": _most_at_once(served),
        "routing": settings.routing or routed.routing,
        "slowdowns": [each["slowdown_times"] for each in serving],
        "weights": [each["traffic_times"] for each in serving],
    }
    return LogFit(attempt, columns, rows, doubts, refusal), change


def _unnamed_fleet(
    served: pd.DataFrame, known: dict[str, int], replicas: int | None, routing: str | None
) -> tuple[LogFit, Change | None]:
    if not replicas or replicas == 1:
        attempt, change, refusal = _present(served, known, 1, routing)
        return LogFit(attempt, {"replicas": replicas, "routing": routing}, [], [], refusal), change
    # A few replicas with their share of the requests stand for a large fleet.
    few = min(replicas, max(MOST_REPLAYED_REPLICAS, replicas * MOST_POOLED // len(served)))
    their_share = served[np.random.default_rng(0).random(len(served)) < few / replicas]
    attempt, change, refusal = _present(their_share, known, few, routing)
    if _is_one_server(attempt):
        refusal = (
            f"replicas states {replicas}, but the log's answers advance together as on a single server; give the "
            "log of the whole fleet, or state replicas: 1"
        )
    doubt = (
        f"the log does not name each request's replica, so its {replicas} replicas are taken to be alike, and only "
        "the distribution of their latencies was fitted; a replica column gives a surer fit"
    )
    columns = {"replicas": replicas, "routing": attempt.solved.best.serving.routing}
    return LogFit(attempt, columns, [], [doubt], refusal), change


def fit_log(served: pd.DataFrame, known: dict[str, int], settings: Fitting, speculates: bool) -> LogFit:
    names = served.get("replica", pd.Series(None, served.index))
    named = names.nunique() if names.notna().mean() >= LEAST_NAMED else 0
    if named > 1:
        fit, change = _named_fleet(served[names.notna()], known, settings)
    else:  # one name for several stated replicas is that of their load balancer
        fit, change = _unnamed_fleet(served, known, settings.replicas or named or None, settings.routing)
    attempt, columns, doubts, refusal = fit.attempt, dict(fit.columns), list(fit.doubts), fit.refusal
    # Speculation gives answers several tokens in a step.
    is_one = attempt.solved.best.serving.replicas == 1 and not speculates
    if is_one and nested_answers(attempt.every).shows_several_servers():
        refusal = SEVERAL_SERVERS
        if names.notna().any() and not named:
            refusal += f"; the log's replica column was not used, since {names.isna().mean():.0%} of its rows are empty"
    elif not columns["replicas"]:
        doubts.append(
            "the log does not name its replicas, so answers are for all that served it, taken as one server; state "
            "replicas if there were several"
        )
    if change:
        columns |= {"changed_at_s": change.at_s, "change_pct": 100 * (change.ratio - 1)}
    return LogFit(attempt, columns, fit.replicas, doubts, refusal)
