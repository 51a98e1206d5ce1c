"""The section, where the study ran on the user's two servers."""

import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.decision import Brief, Decision, Grave, Origin, Weakness, files_of, subject_of
from inferlab.report.figures import COLOURS, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.section import Column, Section, estimate_of
from inferlab.report.text import code
from inferlab.studies.speculative.decision import (
    QUESTION,
    RULE,
    SPEEDUPS,
    TITLE,
    Advice,
    lay_out,
    plot_measured,
)

SPEEDUPS_TABLE = "speculative/server_speedups"
METHOD = (
    "At each concurrency, both servers got the same prompts in pairs of short loads, and went first in turn. Intervals "
    f"are across prompts and across pairs. {RULE} The acceptance rate is accepted over drafted tokens, and falls as "
    "drafts grow longer. α leaves out the drafted tokens after a rejection, which were never judged."
)
UNFAIR = {
    "other_model": "The two servers serve different models",
    "not_speculation": "The sweep does not show what speculation gains",
    "other_clients": "The servers were not idle",
}
NOTABLE_CUT_PCT, NOTABLE_CACHED_PCT = 50, 10


def _figure(table: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1)
    plot_measured(axes, table["concurrency"], table, COLOURS[0], "Measured")
    lay_out(axes, table["concurrency"], table[["measured_speedup"]])
    return figure


def _acceptance(table: Source) -> str | Grave:
    row = next((row for row in table if row.has("tokens_per_step")), None)
    if row is None:
        return Grave(
            "The speculating server's acceptance is not known",
            f": {table.rows()[0].quote('acceptance_note')}.",
        )
    rate = (
        f", and {row.number('accepted_pct')} of the drafted tokens were accepted"
        if row.has("accepted_pct")
        else ""
    )
    alpha = f" That is α = {row.number('alpha')}." if row.has("alpha") else ""
    return (
        f"By the server's own counts at concurrency {row.number('concurrency')}, a step of the target model gave a "
        f"request {row.number('tokens_per_step')} tokens{rate}.{alpha}"
    )


def _answers(table: Source) -> str | Grave:
    rows = table.rows()
    if not rows[0].has("changed_pct"):
        return "Sampled answers cannot be compared. Set `temperature: 0` to see whether greedy ones change."
    if not any(row["changed_pct"] for row in rows):
        return "Every greedy answer of the speculating server equals the plain server's."
    is_steady = not any(row["plain_changed_pct"] for row in rows)
    beyond = [row for row in rows if row["changed_low_pct"] > row["plain_changed_high_pct"]]
    # Nothing is batched at concurrency 1, so a steady plain server is a control there.
    alone = [row for row in rows[:1] if row["changed_pct"] and not row["plain_changed_pct"]]
    row = max(beyond or alone or rows, key=lambda row: row["changed_pct"])
    shares = (
        f"At concurrency {row.number('concurrency')}, {row.estimate('changed', '_pct')} of the speculating server's "
        f"answers differ from the plain server's first, and {row.estimate('plain_changed', '_pct')} of its own."
    )
    if is_steady or beyond or alone:
        return Grave(
            "Greedy answers change with speculation",
            f". {shares} Below float32, a near tie can round either way.",
        )
    return f"Greedy answers vary even without speculation, and no further change is shown. {shares}"


def _weaknesses(doubts: Cited, table: Source, is_launched: bool) -> list[Weakness]:
    weaknesses: list[Weakness] = [
        Grave(lead, f": {doubts.quote(name)}.") for name, lead in UNFAIR.items() if doubts.has(name)
    ]
    if doubts.has("other_settings"):
        weaknesses.append(
            Grave("The servers differ in more than speculation", f": {doubts.quote('other_settings')}.")
        )
    if doubts["max_num_seqs"] < table.frame["concurrency"].max():
        weaknesses.append(
            Grave(
                f"A server runs at most {doubts.number('max_num_seqs')} requests at once",
                ", so higher levels only queue.",
            )
        )
    if doubts["cached_pct"] > NOTABLE_CACHED_PCT:
        weaknesses.append(
            Grave(
                f"The prefix cache served {doubts.number('cached_pct')} of the prompt tokens",
                ", since prompts are "
                "repeated, which overstates the effect of speculation. Set each server's `flavor`.",
            )
        )
    if doubts["cut_pct"] > NOTABLE_CUT_PCT:
        weaknesses.append(
            f"`max_new_tokens` cut {doubts.number('cut_pct')} of the answers short. Longer ones give decoding, and so "
            "the gain or the loss, a larger share of the time."
        )
    if not is_launched:
        weaknesses.append(
            "A server does not show its draft model or its number of drafted tokens. After restarting one with "
            "others, give `--forcerun measure_on_servers`."
        )
    return weaknesses


def _decision(ledger: Ledger, table: Source) -> Decision:
    stamp, doubts = (
        ledger.stamp("speculative/server_requests"),
        ledger.source("speculative/server_doubts").row(),
    )
    speculating, plain = (code(table.stamp["spec"][role]) for role in ("speculating", "plain"))
    advice = Advice(table, lambda row: f"the speculation of {speculating}")
    answer, brief = advice.answer(), advice.brief()
    evidence = [f"Measured on {speculating} against {plain}, with the prompts' own time included."]
    if unfair := next((lead for name, lead in UNFAIR.items() if doubts.has(name)), None):
        ratios = (
            f"{row.estimate('measured_speedup')} at concurrency {row.number('concurrency')}" for row in table
        )
        brief = Brief(
            f"{unfair}, so there is no recommendation.", Origin.MEASURED, verdict="Compare like with like"
        )
        sides = f"The throughput of {speculating} over that of {plain}"
        answer = f"**{brief.sentence}** {sides} is {', '.join(ratios)}."
    weaknesses = _weaknesses(doubts, table, bool(stamp["spec"]["server"]["launch"])) + advice.weaknesses()
    for found in [_acceptance(table), *([] if doubts.has("other_model") else [_answers(table)])]:
        if isinstance(found, Grave):
            weaknesses.append(found)
        else:
            evidence.append(found)
    return Decision(
        question=QUESTION,
        subject=subject_of(stamp, files_of(stamp, "the prompts")),
        brief=brief,
        answer=answer,
        evidence=evidence,
        weaknesses=weaknesses,
        rests_on=["speculative/server_requests"],
    )


def server_section(ledger: Ledger) -> Section:
    result, table = Section(TITLE, METHOD), ledger.source(SPEEDUPS_TABLE, "concurrency")
    result.decisions.append(_decision(ledger, table))
    result.add_figure(
        "speculative", "Speed-up against concurrency, where above 1 pays.", _figure(table.frame), table
    )
    level: dict[str, Column] = {"Concurrency": "concurrency"}
    result.add_table(
        "Throughput and time per output token (TPOT) against the plain server.", table, level | SPEEDUPS
    )
    causes: dict[str, Column] = {
        "Tokens per step": "tokens_per_step",
        "Acceptance rate": "accepted_pct",
        "α": "alpha",
        "Answers changed": estimate_of("changed", "_pct"),
        "Changed on the plain server": estimate_of("plain_changed", "_pct"),
    }
    caption = (
        "Acceptance by the server's counts, and greedy answers that differ from the plain server's first."
    )
    result.add_table(caption, table, level | causes)
    noted = {row["acceptance_note"]: row for row in table if row.has("acceptance_note")}
    result.notes += [
        f"Some figures of acceptance are missing, since {row.quote('acceptance_note')}."
        for row in noted.values()
    ]
    return result
