"""The section, where the study ran on the built-in engine."""

import shlex

import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.decision import Decision, Grave, Weakness, files_of, subject_of
from inferlab.report.figures import COLOURS, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.report.text import code
from inferlab.serving.engines import INFERLAB, VLLM
from inferlab.serving.launch import Drafting
from inferlab.studies.speculative.decision import (
    QUESTION,
    RULE,
    SPEEDUPS,
    TITLE,
    Advice,
    lay_out,
    plot_measured,
)

METHOD = (
    "At each concurrency, every setting and plain decoding took turns step by step in one process. Intervals are "
    f"across prompts. {RULE} α is the share of judged draft tokens that were accepted. c and v are the costs of "
    "drafting a token and of verifying a round, in plain steps. The prediction simulates each load from steps that "
    "were timed apart, and from each prompt's acceptance by position along its plain answer."
)
TITLES = {"draft": "Draft model", "ngram": "N-gram lookup"}
NAMES = {"draft": "the draft model", "ngram": "n-gram lookup"}
SETTING: dict[str, Column] = {"Method": name_of("method"), "Tokens drafted (k)": "k"}
NOTABLE_ERROR_PCT = 10


def _setting_of(row: Cited) -> str:
    return f"{NAMES[row['method']]} with k = {row.number('k')}"


def _figure(table: pd.DataFrame) -> Figure:
    methods = list(table.groupby("method"))
    figure, all_axes = panels(len(methods))
    for axes, (method, own) in zip(all_axes, methods, strict=True):
        for index, (k, rows) in enumerate(own.groupby("k")):
            colour = COLOURS[index % len(COLOURS)]
            levels = rows["concurrency"] * 1.03**index  # or their intervals would hide each other
            plot_measured(axes, levels, rows, colour, f"k = {k}")
            axes.plot(levels, rows["predicted_speedup"], "x:", color=colour, markersize=7)
        lay_out(axes, own["concurrency"], table[["measured_speedup", "predicted_speedup"]])
        axes.set_title(TITLES[method])
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(COLOURS))
    return figure


def _drafting(row: Cited, draft: str | None) -> Drafting:
    return Drafting(row["method"], row["k"], draft if row["method"] == "draft" else None)


def _flags(row: Cited, draft: str | None) -> str:
    own, vllm = (engine.speculation_flags(_drafting(row, draft)) for engine in (INFERLAB, VLLM))
    return f"For {_setting_of(row)}, give `inferlab serve` {code(shlex.join(own))}, or vLLM {code(shlex.join(vllm))}."


def _weaknesses(advice: Advice, worst: Cited) -> list[Weakness]:
    weaknesses: list[Weakness] = [
        "It was measured on inferlab's engine and this device. To measure your own server, set `speculative.server`. "
        "For an estimate, put `speculation: {k: K, alpha: study}` on an entry of `replay.cells`.",
        *advice.weaknesses(),
    ]
    if any(row["identical"] is False for row in advice.choices):
        weaknesses.insert(
            0,
            Grave(
                "Some greedy answers differ from plain decoding's",
                ". Below float32, a near tie can round either way.",
            ),
        )
    if abs(worst["prediction_error_pct"]) > NOTABLE_ERROR_PCT:
        weaknesses.append(
            "The prediction and the measurement disagree, so the machine's speed may have changed."
        )
    return weaknesses


def _decision(ledger: Ledger, table: Source) -> Decision:
    advice, stamp = Advice(table, _setting_of), ledger.stamp("speculative/load_requests")
    used = {(row["method"], row["k"]): row for row in advice.choices if row["recommended"]}
    worst = max(table, key=lambda row: abs(row["prediction_error_pct"]))
    command = ""
    if paying := advice.highest_paying:
        flags = INFERLAB.speculation_flags(_drafting(paying, stamp["draft"]))
        command = code(shlex.join([*INFERLAB.program, "MODEL", *flags]))
    return Decision(
        question=QUESTION,
        subject=subject_of(stamp, files_of(stamp, "the prompts")),
        brief=advice.brief()._replace(doubt="Other engines and devices differ.", paste=command),
        answer=" ".join([advice.answer(), *(_flags(row, stamp["draft"]) for row in used.values())]),
        evidence=[
            "Measured against plain decoding at the same concurrency, with the prompts' own time included. A "
            f"prediction that used no measurement from these runs had an error of "
            f"{worst.number('prediction_error_pct')} at worst."
        ],
        weaknesses=_weaknesses(advice, worst),
        rests_on=["speculative/runs", "speculative/load_requests"],
    )


def _add_divergences(result: Section, divergences: Source) -> None:
    if rows := sorted(
        divergences, key=lambda row: -row["baseline_margin"] if row.has("baseline_margin") else 0
    ):
        result.findings.append(
            "**Some speculative runs differ from plain decoding.** The widest gap between the two best logits "
            f"at a first difference is {rows[0].number('baseline_margin')}. Only a near tie is rounding."
        )
    columns = SETTING | {"Prompt": name_of("prompt_id"), "Token": "position", "Gap there": "baseline_margin"}
    result.add_table("Where runs first left the baseline, widest gaps first.", rows[:10], columns)


def _add_causes(result: Section, ledger: Ledger) -> None:
    summary, floor = (
        ledger.source("speculative/summary", "method", "k"),
        ledger.source("speculative/floor", "model"),
    )
    speed = f"**Plain decoding** of one request yields {summary.row(method='baseline').number('speed_tokens_per_s')}."
    if (target := floor.row(model="target")).has("floor_ms"):
        speed += (
            f" That is {target.number('floor_share_pct')} of the speed of reading the weights once per step."
        )
    result.notes.append(speed)
    causes = SETTING | {
        "α": estimate_of("alpha"),
        "Rounds with a draft": "drafting_rounds_pct",
        "Tokens per round (E)": "tokens_per_round",
        "c": "c",
        "v": "v",
        "Textbook speed-up": "textbook_speedup",
        "E / (kc + v)": "predicted_speedup",
        "Measured": estimate_of("measured_speedup"),
    }
    result.add_table(
        "What the speed-up in TPOT at concurrency 1 comes from.", [row for row in summary if row["k"]], causes
    )
    acceptance = ledger.source("speculative/acceptance", "method", "by", "group")
    groups = SETTING | {
        "By": name_of("by"),
        "Group": name_of("group"),
        "Tokens judged": "trials",
        "α": estimate_of("alpha"),
    }
    caption = "α by prompt category and by place in the draft. These intervals take tokens as independent."
    result.add_table(caption, acceptance, groups)
    limits = {
        "Model": name_of("model"),
        "Step": "step_ms",
        "Weights read": "weight_bytes",
        "Bandwidth": "bandwidth_gb_per_s",
        "Floor": "floor_ms",
        "Share reached": "floor_share_pct",
    }
    result.add_table("A one-token step against the floor of reading its weights.", floor, limits)


def engine_section(ledger: Ledger) -> Section:
    result = Section(TITLE, METHOD, notes=ledger.notes_on_user_text())
    table = ledger.source("speculative/under_load", "concurrency", "method", "k")
    result.decisions.append(_decision(ledger, table))
    for row in table.rows(best=True):
        what = f"Speed-up of {_setting_of(row)} at concurrency {row.number('concurrency')}"
        result.add_check(what, row, "predicted_speedup", "measured_speedup", "prediction_error_pct")
    caption = "Speed-up against concurrency, where above 1 pays. Dots are measured, and crosses predicted."
    result.add_figure("speculative", caption, _figure(table.frame), table)
    columns: dict[str, Column] = {
        "Concurrency": "concurrency",
        "Setting": _setting_of,
        **SPEEDUPS,
        "Predicted speed-up": "predicted_speedup",
        "Predicted in TPOT": "predicted_tpot_speedup",
        "Same tokens": lambda row: row.yes_no("identical"),
    }
    result.add_table("Throughput and time per output token (TPOT) against plain decoding.", table, columns)
    picked = ledger.source("speculative/forecast", "method", "k").row(best=True)
    result.notes.append(
        f"**The prediction alone** picks {_setting_of(picked)} at concurrency 1, with a speed-up in TPOT of "
        f"{picked.number('forecast_speedup')}."
    )
    _add_causes(result, ledger)
    _add_divergences(result, ledger.source("speculative/divergences", "prompt_id", "method", "k", "repeat"))
    return result
