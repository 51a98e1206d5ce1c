import re
import textwrap

from matplotlib.figure import Figure

from inferlab.report.figures import COLOURS, error_bars, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.report.text import code, escaped
from inferlab.studies.sampling.check_decision import check_name
from inferlab.studies.sampling.decisions import Sweep, sampler_decision
from inferlab.studies.sampling.log_decision import log_decision
from inferlab.studies.sampling.tables import ALL

METHOD = (
    "An answer loops when it gets stuck in a cycle, however late that starts. The loop score is a coarser rule beside "
    "it: half of the 16-grams in the last 600 tokens repeat an earlier one. Every setting went through the same "
    "prompts and seeds in the same order, in rounds. Those that looped least got further answers, until one was shown "
    "to loop less than the first. So the settings have unequal numbers of answers, and only changes are paired. The "
    "mildest cure then answered further prompts beside the first setting, until a bound showed each check to be within "
    "the margin or harmed. The bounds hold however often the sweep looks."
)
EXAMPLES, EXAMPLE_CHARACTERS, MOST_GROUPS = 5, 160, 40
METRICS = [
    Metric("sampling/log_rates", ("by", "group"), "loop", "_pct", "lower"),
    Metric("sampling/rates", ("setting", "language"), "loop", "_pct", "lower", may_be_absent=True),
    Metric("sampling/rates", ("setting", "language"), "truncated", "_pct", "lower", may_be_absent=True),
    Metric("sampling/populations", ("setting", "population"), "loop", "_pct", "lower", may_be_absent=True),
    Metric("sampling/costs", ("setting",), "json_valid", "_pct", may_be_absent=True),
    Metric("sampling/costs", ("setting",), "logprob", "_nats", "same"),
    Metric("sampling/checks", ("setting", "check", "pool"), "harm", "_pct", "lower", may_be_absent=True),
    Metric("sampling/costs", ("setting",), "tool_calls_valid", "_pct", may_be_absent=True),
    Metric("sampling/outcome", (), "limit_tokens", better="same", exact=True, may_be_absent=True),
    Metric("sampling/outcome", (), "empty", better="lower", least_change=2),
    Metric("sampling/outcome", (), "too_short", better="lower", least_change=2),
]


def _figure(sweep: Sweep) -> Figure:
    table = sweep.rates.frame[sweep.rates.frame["language"] == ALL].merge(sweep.costs.frame, on="setting")
    measures = [
        ("loop", "_pct", "Answers that loop (%)"),
        ("logprob", "_nats", "Log-probability per token (nats)"),
    ]
    if table["logprob_nats"].isna().all():  # the server sent none
        measures.pop()
    figure, all_axes = panels(len(measures), height=1.1 + 0.42 * len(table))
    for axes, (stem, unit, label) in zip(all_axes, measures, strict=True):
        for is_chosen, rows in table.groupby("recommended"):
            colour = COLOURS[3 if is_chosen else 0]
            axes.errorbar(
                rows[stem + unit],
                rows.index,
                xerr=error_bars(rows, stem, unit),
                fmt="o",
                color=colour,
                capsize=3,
            )
        axes.axvline(table[stem + unit].iloc[0], color="black", linewidth=0.8)
        names = [
            textwrap.fill(re.sub(r"(?<!,) ", "\u00a0", sweep.values(name)), 44, max_lines=2)
            for name in table["setting"]
        ]
        axes.set(xlabel=label, yticks=table.index, ylim=(len(table) - 0.5, -0.5))
        axes.set_yticklabels(names if axes is all_axes[0] else [])
    all_axes[0].set_xlim(-2, 102)
    return figure


def _add_log(result: Section, ledger: Ledger) -> None:
    rates = ledger.source("sampling/log_rates", "by", "group")
    logged = ledger.source("sampling/logged", "prompt_id", "choice")
    if rates.frame.empty:
        return
    result.decisions.append(log_decision(rates, ledger.source("sampling/prompt_file").row()))
    columns: dict[str, Column] = {
        "By": lambda row: escaped(row["by"]),
        "Group": name_of("group"),
        "Answers": "answers",
        "Not known": "not_known",
        "Judged": "judged",
        "Looping": "looping",
        "Loop": estimate_of("loop", "_pct"),
    }
    largest = sorted(rates, key=lambda row: -row["answers"])[:MOST_GROUPS]
    result.add_table(
        "Loops among all the answers in the log.", sorted(largest, key=lambda row: row.index), columns
    )
    example: dict[str, Column] = {"Prompt": name_of("prompt_id")}
    if ledger.quotes_user_text:
        example["Its loop begins"] = name_of("loop_text")
    else:
        example["Its loop begins at character"] = "loop_start_character"
    result.add_table("The first loops in the log.", logged.rows(loops=True)[:EXAMPLES], example)


def _add_rates(result: Section, sweep: Sweep, setting: dict[str, Column]) -> None:
    flags: dict[str, Column] = {
        "Answers": "generations",
        "Not known": "not_known",
        "Loop": estimate_of("loop", "_pct"),
        "Change": estimate_of("loop_change", "_pct"),
        "Loop score of a half or more": estimate_of("high_score", "_pct"),
        "Cut off": estimate_of("truncated", "_pct"),
        "Its change": estimate_of("truncated_change", "_pct"),
    }
    caption = "Loops and truncation on the prompts that were swept. Changes are in percentage points."
    result.add_table(caption, sweep.rates.rows(language=ALL), setting | flags)
    shown = {sweep.first()["setting"], sweep.outcome["leader"]}
    result.add_table(
        "The same by what the prompt did in the log, for the first setting and the leading one.",
        [row for row in sweep.populations if row["setting"] in shown],
        {"Prompts that": lambda row: escaped(row["population"])} | setting | flags,
    )
    result.add_table(
        "The same by language, for the first setting and the leading one.",
        [row for row in sweep.rates if row["language"] != ALL and row["setting"] in shown],
        {"Language": name_of("language")} | setting | flags,
    )


def _add_checks(result: Section, sweep: Sweep, setting: dict[str, Column]) -> None:
    columns: dict[str, Column] = {
        "Check": check_name,
        "Prompts": "prompts",
        "Pairs": "pairs",
        "First setting passes": "first_passed_pct",
        "It passes": "passed_pct",
        "Loss": estimate_of("harm", "_pct"),
        "Outcome": lambda row: escaped(row["outcome"]),
    }
    caption = (
        "The checks. A loss is in percentage points, and its upper bound must be under the margin. The bounds are "
        "wider than a plain interval, since they allow for every look and every setting."
    )
    result.add_table(caption, sweep.checks, setting | columns)


def _ending(row: Cited) -> str:
    return code(str(row[row["loop_in"]])[-EXAMPLE_CHARACTERS:])


def _add_examples(result: Section, generations: Source, setting: dict[str, Column]) -> None:
    worst = sorted(generations.rows(loops=True), key=lambda row: -row["wasted_tokens"])
    columns: dict[str, Column] = {
        "Prompt": name_of("prompt_id"),
        "Starts at token": "loop_start_token",
        "Period in tokens": "loop_period_tokens",
        "Tokens wasted": "wasted_tokens",
        "Loop score": "loop_score",
    }
    if generations.ledger.quotes_user_text:
        columns["How it ends"] = _ending
    result.add_table(
        "The worst loops. Their tokens are estimated from their bytes.", worst[:EXAMPLES], setting | columns
    )


def section(ledger: Ledger) -> Section:
    result = Section("Sampling", METHOD, notes=ledger.notes_on_user_text())
    sweep = Sweep(
        ledger.source("sampling/rates", "setting", "language"),
        ledger.source("sampling/costs", "setting"),
        ledger.source("sampling/populations", "setting", "population"),
        ledger.source("sampling/checks", "setting", "check", "pool"),
        ledger.source("sampling/outcome").row(),
    )
    _add_log(result, ledger)
    result.decisions.append(sampler_decision(sweep, ledger.source("sampling/prompt_file").row()))
    caption = "Each sampler setting, with a line at the one in use. A recommended one is green."
    result.add_figure("sampling", caption, _figure(sweep), sweep.rates, sweep.costs)
    setting: dict[str, Column] = {"Setting": sweep.named}
    _add_rates(result, sweep, setting)
    standings: dict[str, Column] = {
        "Name": name_of("setting"),
        "Outcome": lambda row: escaped(row["standing"]),
        "Distance from the first": "harshness",
        "p, fewer loops": "fewer_loops_p",
        "Tokens wasted in loops": "wasted_tokens_pct",
        "Valid JSON": estimate_of("json_valid", "_pct"),
        "Valid tool calls": estimate_of("tool_calls_valid", "_pct"),
        "Language kept": estimate_of("language_kept", "_pct"),
        "Distinct bigrams": estimate_of("distinct_bigrams", "_pct"),
        "Log-probability per token": estimate_of("logprob", "_nats"),
        "Its change where neither loops": estimate_of("logprob_change", "_nats"),
    }
    caption = "Each setting's outcome and costs in the sweep. Log-probabilities are the unmodified model's."
    result.add_table(caption, sweep.costs, setting | standings)
    _add_checks(result, sweep, setting)
    _add_examples(result, ledger.source("sampling/generations", "setting", "prompt_id", "sample"), setting)
    return result
