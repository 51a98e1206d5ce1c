"""How much headroom a fleet has, and what happens on launch day."""

from dataclasses import replace
from typing import NamedTuple

from inferlab.report.basis import fit_weaknesses
from inferlab.report.decision import Brief, Decision, Origin, Rank, Table
from inferlab.report.explorer import Explorer, explorer_of
from inferlab.report.ledger import Cited, Source
from inferlab.report.section import Column, Exhibit, Section, estimate_of, table_of
from inferlab.report.text import code
from inferlab.studies.replay.confirmed_peak import real_load_weaknesses, real_loads_of
from inferlab.studies.replay.decisions import Replays, not_known, subject_of_replay, with_its_basis
from inferlab.studies.replay.figures import headroom_figure
from inferlab.studies.replay.logged import with_what_was_logged, with_what_was_metered
from inferlab.studies.replay.slos import Stated, slo_columns
from inferlab.studies.replay.what_if_decision import Fleet, verdict_of

MOST_MULTIPLES, MOST_SIZES = 4, 3  # on the first page
A_DAY_S = 23 * 3600  # a day's log ends a little early


class _Tables(NamedTuple):
    name: str
    headroom: Source
    scenarios: Source
    doubled: Source
    curve: Source

    @property
    def objectives(self) -> Stated:
        stated: Stated = self.headroom.stamp["spec"]["objectives"]
        return stated

    @property
    def figure(self) -> str:
        return f"headroom-{self.name}"


def _fleet(tables: _Tables) -> Fleet:
    sizes, spec, ledger = tables.headroom.rows(), tables.headroom.stamp["spec"], tables.headroom.ledger
    fit = f"timings/{spec['timings']}/fit"
    is_as_logged = (
        ledger.has(fit)
        and ledger.has(f"timings/{spec['timings']}/log")
        and not ledger.source(fit).row().has("replicas")
    )
    return Fleet(
        sizes,
        tables.scenarios.rows(replicas=sizes[0]["replicas"]),
        spec["traffic_multiples"] if spec["is_launch_stated"] else [],
        "such deployment" if is_as_logged else "replica",
    )


def _outcome(row: Cited) -> str:
    return row.yes_no("sustained") + (", overloaded" if row["overloaded"] else "")


def _outcomes(tables: _Tables) -> dict[str, Column]:
    columns: dict[str, Column] = {
        **slo_columns(tables.objectives),
        "Meets the SLOs": _outcome,
        "Replicas needed": "replicas_needed",
    }
    is_priced = tables.headroom.rows()[0].has("cost_per_hour")
    return columns | ({"Hourly cost of those needed": "cost_per_hour_needed"} if is_priced else {})


def _scenario_table(tables: _Tables, fleet: Fleet) -> Table:
    """Those that a reader would ask about first."""
    own, asked = fleet.today["replicas"], tables.headroom.stamp["spec"]["fleet_sizes"]
    others = [row for row in fleet.scenarios if row["traffic_times"] != 1][-MOST_MULTIPLES:]
    resized = [
        row
        for size in sorted(set(asked) - {own, own - 1})[-MOST_SIZES:]
        for row in tables.scenarios.rows(replicas=size, traffic_times=fleet.launch_times())
    ]
    by_case = {
        (row.values.get("prompt_times", 1), row["traffic_times"], row["replicas"]): row
        for row in [
            *tables.doubled,
            *tables.scenarios.rows(traffic_times=1, replicas=own - 1),
            *others,
            *resized,
        ]
    }
    rows = [
        *tables.scenarios.rows(traffic_times=1, replicas=own),
        *(by_case[case] for case in sorted(by_case)),
    ]

    def label(row: Cited) -> str:
        if row.values.get("prompt_times", 1) > 1:
            return "Prompts twice as long"
        traffic = "Today's peak" if row["traffic_times"] == 1 else f"{row.number('traffic_times')} the peak"
        if row["traffic_times"] == 1 and row["replicas"] == own - 1:
            return "One replica lost"
        return (
            traffic
            if row["replicas"] == own
            else f"{traffic}, {'more' if row['replicas'] > own else 'fewer'} replicas"
        )

    columns: dict[str, Column] = {"Scenario": label, "Traffic": "rate_per_s", "Replicas": "replicas"}
    return table_of(rows, columns | _outcomes(tables))


def _doubt(tables: _Tables, fleet: Fleet) -> str:
    sentences = []
    if needs := [row for row in fleet.scenarios if row.has("replicas_needed")]:
        sentences.append(
            "The replicas needed include no spare. As far as the latency model holds, they meet the SLOs with a "
            f"probability of {needs[0].number('confidence_pct')}."
        )
    buys = [
        row for row in (fleet.peak(), fleet.launch()) if row and row.has("gpus_to_add") and row["gpus_to_add"]
    ]
    if not fleet.today["gpus_are_known"] and (buys or fleet.today.has("cost_per_hour")):
        sentences.append(f"Each {fleet.unit} is counted as one GPU.")
    if fleet.today.has("trace_duration_s") and fleet.today["trace_duration_s"] < A_DAY_S:
        sentences.append(
            f"Today's peak is taken from only {fleet.today.number('trace_duration_s')} of traffic."
        )
    if tables.headroom.stamp["spec"]["deployment"].get("autoscale"):
        sentences.append("The autoscaler is taken to be at its maximum.")
    # An upper bound on the capacity is no ground for a probability.
    return " ".join(sentences[bool(needs and fleet.is_upper_bound()) :])


def _evidence(today: Cited) -> list[str]:
    peak = "The peak is the traffic as it was given"
    if today.has("peak_at_s"):
        peak = f"The peak is the traffic's busiest five minutes or more, from {today.number('peak_at_s')} on"
    if today.has("skipped"):
        return [f"The capacity was measured with real loads. {peak}."]
    sentences = [
        f"An estimate, from the latency model {today.name('timings')}. {peak}, simulated as if it lasted."
    ]
    if today.has("is_confirmed"):
        sentences.append(
            "Each scenario's traffic was scaled by the predicted capacity over the measured one."
        )
    return sentences


def _decision(replays: Replays, tables: _Tables, is_one_of_many: bool) -> Decision:
    fleet, name = _fleet(tables), code(tables.name)
    today, question = fleet.today, f"How much headroom does {name} have?"
    subject = subject_of_replay(replays, today, tables.headroom.name)
    real_loads = real_loads_of(replays.ledger, tables.name)
    tested = real_load_weaknesses(real_loads) if real_loads else []
    if today.has("skipped") and not today.has("headroom_times"):
        what = f"The headroom of {name}" if is_one_of_many else "The headroom"
        unknown = not_known(today, question, subject, what, f"It was skipped: {today.quote('skipped')}.")
        brief = unknown.brief._replace(rank=Rank.ORDER, objectives=tables.objectives, figure=tables.figure)
        return replace(unknown, brief=brief, weaknesses=[*unknown.weaknesses, *tested])
    verdict, origin = verdict_of(fleet), Origin.BOTH if today.has("is_confirmed") else Origin.ESTIMATED
    sentence = " ".join(verdict.sentences)
    brief = Brief(
        f"{name}: {sentence}" if is_one_of_many else sentence,
        origin,
        doubt=_doubt(tables, fleet),
        verdict=verdict.headline,
        rank=verdict.rank,
        objectives=tables.objectives,
        figure=tables.figure,
    )
    decision = Decision(
        question=question,
        subject=subject,
        brief=brief,
        answer=f"**{verdict.headline}.** {sentence}" if today["gate_passed"] else sentence,
        evidence=[*_evidence(today), *filter(None, [brief.doubt])],
        weaknesses=[*tested, *fit_weaknesses(today)],
        rests_on=[real_loads.source.name] if real_loads else [],
    )
    if today.has("skipped"):
        return replace(decision, brief=brief._replace(origin=Origin.MEASURED))
    brief = brief._replace(table=_scenario_table(tables, fleet))
    return with_its_basis(replays, today, replace(decision, brief=brief))


def _explorer(tables: _Tables, today: Cited) -> Explorer:
    measures: dict[str, Column] = {
        "Meets the SLOs": _outcome,
        "Request rate": lambda row: row.number("rate_per_s"),
        "Replicas needed": lambda row: row.number("replicas_needed"),
        **slo_columns(tables.objectives),
    }
    if today.has("cost_per_hour"):
        measures["Hourly cost"] = "cost_per_hour"
    return explorer_of(
        f"What other traffic and other fleet sizes would do to {code(tables.name)}, estimated. An overloaded fleet "
        "has no steady latency.",
        tables.scenarios,
        {"Traffic, times today's peak": "traffic_times", "Replicas": "replicas"},
        measures,
        lambda row: row["traffic_times"] == 1 and row["replicas"] == today["replicas"],
    )


def _add_exhibits(result: Section, tables: _Tables) -> None:
    name, sizes = code(tables.name), [row for row in tables.headroom if not row.has("skipped")]
    if not sizes:
        return
    multiples = tables.headroom.stamp["spec"]["traffic_multiples"]
    result.add_figure(
        tables.figure,
        "Estimated latency as the traffic grows. In the shaded range, today's fleet misses the SLOs.",
        headroom_figure(tables.curve.frame, tables.headroom.frame, multiples, tables.objectives),
        tables.curve,
        tables.headroom,
    )
    by_size: dict[str, Column] = {
        "Replicas": "replicas",
        "Highest rate": estimate_of("rate", "_per_s"),
        "Times today's peak": estimate_of("headroom", "_times"),
    }
    result.add_table(f"The headroom of {name}.", sizes, by_size)
    caption, sources = f"The main scenarios of {name}, estimated.", [tables.scenarios, tables.doubled]
    result.exhibits.append(Exhibit(caption, sources, *_scenario_table(tables, _fleet(tables))))
    result.add_explorer(_explorer(tables, sizes[0]))


def add_what_if(result: Section, replays: Replays, name: str, is_one_of_many: bool) -> None:
    folder, source = f"replay/what_if/{name}", replays.ledger.source
    tables = _Tables(
        name,
        source(f"{folder}/headroom", "replicas"),
        source(f"{folder}/scenarios", "traffic_times", "replicas"),
        source(f"{folder}/doubled", "traffic_times", "prompt_times", "replicas"),
        source(f"{folder}/curve"),
    )
    today = tables.headroom.rows()[0]
    decision = with_what_was_metered(_decision(replays, tables, is_one_of_many), today)
    is_own_log = tables.headroom.stamp["spec"]["log_loads"] is not None
    result.decisions.append(with_what_was_logged(decision, today, tables.objectives, is_own_log))
    _add_exhibits(result, tables)
