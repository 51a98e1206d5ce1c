"""How much headroom a fleet has, and what happens on launch day."""

from inferlab.report.basis import fit_weaknesses
from inferlab.report.decision import Brief, Decision, Origin
from inferlab.report.ledger import Cited, Source
from inferlab.report.section import Column, Section
from inferlab.report.text import code, stated_objectives
from inferlab.studies.replay.decisions import Replays, not_known, subject_of_replay, with_its_basis
from inferlab.studies.replay.logged import with_what_was_logged, with_what_was_metered


def _fleet(row: Cited) -> str:
    return f"{row.number('replicas')} replicas" if row["replicas"] > 1 else "the deployment"


def _headroom(rows: list[Cited], stated: str) -> str:
    today, peak = rows[0], f"today's peak of {rows[0].number('peak_per_s')}"
    if not today.has("headroom_times"):
        return f"No load on {_fleet(today)} meets {stated}, so there is no headroom."
    times = today.estimate("headroom", "_times")
    if today["headroom_times"] < 1:
        return f"There is no headroom: {_fleet(today)} can carry only {times} {peak} within {stated}."
    sentence = f"Within {stated}, {_fleet(today)} can carry {times} {peak}"
    lost = next((row for row in rows if row["replicas"] == today["replicas"] - 1), None)
    if lost and lost.has("headroom_times"):
        sentence += f", and {lost.estimate('headroom', '_times')} with one replica lost"
    return f"{sentence}."


def _launch_day(row: Cited) -> str:
    lead = f"At {row.number('traffic_times')} the peak"
    needed = row["replicas_needed"] if row.has("replicas_needed") else None
    if row["sustained"] and needed and needed <= row["replicas"]:
        return f"{lead}, the objectives hold."
    outcome = "hold only if the estimate is right" if row["sustained"] else "fail"
    if not needed:
        return f"{lead}, the objectives {outcome}."
    unit = "replicas" if row["replicas"] > 1 else "such deployments"
    return f"{lead}, the objectives {outcome}: run {row.number('replicas_needed')} {unit}."


def _decision(replays: Replays, name: str, headroom: Source, scenarios: Source) -> Decision:
    today = (rows := headroom.rows())[0]
    question, subject = (
        f"How much headroom has {code(name)}?",
        subject_of_replay(replays, today, headroom.name),
    )
    stated = stated_objectives(objectives := headroom.stamp["spec"]["objectives"])
    if today.has("skipped"):
        why = f"It was skipped: {today.quote('skipped')}."
        unknown = not_known(today, question, subject, f"The headroom of {code(name)}", why)
        return with_what_was_logged(unknown, today, objectives)
    own = scenarios.rows(replicas=today["replicas"])
    asked = [_launch_day(row) for row in own if row["traffic_times"] != 1 or not row["sustained"]]
    peak = "The peak is the traffic as it was given."
    if today.has("peak_at_s"):
        peak = f"The peak is the traffic's busiest five minutes or more, from {today.number('peak_at_s')} on."
    is_scaled = headroom.stamp["spec"]["deployment"].get("autoscale")
    doubt = "That is once the autoscaler has reached its maximum." if is_scaled else ""
    decision = Decision(
        question=question,
        subject=subject,
        brief=Brief(" ".join([_headroom(rows, stated), *asked[-2:]]), Origin.ESTIMATED, doubt),
        answer=" ".join([f"**{_headroom(rows, stated)}**", *asked, doubt]).strip(),
        evidence=[
            f"An estimate, on the timings {today.name('timings')}. {peak} It is replayed as if it lasted.",
            f"The replicas that are needed hold with a probability of {own[0].number('confidence_pct')}, as in a plan.",
        ],
        weaknesses=fit_weaknesses(today),
        rests_on=[],
    )
    return with_what_was_logged(with_its_basis(replays, today, decision), today, objectives)


def add_what_if(result: Section, replays: Replays, name: str) -> None:
    headroom = replays.ledger.source(f"replay/what_if/{name}/headroom", "replicas")
    scenarios = replays.ledger.source(f"replay/what_if/{name}/scenarios", "traffic_times", "replicas")
    decision = _decision(replays, name, headroom, scenarios)
    result.decisions.append(with_what_was_metered(decision, headroom.rows()[0]))
    by_size: dict[str, Column] = {
        "Replicas": "replicas",
        "Highest rate": lambda row: row.estimate("rate", "_per_s"),
        "Against today's peak": lambda row: row.estimate("headroom", "_times"),
    }
    result.add_table(
        f"The headroom of {code(name)}.", [row for row in headroom if not row.has("skipped")], by_size
    )
    columns: dict[str, Column] = {
        "Traffic, against today's peak": "traffic_times",
        "Rate": "rate_per_s",
        "Replicas": "replicas",
        "Objectives hold": lambda row: (
            row.yes_no("sustained") + (", overloaded" if row["overloaded"] else "")
        ),
        "Within the limits": "attainment_pct",
        "TTFT, p90": "p90_ttft_s",
        "TPOT, p90": "p90_tpot_s",
        "Replicas needed": "replicas_needed",
    }
    result.add_table(
        f"What other traffic and other fleets would do to {code(name)}, estimated.", scenarios, columns
    )
