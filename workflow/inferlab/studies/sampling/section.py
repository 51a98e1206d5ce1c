import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.decision import Decision, files_of, subject_of
from inferlab.report.figures import error_bars, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.report.text import code
from inferlab.studies.sampling.analyze import ALL

METHOD = (
    "Every setting answered the same prompts with the same seeds. An answer loops when at least half of the "
    "16-grams in its last 600 tokens repeat an earlier one. Changes are paired with the first setting, and a "
    "setting is recommended only when a sign test, corrected for the number tried, shows fewer loops."
)
EXAMPLES, EXAMPLE_CHARACTERS = 5, 160
SHORT_ANSWER_TOKENS = 300
SETTING: dict[str, Column] = {"Setting": name_of("setting")}
METRICS = [
    Metric("sampling/rates", ("setting", "language"), "loop", "_pct", "lower"),
    Metric("sampling/rates", ("setting", "language"), "truncated", "_pct", "lower"),
    Metric("sampling/costs", ("setting",), "json_valid", "_pct"),
    Metric("sampling/costs", ("setting",), "logprob", "_nats", "same"),
]


def _figure(table: pd.DataFrame) -> Figure:
    figure, all_axes = panels(3, height=1.3 + 0.28 * len(table))
    measures = [
        ("loop", "_pct", "Answers that loop (%)"),
        ("truncated", "_pct", "Answers cut off (%)"),
        ("logprob", "_nats", "Likelihood (nats a token)"),
    ]
    for axes, (stem, unit, title) in zip(all_axes, measures, strict=True):
        axes.errorbar(
            table[stem + unit], range(len(table)), xerr=error_bars(table, stem, unit), fmt="o", capsize=3
        )
        axes.axvline(table[stem + unit].iloc[0], color="black", linewidth=0.8)
        labels = table["setting"] if axes is all_axes[0] else []
        axes.set(title=title, yticks=range(len(table)), yticklabels=labels, ylim=(len(table) - 0.5, -0.5))
    return figure


def _answer(overall: list[Cited], costs: Source) -> tuple[str, str]:
    """With its evidence."""
    first, *others = overall
    loops = (
        f"Of {first.number('generations')} answers, {first.estimate('loop', '_pct')} loop "
        f"with {first.name('setting')}"
    )
    for cost in costs.rows(recommended=True):
        cure = next(row for row in others if row["setting"] == cost["setting"])
        how_sure = f"{loops}, and {cure.estimate('loop', '_pct')} with it."
        if cost.has("json_valid_pct"):
            before = costs.row(setting=first["setting"]).number("json_valid_pct")
            how_sure += f" Valid JSON goes from {before} to {cost.number('json_valid_pct')}."
        if cost.has("logprob_change_nats"):
            how_sure += f" A token's likelihood changes by {cost.estimate('logprob_change', '_nats')}."
        return f"**Sample with {cure.name('setting')}.**", how_sure
    if not first["loop_pct"]:
        cut = f", but {first.number('truncated_pct')} were cut off" if first["truncated_pct"] else ""
        return f"**Keep {first.name('setting')}.** It never looped.", f"{loops}{cut}."
    how_sure = f"{loops}, and no other is shown to cure that without harm."
    return "**The data single out none.**", how_sure


def _decision(overall: list[Cited], costs: Source, generations: Source) -> Decision:
    answer, evidence = _answer(overall, costs)
    weaknesses = []
    longest = max(generations, key=lambda row: row["n_tokens"])
    if longest["n_tokens"] < SHORT_ANSWER_TOKENS and overall[0]["truncated_pct"]:
        weaknesses.append(
            f"Answers were cut at {longest.number('n_tokens')} tokens, before many loops would show. "
            "Raise `sampling.max_new_tokens`, and `sampling.samples` for narrower intervals."
        )
    if skipped := costs.stamp["spec"].get("skipped"):
        weaknesses.append(
            f"These default settings were skipped, since the server lacks them: {', '.join(map(code, skipped))}."
        )
    answers = generations.ledger.stamp("sampling/answers/" + overall[0]["setting"])
    return Decision(
        question="Which sampler?",
        subject=subject_of(answers, files_of(answers, "the prompts")),
        answer=answer,
        evidence=[evidence],
        weaknesses=weaknesses,
        rests_on=[generations.name],
    )


def section(ledger: Ledger) -> Section:
    result = Section("Sampling", METHOD)
    rates, costs = (
        ledger.source("sampling/rates", "setting", "language"),
        ledger.source("sampling/costs", "setting"),
    )
    generations = ledger.source("sampling/generations", "setting", "prompt_id", "sample")
    overall = rates.rows(language=ALL)
    result.decisions.append(_decision(overall, costs, generations))

    joined = rates.frame[rates.frame["language"] == ALL].merge(costs.frame, on="setting")
    result.add_figure("sampling", "Each setting, with a line at the first.", _figure(joined), rates, costs)
    flags = {
        "Answers": "generations",
        "Loop": estimate_of("loop", "_pct"),
        "Change": estimate_of("loop_change", "_pct"),
        "Cut off": estimate_of("truncated", "_pct"),
        "Its change": estimate_of("truncated_change", "_pct"),
    }
    result.add_table("Loops and truncation. Changes are in percentage points.", overall, SETTING | flags)
    prices = {
        "Valid JSON": estimate_of("json_valid", "_pct"),
        "Distinct bigrams": estimate_of("distinct_bigrams", "_pct"),
        "Likelihood a token": estimate_of("logprob", "_nats"),
        "Its change": estimate_of("logprob_change", "_nats"),
        "p, fewer loops": "fewer_loops_p",
    }
    result.add_table(
        "What each setting costs. Likelihood is under the unmodified model.", costs, SETTING | prices
    )

    best = min(overall, key=lambda row: row["loop_pct"])
    shown = {row["setting"] for row in (overall[0], best, *costs.rows(recommended=True))}
    by_language = [row for row in rates if row["language"] != ALL and row["setting"] in shown]
    caption = "By language, for the first setting and the one that loops least. The source has every setting."
    result.add_table(caption, by_language, {"Language": name_of("language")} | SETTING | flags)

    worst = sorted((row for row in generations if row["loop_score"]), key=lambda row: -row["loop_score"])
    example: dict[str, Column] = {
        "Prompt": name_of("prompt_id"),
        "Loop score": "loop_score",
        "How it ends": lambda row: code(str(row["text"] or row["reasoning"])[-EXAMPLE_CHARACTERS:]),
    }
    result.add_table("The worst answers.", worst[:EXAMPLES], SETTING | example)
    return result
