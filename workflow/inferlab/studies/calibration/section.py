import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.decision import Brief, Decision, Origin, files_of, subject_of
from inferlab.report.figures import diagonal, log_axes, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.report.text import code, escaped, listed
from inferlab.studies.calibration import peak_section
from inferlab.studies.calibration.fleet_section import add_replicas, fleet_evidence, fleet_weaknesses
from inferlab.studies.calibration.metrics import section as metrics_section
from inferlab.timings.learned.held_out import NAMES

METHOD = (
    "The costs of a step were fitted so that the simulator replays a server's measured requests: short probes, or "
    "two thirds of a log. The gate replays the other requests, and compares their medians and their tails. "
    "A cost's range holds the values that fit about as well, and is wide where the requests do not tell that "
    "cost from the others."
)
METRICS = [
    Metric("timings/*/fit", ("timings",), "passed", exact=True),
    Metric(
        "timings/*/errors",
        ("load", "metric"),
        "error",
        "_pct",
        "nearer zero",
        least_change=10,
        may_be_absent=True,
    ),
    Metric("timings/*/fit", ("timings",), "max_num_seqs", better="same", exact=True),
    Metric("timings/*/costs", ("term",), "cost", "_ms", "lower"),
    *metrics_section.METRICS,
    *peak_section.METRICS,
]
LEFT_OUT = {
    "failed": "failed",
    "impossible": "cannot be right",
    "disturbed": "met other traffic",
    "aborted": "were aborted, and count as load",
    "unstreamed": "were not streamed, and count as load",
    "not_generated": "are no generation of their own, such as embeddings or repeated rows",
}
MOST_POINTS = 3000


def _figure(held_out: pd.DataFrame) -> Figure:
    figure, all_axes = panels(3)
    drawn = held_out.iloc[:: 1 + len(held_out) // MOST_POINTS]
    for axes, (metric, name) in zip(all_axes, NAMES.items(), strict=True):
        axes.plot(drawn[metric], drawn[f"predicted_{metric}"], "o", alpha=0.7 if len(drawn) < 200 else 0.2)
        diagonal(axes, drawn[metric])
        axes.set(title=name.capitalize(), xlabel="Measured (s)", ylabel="Replayed (s)")
        if drawn[metric].max() > 10 * drawn[metric].min() > 0:
            log_axes(axes)
    return figure


def _limits(fit: Cited) -> str:
    sentence = (
        f"It is replayed with {fit.number('max_num_seqs')} requests at once and "
        f"{fit.number('max_num_batched_tokens')} tokens "
        "per step"
    )
    if fit.has("kv_tokens"):
        sentence += f", and its KV cache holds {fit.number('kv_tokens')} tokens"
    if fit["shared_prefix_tokens"]:
        sentence += f"; the first {fit.number('shared_prefix_tokens')} tokens of each prompt were cached"
    return f"{sentence}."


def _as_measured(fit: Cited) -> str:
    ttft, tpot = (
        listed(fit.number(f"measured_p{share}_{name}_s") + f" at p{share}" for share in (50, 90, 99))
        for name in ("ttft", "tpot")
    )
    return f"As measured, the requests' TTFT is {ttft}, and their TPOT {tpot}."


def _brief(fit: Cited, errors: Source) -> Brief:
    verdict = "pass the gate" if fit["passed"] else "fail the gate, so do not rely on them"
    sentence = f"The timings {fit.name('timings')}, learned from {fit.number('requests')} requests, {verdict}"
    if not fit["passed"]:
        return Brief(f"{sentence}: {fit.quote('reason')}.", Origin.MEASURED)
    if ends := [row for row in errors.rows(metric="e2e_s") if row.has("error_pct")]:
        worst = max(ends, key=lambda row: abs(row["error_pct"]))
        sentence += f": on unseen requests, their mean latency is off by {worst.number('error_pct')} at worst"
    return Brief(f"{sentence}.", Origin.MEASURED)


def _decision(fit: Cited, errors: Source, replicas: Source, measured: str) -> Decision:
    stamp = fit.source.ledger.stamp(measured)
    left_out = [f"{fit.number(column)} that {words}" for column, words in LEFT_OUT.items() if fit[column]]
    evidence = [
        f"From {fit.number('requests')} requests over {fit.number('duration_s')}, of which "
        f"{fit.number('held_out')} were replayed for the gate and not fitted to."
    ]
    if left_out:
        evidence.append(f"Left out of the fit were {listed(left_out)}.")
    evidence += [_as_measured(fit), *fleet_evidence(fit), _limits(fit)]
    weaknesses = [f"Note that {fit.quote('doubts')}."] if fit.has("doubts") else []
    return Decision(
        question=f"Do the timings {fit.name('timings')} predict the server?",
        subject=subject_of(fit.source.stamp, files_of(stamp, "probes of made-up words")),
        brief=_brief(fit, errors),
        answer=f"**{'Yes' if fit['passed'] else 'No'}:** {fit.quote('reason')}.",
        evidence=evidence,
        weaknesses=[*fleet_weaknesses(fit, replicas), *weaknesses],
        rests_on=[fit.source.name],
    )


def _add_timings(result: Section, ledger: Ledger, name: str) -> None:
    folder = f"timings/{name}"
    is_probed = ledger.has(f"{folder}/probes")
    fit = ledger.source(f"{folder}/fit").row()
    errors = ledger.source(f"{folder}/errors", "load", "metric")
    held_out = ledger.source(f"{folder}/held_out")
    replicas = ledger.source(f"{folder}/replicas", "replica")
    result.decisions.append(_decision(fit, errors, replicas, f"{folder}/{'probes' if is_probed else 'log'}"))
    for row in errors:
        load = f"{row.name('load')} loads" if is_probed else "stretches"
        what = f"Mean {NAMES[row['metric']]} of the held-out {load} of {code(name)}"
        result.add_check(what, row, "predicted_s", "measured_s", "error_pct")
    result.add_figure(
        f"learned-{name}", f"The held-out requests of {code(name)}.", _figure(held_out.frame), held_out
    )
    add_replicas(result, fit, replicas)
    columns: dict[str, Column] = {
        "Cost": name_of("term"),
        "For": lambda row: escaped(row["unit"]),
        "Estimate": estimate_of("cost", "_ms"),
    }
    result.add_table(f"The costs of {code(name)}.", ledger.source(f"{folder}/costs", "term"), columns)


def section(ledger: Ledger) -> Section:
    result = Section("Timings learned from a server", METHOD)
    for name in ledger.names():
        rule, wildcards = ledger.stamp(name)["rule"], ledger.stamp(name)["wildcards"]
        if rule == "fit_requests" and name.endswith("/fit"):
            _add_timings(result, ledger, wildcards["timings"])
        elif rule == "fit_metrics" and name.endswith("/fit"):
            metrics_section.add_metrics(result, ledger, wildcards["timings"])
    peak_section.add_real_loads(result, ledger)
    return result
