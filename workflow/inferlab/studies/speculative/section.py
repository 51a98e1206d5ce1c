import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.decision import Brief, Decision, Origin, files_of, subject_of
from inferlab.report.figures import COLOURS, error_bars, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.studies.speculative.load_section import FEW_PROMPTS, TITLES, add_loads, setting_of

METHOD = (
    "Each prompt ran with every setting and with plain decoding, interleaved in one process: alone, and then in "
    "batches. α is the share of judged draft tokens that were accepted. c and v are the costs of drafting a token "
    "and of verifying a round, in plain steps. Intervals are across prompts. The prediction under load replays it "
    "from steps that were timed apart, and from each prompt's acceptance by position in a plain generation."
)
SETTING: dict[str, Column] = {"Method": name_of("method"), "Tokens drafted (k)": "k"}
LOAD = ("concurrency", "method", "k")
METRICS = [
    Metric("speculative/summary", ("method", "k"), "speed", "_tokens_per_s"),
    Metric("speculative/summary", ("method", "k"), "end_to_end_speedup"),
    Metric("speculative/summary", ("method", "k"), "alpha"),
    Metric("speculative/summary", ("method", "k"), "identical", exact=True),
    Metric("speculative/under_load", LOAD, "measured_speedup"),
    Metric("speculative/under_load", LOAD, "tpot_speedup"),
    Metric(
        "speculative/under_load",
        LOAD,
        "prediction_error",
        "_pct",
        "nearer zero",
        least_change=15,
    ),
    Metric("speculative/under_load", LOAD, "identical", exact=True),
]


def _figure(summary: pd.DataFrame) -> Figure:
    methods = list(summary.groupby("method"))
    figure, all_axes = panels(len(methods))
    for axes, (method, rows) in zip(all_axes, methods, strict=True):
        axes.axhline(1, color="black", linewidth=0.8)
        axes.plot(rows["k"], rows["textbook_speedup"], "s:", color=COLOURS[6], label="Textbook")
        axes.plot(
            rows["k"],
            rows["predicted_speedup"],
            "^--",
            color=COLOURS[1],
            label="From the same runs' α, c and v",
        )
        axes.plot(
            rows["k"], rows["forecast_speedup"], "x-.", color=COLOURS[3], label="Forecast without a sweep"
        )
        bars = error_bars(rows, "measured_speedup")
        axes.errorbar(rows["k"], rows["measured_speedup"], bars, fmt="o-", capsize=3, label="Measured")
        axes.set(title=TITLES[method], xlabel="Tokens drafted per round (k)", xticks=rows["k"])
        shown = summary[["measured_speedup", "textbook_speedup", "predicted_speedup", "forecast_speedup"]]
        axes.set_ylim(0.75 * min(1, shown.min(axis=None)), 1.25 * max(1, shown.max(axis=None)))
        axes.set_ylabel("Decoding speed-up (above 1 pays)")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _answer(tried: list[Cited]) -> tuple[Cited, str, str]:
    """The setting that it is about, the answer and its evidence."""
    if chosen := next((row for row in tried if row["recommended"]), None):
        return (
            chosen,
            f"**Use {setting_of(chosen)}.**",
            f"Measured on {chosen.number('prompts')} prompts: requests finish "
            f"{chosen.estimate('end_to_end_speedup')} as fast, with α = {chosen.estimate('alpha')}.",
        )
    best = max(tried, key=lambda row: row["end_to_end_speedup"])
    if not best.has("end_to_end_speedup_low"):
        seen = f"On a single prompt, {setting_of(best)} was {best.number('end_to_end_speedup')} as fast."
        return best, "**Too few prompts to tell.**", seen
    loses = all(row["end_to_end_speedup_high"] < 1 for row in tried)
    return (
        best,
        f"**Decode plainly.** Speculation {'loses' if loses else 'gains too little to be sure of'} here.",
        f"Measured on {best.number('prompts')} prompts: the best setting, {setting_of(best)}, finishes "
        f"requests {best.estimate('end_to_end_speedup')} as fast.",
    )


def _brief(row: Cited) -> Brief:
    speedup = row.estimate("end_to_end_speedup")
    if not row.has("end_to_end_speedup_low"):
        return Brief(f"One prompt is too few to tell: speculation was {speedup} as fast.", Origin.MEASURED)
    if row["recommended"]:
        return Brief(
            f"For one request at a time, use {setting_of(row)}: it is {speedup} as fast.", Origin.MEASURED
        )
    return Brief(
        f"For one request at a time, speculation is not worth it: {speedup} at best.", Origin.MEASURED
    )


def _decision(ledger: Ledger, tried: list[Cited]) -> Decision:
    row, answer, evidence = _answer(tried)
    weaknesses = ["It was measured for one request at a time, where speculation does best."]
    if row["identical"] is False:
        weaknesses.insert(0, "**Its tokens differ from plain decoding's:** see below.")
    if row["prompts"] < FEW_PROMPTS:
        weaknesses.append(f"With so few prompts ({row.number('prompts')}), intervals are wide or absent.")
    runs = ledger.stamp("speculative/runs")
    return Decision(
        question="Speculate for one request at a time, and at which k?",
        subject=subject_of(runs, files_of(runs, "the prompts")),
        brief=_brief(row),
        answer=answer,
        evidence=[evidence],
        weaknesses=weaknesses,
        rests_on=["speculative/runs"],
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


def section(ledger: Ledger) -> Section:
    result = Section("Speculative decoding", METHOD, notes=ledger.notes_on_user_text())
    summary = ledger.source("speculative/summary", "method", "k")
    forecast = ledger.source("speculative/forecast", "method", "k")
    floor = ledger.source("speculative/floor", "model")
    baseline, tried = summary.row(method="baseline"), [row for row in summary if row["k"]]

    best = forecast.row(best=True)
    has_loads = ledger.has("speculative/under_load")
    if has_loads:
        add_loads(result, ledger)
    if has_loads and ledger.source("speculative/under_load", *LOAD).rows(concurrency=1):
        _, answer, evidence = _answer(tried)
        result.notes.append(f"For one request at a time: {answer} {evidence}")
    else:
        result.decisions.append(_decision(ledger, tried))
    for row in tried:
        what = f"Speed-up of {setting_of(row)} in decoding one request"
        result.add_check(what, row, "forecast_speedup", "measured_speedup", "forecast_error_pct")
    result.notes.append(
        f"**Without the sweep**, the forecast picks {setting_of(best)}, "
        f"at {best.number('forecast_speedup')} in decoding."
    )
    speed = f"**Plain decoding** yields {baseline.number('speed_tokens_per_s')}."
    if (target := floor.row(model="target")).has("floor_ms"):
        speed += (
            f" That is {target.number('floor_share_pct')} of the speed of reading the weights once per step."
        )
    result.notes.append(speed)

    result.add_figure(
        "speculative", "Speed-up for one request at a time.", _figure(summary.frame.query("k > 0")), summary
    )
    speedups = SETTING | {
        "Textbook": "textbook_speedup",
        "From its own α, c and v": "predicted_speedup",
        "Their gap to the measured": "prediction_error_pct",
        "Forecast": "forecast_speedup",
        "Measured": estimate_of("measured_speedup"),
        "End to end": estimate_of("end_to_end_speedup"),
        "Same tokens": lambda row: row.yes_no("identical"),
    }
    result.add_table(
        "One request at a time: speed-up in decoding, and end to end with both prefills.", tried, speedups
    )
    causes = SETTING | {
        "α": estimate_of("alpha"),
        "Rounds with a draft": "drafting_rounds_pct",
        "Tokens per round": "tokens_per_round",
        "c": "c",
        "v": "v",
    }
    result.add_table("What the speed-up comes from.", tried, causes)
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
    _add_divergences(result, ledger.source("speculative/divergences", "prompt_id", "method", "k", "repeat"))
    return result
