"""Up to which concurrency a cell's speculation pays."""

import shlex

import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.decision import Brief, Decision, Grave, Origin, Weakness
from inferlab.report.figures import COLOURS, log_axes, panels
from inferlab.report.ledger import Cited, Source
from inferlab.report.section import Column, Section, estimate_of
from inferlab.report.text import code
from inferlab.scenario.speculation import Speculation
from inferlab.search.break_even import ADDED_COST_RATIO
from inferlab.serving.engines import ENGINES
from inferlab.studies.replay.decisions import Replays, subject_of_replay, with_its_basis

NOTABLE_PREEMPTED_PCT = 1


def _figure(table: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1)
    levels = table["concurrency"]
    axes.axhline(1, color="black", linewidth=0.8)
    axes.fill_between(
        levels, table["speedup_low"], table["speedup_high"], color=COLOURS[0], alpha=0.15, linewidth=0
    )
    axes.plot(levels, table["speedup"], "o-", label="Output tokens per second")
    axes.plot(levels, table["tpot_speedup"], "x:", label="Time per output token")
    axes.set(xlabel="Concurrent requests on a replica", ylabel="Estimated speed-up (above 1 is a gain)")
    log_axes(axes, "x")
    axes.legend()
    return figure


def _at(row: Cited) -> str:
    return f"{row.estimate('speedup')} at concurrency {row.number('concurrency')}"


def _answer(rows: list[Cited], users: int | None) -> list[str]:
    first, last = rows[0], rows[-1]
    if (edge := next((row for row in rows if row["is_break_even"]), None)) is None:
        sentences = [
            f"**No break-even concurrency is reached** up to {last.number('concurrency')}, a replica's full batch."
        ]
    elif edge is first:
        sentences = ["**It pays off at no concurrency.**"]
    else:
        sentences = [
            f"**It breaks even at about {edge.number('concurrency')} concurrent requests** on a replica."
        ]
    named = [row for row in rows if row is first or row is last or row["concurrency"] == users]
    sentences.append(f"Compared with plain decoding, the throughput is {', and '.join(map(_at, named))}.")
    if unsure := [row for row in rows if row["speedup_low"] <= 1 < row["speedup"]]:
        sentences.append(
            f"From {unsure[0].number('concurrency')} on, the range includes 1, so a gain is not shown."
        )
    return sentences


def _verdict(rows: list[Cited], asked: Cited) -> str:
    if rows[0]["is_break_even"]:
        return "Leave speculative decoding off"
    if asked["speedup_low"] <= 1:
        return f"Leave speculative decoding off at concurrency {asked.number('concurrency')}, or measure it first"
    if edge := next((row for row in rows if row["is_break_even"]), None):
        return f"Use speculative decoding below {edge.number('concurrency')} concurrent requests on a replica"
    return "Use speculative decoding"


def _decision(replays: Replays, cell: Cited, table: Source) -> Decision:
    rows, spec = table.rows(), table.stamp["spec"]
    users = spec["concurrency"] // cell["replicas"] if spec["concurrency"] else None
    answer = _answer(rows, users)
    own, engine = Speculation.model_validate(spec["deployment"]["speculation"]), ENGINES[cell["engine"]]
    words = [] if rows[0]["is_break_even"] else engine.speculation_flags(own.drafting())
    flags = code(shlex.join(words)) if words else ""
    asked = next((row for row in rows if row["concurrency"] == users), rows[0])
    sentence = f"Speculative decoding gives {_at(asked)}. {answer[0].replace('**', '')}"
    brief = Brief(
        sentence,
        Origin.ESTIMATED,
        " ".join(answer[2:]),
        flags,
        _verdict(rows, asked),
        figure=f"break-even-{cell['cell']}",
    )
    if flags:
        answer.append(f"For {engine.title}, that is {flags}.")
    doubts: list[Weakness] = [
        Grave(
            "No estimate of speculation has been validated on a GPU",
            f". Its range is for drafting and verifying that add "
            f"{ADDED_COST_RATIO} times more or less to a step than estimated, at this acceptance rate.",
        )
    ]
    if crowded := next((row for row in rows if row["preempted_pct"] >= NOTABLE_PREEMPTED_PCT), None):
        doubts.append(
            f"From {crowded.number('concurrency')} on, the KV cache is full and requests are preempted."
        )
    decision = Decision(
        question=f"Does speculative decoding pay off for {cell.name('cell')}?",
        subject=subject_of_replay(replays, cell, f"replay/{cell['cell']}/trace"),
        brief=brief,
        answer=" ".join(answer),
        evidence=["An estimate, from simulations of its traffic at rising concurrency."],
        weaknesses=doubts,
        rests_on=[],
    )
    return with_its_basis(replays, cell, decision)


def add_break_even(result: Section, replays: Replays, cell: Cited) -> None:
    name = f"replay/{cell['cell']}/break_even"
    if not replays.ledger.has(name) or (table := replays.ledger.source(name, "concurrency")).frame.empty:
        return
    result.decisions.append(_decision(replays, cell, table))
    caption = f"Speculation in {cell.name('cell')} compared with plain decoding, estimated."
    result.add_figure(f"break-even-{cell['cell']}", caption, _figure(table.frame), table)
    columns: dict[str, Column] = {
        "Concurrency": "concurrency",
        "Throughput": "output_tokens_per_s",
        "Plain": "plain_output_tokens_per_s",
        "Speed-up": estimate_of("speedup"),
        "TPOT": "tpot_s",
        "Plain TPOT": "plain_tpot_s",
    }
    result.add_table(caption, table, columns)
