"""The report's part on several servers side by side."""

import pandas as pd
from matplotlib.figure import Figure

from inferlab.latency import SPELLED_OUT
from inferlab.report.decision import Brief, Decision, Grave, Origin, Rank, Weakness, subject_of
from inferlab.report.figures import error_bars, panels
from inferlab.report.ledger import Cited, Source
from inferlab.report.section import Column, Section, estimate_of, name_of, table_of
from inferlab.report.text import code, listed
from inferlab.studies.concurrency.figures import load_label
from inferlab.studies.concurrency.load_names import load_in
from inferlab.studies.concurrency.weaknesses import health_weaknesses, length_weaknesses

NAMES = {
    **{metric: f"mean {name} (s)" for metric, name in SPELLED_OUT.items()},
    "output_tokens_per_s": "output tokens per second",
    "attainment_pct": "requests within the latency limits (%)",
    "failed_pct": "requests that failed (%)",
    "accuracy_pct": "accuracy (%)",
    "other_answers_pct": "items answered otherwise (%)",
}
HEADLINES = {"e2e_s": ("faster", "slower"), "accuracy_pct": ("less accurate", "more accurate")}
"""For a fall and for a rise."""
FIGURE = "servers"


def _figure(latencies: dict[str, pd.DataFrame]) -> Figure:
    figure, all_axes = panels(3)
    for axes, metric in zip(all_axes, ("ttft_s", "tpot_s", "e2e_s"), strict=True):
        loads = list(dict.fromkeys(load for table in latencies.values() for load in table["load"]))
        for index, (server, table) in enumerate(latencies.items()):
            means = table[(table["metric"] == metric) & (table["statistic"] == "mean")]
            places = means["load"].map(loads.index).astype(float) + 0.3 * (index / (len(latencies) - 1) - 0.5)
            axes.errorbar(
                places, means["value_s"], error_bars(means, "value", "_s"), fmt="o", capsize=3, label=server
            )
        axes.set(
            xticks=range(len(loads)),
            xticklabels=map(load_label, loads),
            xlabel="Load",
            ylabel=NAMES[metric].capitalize(),
            ylim=0,
        )
    all_axes[0].legend()
    return figure


def _on_server(name: str, weakness: Weakness) -> Weakness:
    if isinstance(weakness, Grave):
        return weakness._replace(gist=f"On {code(name)}: {weakness.gist}")
    return f"On {code(name)}: {weakness}"


def _change(row: Cited, what: str) -> str:
    if not row.has("change_low_pct"):
        return f"{what} differs by {row.number('change_pct')}, from too few requests for an interval"
    if row["change_low_pct"] <= 0 <= row["change_high_pct"]:
        return f"{what} is not shown to differ: {row.estimate('change', '_pct')}"
    return f"**{what} is {'higher' if row['change_pct'] > 0 else 'lower'}**: {row.estimate('change', '_pct')}"


def _verdict(rows: list[Cited], server: str, baseline: str) -> str:
    """A change counts where its interval leaves out zero."""
    shown = [row for row in rows if row["change_low_pct"] > 0 or row["change_high_pct"] < 0]
    words = [
        HEADLINES[row["metric"]][int(row["change_pct"] > 0)] for row in shown if row["metric"] in HEADLINES
    ]
    if not words:
        return f"{server} is not shown to differ from {baseline}"
    if {"faster", "slower"} <= set(words):
        words = ["faster at some loads", "slower at others", *(each for each in words if "accurate" in each)]
    return f"{server} is {listed(words)} than {baseline}"


def _columns(loads: dict[str, Source], server: str | None = None) -> dict[str, Column]:
    return {
        "Load": load_in(*loads.values()),
        "Measure": lambda row: NAMES[row["metric"]],
        code(next(iter(loads))): "baseline_value",
        code(server) if server else "This server": "value",
        "Change": estimate_of("change", "_pct"),
    }


def _decision(differences: Source, server: str, loads: dict[str, Source]) -> Decision:
    baseline = next(iter(loads))
    rows = [row for row in differences.rows(server=server) if row.has("change_pct")]
    latencies = [row for row in rows if row["metric"] == "e2e_s"]
    load = load_in(loads[baseline])
    sentences = [f"At {load(row)}, {_change(row, 'its end-to-end latency')}." for row in latencies]
    highlights = [f"at {load(row)}, {_change(row, 'its latency')}" for row in latencies[-1:]]
    evidence = ["Measured on the same requests, with each change against the first server."]
    for row in rows:
        if row["metric"] == "accuracy_pct":
            sentences.append(f"In percentage points, {_change(row, 'its accuracy')}.")
            highlights.append(f"in percentage points, {_change(row, 'its accuracy')}")
        elif row["metric"] == "other_answers_pct":
            evidence.append(f"Of {row.number('pairs')} items, {row.number('change_pct')} got another answer.")
    weaknesses: list[Weakness] = [
        "The servers were measured one after the other, and the intervals know nothing of drift between them."
    ]
    for name in (baseline, server):
        own = loads[name].rows()
        weaknesses += [_on_server(name, each) for each in (*length_weaknesses(own), *health_weaknesses(own))]
    gist = "; ".join(highlights).replace("**", "") or "no request succeeded on both"
    return Decision(
        question=f"How does {code(server)} compare with {code(baseline)}?",
        subject=subject_of(loads[server].stamp, "made-up prompts"),
        brief=Brief(
            f"For {code(server)} compared with {code(baseline)}: {gist}.",
            Origin.MEASURED,
            doubt="They ran one after the other.",
            verdict=_verdict(rows, code(server), code(baseline)),
            rank=Rank.ORDER,
            table=table_of([row for row in rows if row["metric"] in HEADLINES], _columns(loads, server)),
            figure=FIGURE,
        ),
        answer=" ".join(sentences) or "**Not known.** No request succeeded on both.",
        evidence=evidence,
        weaknesses=weaknesses,
        rests_on=[differences.name],
    )


def add_comparison(
    result: Section, differences: Source, loads: dict[str, Source], latencies: dict[str, Source]
) -> None:
    result.decisions += [_decision(differences, server, loads) for server in list(loads)[1:]]
    if any(len(each.frame) for each in latencies.values()):
        figure = _figure({server: each.frame for server, each in latencies.items()})
        result.add_figure(FIGURE, "The servers side by side.", figure, *latencies.values())
    caption = f"Each server against {code(next(iter(loads)))}. A share's change is in percentage points."
    result.add_table(caption, differences, {"Server": name_of("server")} | _columns(loads))
