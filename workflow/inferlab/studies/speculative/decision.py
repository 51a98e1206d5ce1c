"""The decision's words, from the speed-up at each concurrency on any engine."""

from collections.abc import Callable

import pandas as pd
from matplotlib.axes import Axes

from inferlab.report.decision import Brief, Grave, Origin, Weakness
from inferlab.report.figures import error_bars
from inferlab.report.ledger import Cited, Source
from inferlab.report.section import Column, estimate_of, table_of

TITLE, QUESTION = "Speculative decoding", "Does speculation pay under load?"
RULE = (
    "Speculation is recommended where the whole 95% interval of its speed-up in throughput lies above 1.05."
)
FEW_REQUESTS = 5
SPEEDUPS: dict[str, Column] = {
    "Mean in flight": "mean_in_flight",
    "Throughput": "output_tokens_per_s",
    "Plain": "plain_output_tokens_per_s",
    "Speed-up": estimate_of("measured_speedup"),
    "TPOT": "tpot_s",
    "Plain TPOT": "plain_tpot_s",
    "Speed-up in TPOT": estimate_of("tpot_speedup"),
}


def _loses(rows: list[Cited]) -> bool:
    return all(row["measured_speedup_high"] < 1 for row in rows)


def _gaining(rows: list[Cited]) -> list[Cited]:
    return [row for row in rows if row["measured_speedup_low"] > 1]


def _choice(rows: list[Cited]) -> Cited:
    """Of one level: the setting to use, or else the one that came nearest."""
    return max(rows, key=lambda row: (row["recommended"], row["best"]))


class Advice:
    def __init__(self, table: Source, setting_of: Callable[[Cited], str]) -> None:
        self._table, self._setting_of = table, setting_of
        self._levels = [table.rows(concurrency=level) for level in sorted(set(table.frame["concurrency"]))]
        self.choices = [_choice(rows) for rows in self._levels]
        self.highest_paying = next((row for row in reversed(self.choices) if row["recommended"]), None)

    def _at_level(self, rows: list[Cited]) -> str:
        row = _choice(rows)
        level, speedup = f"At concurrency {row.number('concurrency')}", row.estimate("measured_speedup")
        if row["recommended"]:
            return f"{level}, **use {self._setting_of(row)}**, which gives {speedup} the throughput."
        if gaining := _gaining(rows):  # which need not be the fastest setting, whose interval may be wider
            surest = max(gaining, key=lambda row: row["measured_speedup_low"])
            return (
                f"{level}, **decode plainly**: {self._setting_of(surest)} gives "
                f"{surest.estimate('measured_speedup')} the throughput, a gain that may be too small to pay."
            )
        why = "speculation loses" if _loses(rows) else "no clear gain is shown"
        if not row.has("measured_speedup_low"):
            why = "there are too few requests to tell"
        best = f" at best, from {self._setting_of(row)}" if len(rows) > 1 else ""
        return f"{level}, **decode plainly**: {why}, with {speedup} the throughput{best}."

    def _break_even(self) -> str:
        """Between the last level with a gain, however small, and the first with a loss."""
        gaining = [index for index, rows in enumerate(self._levels) if _gaining(rows)]
        if not gaining:
            return "No break-even concurrency was found, since no level shows a gain."
        last, above = self.choices[gaining[-1]].number("concurrency"), self._levels[gaining[-1] + 1 :]
        if not above:
            return f"No break-even concurrency was reached: it still gains at {last}."
        if losing := next(filter(_loses, above), None):
            return f"The break-even concurrency lies between {last} and {losing[0].number('concurrency')}."
        return f"The break-even concurrency lies above {last}, and no higher level shows a gain or a loss."

    def answer(self) -> str:
        return " ".join([*map(self._at_level, self._levels), self._break_even()])

    def brief(self) -> Brief:
        """Of the highest level, and of the highest at which it pays."""
        top, paying, sentences = self.choices[-1], self.highest_paying, []
        if paying is not top:
            at_best = " at best" if len(self._levels[-1]) > 1 else ""
            sentences.append(
                f"At concurrency {top.number('concurrency')}, do not speculate: it gives "
                f"{top.estimate('measured_speedup')} the throughput{at_best}."
            )
        if paying:
            sentences.append(
                f"At concurrency {paying.number('concurrency')}, {self._setting_of(paying)} gives "
                f"{paying.estimate('measured_speedup')} the throughput."
            )
        columns: dict[str, Column] = {
            "Concurrency": "concurrency",
            "Best setting": self._setting_of,
            "Speed-up in throughput": estimate_of("measured_speedup"),
            "Speed-up in TPOT": estimate_of("tpot_speedup"),
            "Recommended": lambda row: row.yes_no("recommended"),
        }
        table = table_of(self.choices, columns)
        return Brief(" ".join(sentences), Origin.MEASURED, verdict=self._verdict(), table=table)

    def _verdict(self) -> str:
        top, paying = self.choices[-1], self.highest_paying
        if paying is top:
            return f"Speculate at concurrency {top.number('concurrency')}"
        instead = f", but do at {paying.number('concurrency')}" if paying else ""
        return f"Do not speculate at concurrency {top.number('concurrency')}{instead}"

    def weaknesses(self) -> list[Weakness]:
        fewest = min(self._table, key=lambda row: row["requests"])
        if fewest["requests"] >= FEW_REQUESTS:
            return []
        return [
            Grave(
                f"It rests on as few as {fewest.number('requests')} requests",
                ", so intervals are wide or absent.",
            )
        ]


def lay_out(axes: Axes, levels: pd.Series, speedups: pd.DataFrame) -> None:
    """For speed-ups against concurrency."""
    ticks = sorted(set(levels))
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xlabel="Concurrent requests", xscale="log", ylabel="Speed-up in output tokens per second")
    axes.set_xticks(ticks, labels=map(str, ticks))
    axes.set_xlim(min(ticks) / 1.4, max(ticks) * 1.4)
    axes.minorticks_off()
    axes.set_ylim(0.75 * min(1, speedups.min(axis=None)), 1.25 * max(1, speedups.max(axis=None)))


def plot_measured(axes: Axes, levels: pd.Series, rows: pd.DataFrame, colour: str, label: str) -> None:
    bars = error_bars(rows, "measured_speedup")
    axes.errorbar(levels, rows["measured_speedup"], bars, fmt="o-", color=colour, capsize=3, label=label)
