"""Which load a server sustains within its SLOs."""

from collections.abc import Iterator

from inferlab.report.decision import (
    Brief,
    Decision,
    Grave,
    Origin,
    Table,
    Weakness,
    subject_of,
)
from inferlab.report.latencies import latency_name
from inferlab.report.ledger import ABSENT, Cited, Source
from inferlab.report.section import Column, table_of
from inferlab.report.text import listed, stated_objectives
from inferlab.scenario.objectives import Goal, Objectives
from inferlab.studies.concurrency.load_names import load_of
from inferlab.studies.concurrency.verdict import Verdict
from inferlab.studies.concurrency.weaknesses import health_weaknesses, length_weaknesses

NOT_KNOWN = "The load that meets the SLOs is not known"


def is_untold(load: Cited) -> bool:
    """It missed no objective, but had too few requests to show that it meets them."""
    return not load["sustained"] and not load.has("missed_objectives")


def _untold(loads: list[Cited]) -> str:
    fewest = min(loads, key=lambda row: row["requests"])
    return (
        f"No objective was missed at {listed(map(load_of, loads))}, but {fewest.number('requests')} requests cannot "
        f"show that they hold: that takes {fewest.number('requests_needed')}."
    )


def _more_requests(loads: list[Cited]) -> str:
    if min(loads, key=lambda row: row["requests"])["kind"] == "trace":
        return "Give a longer trace."
    return "Raise `concurrency.generation.requests` to that, or leave it out."


def _missed(load: Cited) -> str:
    """From settings such as `ttft_s.p99` and `attainment_pct`."""
    settings = (each.partition(".") for each in load["missed_objectives"].split(", "))
    return listed(
        f"the limit on {latency_name(metric, statistic)}" if statistic else "the share of requests"
        for metric, _, statistic in settings
    )


def _lighter_failures(row: Cited, loads: Source, is_plain: bool) -> list[Grave]:
    failing = [each for each in loads.rows(kind=row["kind"]) if each.has("missed_objectives")]
    lighter = [each for each in failing if each["offered"] < row["offered"]]
    if not lighter:
        return []

    def how(each: Cited) -> str:
        return f"{each.number('attainment_pct')} met them" if is_plain else f"it missed {_missed(each)}"

    failed = listed(f"{load_of(each)} ({how(each)})" for each in lighter)
    return [
        Grave(
            "A lighter load failed",
            f": {failed}. So no range of loads is shown to be safe; a cold start or a stall "
            "can cause this, so measure again.",
        )
    ]


def _limited(load: Cited, goals: list[Goal], latencies: Source | None) -> list[tuple[Cited, float]]:
    """Each statistic that an objective limits, as measured under that load, with its limit."""
    return [
        (row, limit)
        for goal in goals
        for metric, limit in goal.limits_s.items()
        if latencies
        for row in latencies.rows(load=load["load"], metric=metric, statistic=goal.statistic())
    ]


def _measured(load: Cited, limited: list[tuple[Cited, float]]) -> str:
    values = listed(
        f"the {latency_name(row['metric'], row['statistic'])} was {row.estimate('value', '_s')}"
        for row, _ in limited
    )
    return f" At {load_of(load)}, {values}." if values else ""


def _why_missed(load: Cited, limited: list[tuple[Cited, float]]) -> str:
    """Where a missed statistic is shown within its limit."""
    missed = [each.split(".", 1) for each in load["missed_objectives"].split(", ")]
    if not any(
        [row["metric"], row["statistic"]] in missed and row["value_s"] <= limit for row, limit in limited
    ):
        return ""
    return (
        " The objectives are stricter than these values: a request that failed or could not be timed counts against "
        "them, and the requests on both sides of a percentile must be within its limit."
    )


def _too_few(load: Cited, share: Goal, limited: list[tuple[Cited, float]]) -> Iterator[Grave]:
    # A limit on a low percentile lowers the attainment too, which then says nothing of this goal.
    tells = not limited or (share.limits_s and load["attainment_pct"] >= share.share_pct)
    if tells and load["attainment_low_pct"] < share.share_pct:
        yield Grave("The requests are too few to be sure", " that the share which meets them is on target.")
    if unsure := [
        f"the {latency_name(row['metric'], row['statistic'])}"
        for row, limit in limited
        if not row.has("value_high_s") or row["value_high_s"] > limit
    ]:
        yield Grave("The requests are too few to be sure", f" of {listed(unsure)}.")


def objectives_met(load: Cited) -> str:
    if not load.has("attainment_pct"):
        return ABSENT
    return "too few requests to tell" if is_untold(load) else load.yes_no("sustained")


def _loads_table(loads: Source, objectives: Objectives, latencies: Source | None) -> Table:
    def latency(metric: str, statistic: str) -> Column:
        def cell(load: Cited) -> str:
            rows = latencies.rows(load=load["load"], metric=metric, statistic=statistic) if latencies else []
            return rows[0].number("value_s") + "†" * bool(rows[0]["too_few"]) if rows else ABSENT

        return cell

    columns: dict[str, Column] = {"Load": load_of, "Throughput": "output_tokens_per_s"}
    for metric, statistic in objectives.shown_statistics().items():
        columns[latency_name(metric, statistic)] = latency(metric, statistic)
    return table_of(loads, columns | {"SLOs met": objectives_met})


def load_decisions(
    loads: Source, on_server: str, latencies: Source | None = None, figure: str = ""
) -> list[Decision]:
    objectives, every = loads.stamp["spec"]["objectives"], loads.rows()
    share, *by_statistic = Objectives(**objectives).goals()

    def decision(verdict: Verdict, *doubts: Weakness) -> Decision:
        return Decision(
            question=f"Which concurrency or rate meets the SLOs{on_server}?",
            subject=subject_of(loads.stamp, "made-up prompts"),
            brief=Brief(
                verdict.answer,
                Origin.MEASURED,
                verdict=verdict.headline,
                objectives=objectives,
                table=_loads_table(loads, Objectives(**objectives), latencies),
                figure=figure,
            ),
            answer=f"**{verdict.answer}**",
            evidence=[f"The SLOs are {stated_objectives(objectives)}.", verdict.evidence],
            weaknesses=[*length_weaknesses(every), *doubts, *health_weaknesses(every)],
            rests_on=[loads.name],
        )

    def met(row: Cited) -> str:
        return f"{row.estimate('attainment', '_pct')} of {row.number('requests')} requests"

    not_known = f"It is not known which load meets the SLOs{on_server}."
    if not all(row.has("attainment_pct") for row in every):
        why = "The server does not count its tokens, so there is no TPOT. Set `objectives.tpot_s` to null."
        return [decision(Verdict(NOT_KNOWN, not_known, why))]
    tried = f"The loads tried were {listed(map(load_of, every))}."
    rows = [row for row in every if row["highest_sustained"] or (row["kind"] == "trace" and row["sustained"])]
    untold = [row for row in every if is_untold(row)]
    if untold and not rows:
        return [
            decision(
                Verdict(
                    "Send more requests to tell",
                    f"{not_known} {_untold(untold)}",
                    f"{tried} {_more_requests(untold)}",
                )
            )
        ]
    if not rows and every:
        best = max(every, key=lambda row: row["attainment_pct"])
        nearest = f"at best {met(best)} are within their limits, at {load_of(best)}"
        if by_statistic:  # a share of the requests does not show whether a percentile or a mean holds
            best = min(every, key=lambda row: (row["missed_objectives"].count(","), -row["attainment_pct"]))
            nearest = f"the nearest, {load_of(best)}, misses {_missed(best)}"
            limited = _limited(best, by_statistic, latencies)
            tried += _measured(best, limited) + _why_missed(best, limited)
        is_hidden = (objectives["ttft_s"] or objectives["tpot_s"]) and all(row["held_back"] for row in every)
        none = f"None of the loads tried{on_server} meets the SLOs: {nearest}."
        if is_hidden:
            return [decision(Verdict(NOT_KNOWN, not_known, tried))]
        return [decision(Verdict("No load that was tried meets the SLOs", none, tried))]
    decisions = []
    for row in rows:
        doubts = _lighter_failures(row, loads, is_plain=not by_statistic)
        reach = "" if doubts or row["kind"] == "trace" else "up to "
        limited = _limited(row, by_statistic, latencies)
        if by_statistic:
            holds, evidence = (
                f"over {row.number('requests')} requests, it meets the SLOs",
                _measured(row, limited),
            )
        else:
            holds = f"{met(row)} are within the SLOs' limits"
            evidence = f" At this one, {row.number('goodput_per_s')} met every objective."
        answer = f"The deployment sustains {reach}{load_of(row)}{on_server}: {holds}."
        if untold:
            evidence += f" {_untold(untold)} {_more_requests(untold)}"
        verdict = Verdict(f"It meets the SLOs at {reach}{load_of(row)}", answer, tried + evidence)
        decisions.append(decision(verdict, *doubts, *_too_few(row, share, limited)))
    return decisions
