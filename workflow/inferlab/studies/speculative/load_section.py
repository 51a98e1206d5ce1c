"""The part of the section that says whether speculation pays under load."""

import shlex

import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.decision import Brief, Decision, Origin, files_of, subject_of
from inferlab.report.figures import COLOURS, error_bars, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.section import Column, Section, estimate_of
from inferlab.report.text import code
from inferlab.serving.engines import INFERLAB, VLLM
from inferlab.serving.launch import Drafting

TITLES = {"draft": "Draft model", "ngram": "N-gram lookup"}
NAMES = {"draft": "the draft model", "ngram": "n-gram lookup"}
FEW_PROMPTS, NOTABLE_ERROR_PCT = 5, 10


def setting_of(row: Cited) -> str:
    return f"{NAMES[row['method']]} with k = {row.number('k')}"


def _figure(table: pd.DataFrame) -> Figure:
    methods = list(table.groupby("method"))
    figure, all_axes = panels(len(methods))
    for axes, (method, own) in zip(all_axes, methods, strict=True):
        axes.axhline(1, color="black", linewidth=0.8)
        for index, (k, rows) in enumerate(own.groupby("k")):
            colour = COLOURS[index % len(COLOURS)]
            levels = rows["concurrency"] * 1.03**index  # or their intervals would hide each other
            bars = error_bars(rows, "measured_speedup")
            axes.errorbar(
                levels, rows["measured_speedup"], bars, fmt="o-", color=colour, capsize=3, label=f"k = {k}"
            )
            axes.plot(levels, rows["predicted_speedup"], "x:", color=colour, markersize=7)
        levels = sorted(set(own["concurrency"]))
        axes.set(title=TITLES[method], xlabel="Concurrent requests", xscale="log")
        axes.set_xticks(levels, labels=map(str, levels))
        axes.set_xlim(min(levels) / 1.4, max(levels) * 1.4)
        axes.minorticks_off()
        shown = table[["measured_speedup", "predicted_speedup"]]
        axes.set_ylim(0.75 * min(1, shown.min(axis=None)), 1.25 * max(1, shown.max(axis=None)))
        axes.set_ylabel("Speed-up in output tokens per second")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(COLOURS))
    return figure


def _loses(rows: list[Cited]) -> bool:
    return all(row["measured_speedup_high"] < 1 for row in rows)


def _choice(rows: list[Cited]) -> Cited:
    """Of one level: the setting to use, or else the one that came nearest."""
    return max(rows, key=lambda row: (row["recommended"], row["best"]))


def _at_level(rows: list[Cited]) -> str:
    row = _choice(rows)
    level, speedup = f"At concurrency {row.number('concurrency')}", row.estimate("measured_speedup")
    if row["recommended"]:
        return f"{level}, **use {setting_of(row)}**, which gives {speedup} the throughput."
    why = "speculation loses" if _loses(rows) else "a gain is not shown"
    return (
        f"{level}, **decode plainly**: {why}, with {speedup} the throughput at best, from {setting_of(row)}."
    )


def _break_even(levels: list[list[Cited]]) -> str:
    choices = [_choice(rows) for rows in levels]
    paying = [index for index, row in enumerate(choices) if row["recommended"]]
    if not paying:
        if choices[0]["concurrency"] == 1:
            return "There is no break-even concurrency, since no level shows a gain."
        return "No level here shows a gain, so any break-even concurrency lies below them."
    last, above = choices[paying[-1]].number("concurrency"), levels[paying[-1] + 1 :]
    if not above:
        return f"No break-even concurrency was reached: it still pays at {last}."
    if losing := next(filter(_loses, above), None):
        return f"The break-even concurrency lies between {last} and {losing[0].number('concurrency')}."
    return f"The break-even concurrency lies above {last}, and no higher level shows a gain or a loss."


def _drafting(row: Cited, draft: str | None) -> Drafting:
    return Drafting(row["method"], row["k"], draft if row["method"] == "draft" else None)


def _flags(row: Cited, draft: str | None) -> str:
    own, vllm = (engine.speculation_flags(_drafting(row, draft)) for engine in (INFERLAB, VLLM))
    return f"For {setting_of(row)}, give `inferlab serve` {code(shlex.join(own))}, or vLLM {code(shlex.join(vllm))}."


def _brief(levels: list[list[Cited]], draft: str | None) -> Brief:
    """Of the highest level, and of the highest at which it pays."""
    choices = [_choice(rows) for rows in levels]
    top, paying = choices[-1], next((row for row in reversed(choices) if row["recommended"]), None)
    sentence, flags = "", ""
    if paying is not top:
        sentence = (
            f"At concurrency {top.number('concurrency')}, do not speculate: it gives "
            f"{top.estimate('measured_speedup')} the throughput at best. "
        )
    if paying:
        sentence += (
            f"At concurrency {paying.number('concurrency')}, speculating with {NAMES[paying['method']]} gives "
            f"{paying.estimate('measured_speedup')} the throughput."
        )
        own = INFERLAB.speculation_flags(_drafting(paying, draft))
        flags = code(shlex.join([*INFERLAB.program, "MODEL", *own]))
    return Brief(sentence.strip(), Origin.MEASURED, "Other engines and devices differ.", flags)


def _weaknesses(table: Source, choices: list[Cited], worst: Cited) -> list[str]:
    weaknesses = [
        "It was measured on inferlab's engine and this device. For another, put `speculation: {k: K, alpha: study}` "
        "on a replay cell."
    ]
    if any(row["identical"] is False for row in choices):
        weaknesses.insert(
            0,
            "**Some greedy answers differ from plain decoding's.** Below float32, a near tie can round either way.",
        )
    fewest = min(table, key=lambda row: row["requests"])
    if fewest["requests"] < FEW_PROMPTS:
        weaknesses.append(
            f"**It rests on as few as {fewest.number('requests')} requests**, so intervals are wide or absent."
        )
    if abs(worst["prediction_error_pct"]) > NOTABLE_ERROR_PCT:
        weaknesses.append(
            "The prediction and the measurement disagree, so the machine's speed may have changed."
        )
    return weaknesses


def _decision(ledger: Ledger, table: Source) -> Decision:
    levels = [table.rows(concurrency=level) for level in sorted(set(table.frame["concurrency"]))]
    choices = [_choice(rows) for rows in levels]
    stamp = ledger.stamp("speculative/load_requests")
    used = {(row["method"], row["k"]): row for row in choices if row["recommended"]}
    flags = [_flags(row, stamp["draft"]) for row in used.values()]
    worst = max(table, key=lambda row: abs(row["prediction_error_pct"]))
    return Decision(
        question="Does speculation pay under load?",
        subject=subject_of(stamp, files_of(stamp, "the prompts")),
        brief=_brief(levels, stamp["draft"]),
        answer=" ".join([*map(_at_level, levels), _break_even(levels), *flags]),
        evidence=[
            "Measured against plain batched decoding, with the prompts' own time included. A prediction that used no "
            f"timing of these runs erred by {worst.number('prediction_error_pct')} at worst."
        ],
        weaknesses=_weaknesses(table, choices, worst),
        rests_on=["speculative/load_requests"],
    )


def add_loads(result: Section, ledger: Ledger) -> None:
    table = ledger.source("speculative/under_load", "concurrency", "method", "k")
    result.decisions.append(_decision(ledger, table))
    for row in table.rows(best=True):
        what = f"Speed-up of {setting_of(row)} at concurrency {row.number('concurrency')}"
        result.add_check(what, row, "predicted_speedup", "measured_speedup", "prediction_error_pct")
    caption = "Speed-up against concurrency, where above 1 pays. Dots are measured, and crosses predicted."
    result.add_figure("speculative-under-load", caption, _figure(table.frame), table)
    columns: dict[str, Column] = {
        "Concurrency": "concurrency",
        "Setting": setting_of,
        "Mean in flight": "mean_in_flight",
        "Throughput": "output_tokens_per_s",
        "Plain": "plain_output_tokens_per_s",
        "Speed-up": estimate_of("measured_speedup"),
        "Predicted": "predicted_speedup",
        "TPOT": "tpot_s",
        "Plain TPOT": "plain_tpot_s",
        "Speed-up in TPOT": estimate_of("tpot_speedup"),
        "Predicted in TPOT": "predicted_tpot_speedup",
        "Same tokens": lambda row: row.yes_no("identical"),
    }
    result.add_table(
        "Throughput and time per output token (TPOT) against plain batched decoding.", table, columns
    )
