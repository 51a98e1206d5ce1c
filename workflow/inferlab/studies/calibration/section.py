import pandas as pd
from matplotlib.figure import Figure

from inferlab.latency import SPELLED_OUT
from inferlab.report.decision import Decision, Origin, files_of, subject_of
from inferlab.report.figures import diagonal, log_axes, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Section
from inferlab.report.text import code, listed
from inferlab.studies.calibration import peak_section
from inferlab.studies.calibration.coefficients import add_coefficients
from inferlab.studies.calibration.fleet_section import add_replicas, fleet_evidence, fleet_weaknesses
from inferlab.studies.calibration.metrics import section as metrics_section
from inferlab.studies.calibration.validation_decision import validation_brief

METHOD = (
    "We fitted the coefficients of a step's time so that the simulator reproduces a server's measured requests: short "
    "probes, or two thirds of a log. Validation simulates the held-out requests, and compares their medians and tail "
    "latencies with the measured ones. A coefficient's range covers the values that fit about as well, and is wide "
    "where the data cannot separate it from the others."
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
    "impossible": "have impossible values",
    "disturbed": "overlapped with other traffic",
    "aborted": "were aborted, and count as load",
    "unstreamed": "were not streamed, and count as load",
    "not_generated": "are not generation requests, such as embeddings or repeated rows",
}
MOST_POINTS = 3000


def _figure(held_out: pd.DataFrame) -> Figure:
    figure, all_axes = panels(3)
    drawn = held_out.iloc[:: 1 + len(held_out) // MOST_POINTS]
    for axes, (metric, name) in zip(all_axes, SPELLED_OUT.items(), strict=True):
        axes.plot(drawn[metric], drawn[f"predicted_{metric}"], "o", alpha=0.7 if len(drawn) < 200 else 0.2)
        diagonal(axes, drawn[metric])
        axes.set(title=name.capitalize(), xlabel="Measured (s)", ylabel="Simulated (s)")
        if drawn[metric].max() > 10 * drawn[metric].min() > 0:
            log_axes(axes)
    return figure


def _limits(fit: Cited) -> str:
    sentence = (
        f"It is simulated with at most {fit.number('max_num_seqs')} concurrent requests and "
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
        listed(fit.number(f"measured_p{share}_{name}_s") + f" at `p{share}`" for share in (50, 90, 99))
        for name in ("ttft", "tpot")
    )
    return f"As measured, the requests' TTFT is {ttft}, and their TPOT {tpot}."


def _decision(fit: Cited, replicas: Source, measured: str) -> Decision:
    stamp = fit.source.ledger.stamp(measured)
    left_out = [f"{fit.number(column)} that {words}" for column, words in LEFT_OUT.items() if fit[column]]
    evidence = [
        f"From {fit.number('requests')} requests over {fit.number('duration_s')}, of which "
        f"{fit.number('held_out')} were held out for validation."
    ]
    if left_out:
        evidence.append(f"Left out of the fit were {listed(left_out)}.")
    evidence += [_as_measured(fit), *fleet_evidence(fit), _limits(fit)]
    weaknesses = [f"Note that {fit.quote('doubts')}."] if fit.has("doubts") else []
    return Decision(
        question=f"Does the latency model {fit.name('timings')} predict the server?",
        subject=subject_of(fit.source.stamp, files_of(stamp, "synthetic probe requests")),
        brief=validation_brief(fit, f"{fit.number('requests')} requests", Origin.MEASURED)._replace(
            figure=f"learned-{fit['timings']}"
        ),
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
    result.decisions.append(_decision(fit, replicas, f"{folder}/{'probes' if is_probed else 'log'}"))
    for row in errors:
        load = f"{row.name('load')} loads" if is_probed else "time windows"
        what = f"Mean {SPELLED_OUT[row['metric']]} of the held-out {load} of {code(name)}"
        result.add_check(what, row, "predicted_s", "measured_s", "error_pct")
    result.add_figure(
        f"learned-{name}",
        f"Simulated latency compared with measured latency, for the held-out requests of {code(name)}.",
        _figure(held_out.frame),
        held_out,
    )
    add_replicas(result, fit, replicas)
    add_coefficients(result, ledger, name)


def section(ledger: Ledger) -> Section:
    result = Section("Latency models fitted to a server", METHOD)
    for name in ledger.names():
        rule, wildcards = ledger.stamp(name)["rule"], ledger.stamp(name)["wildcards"]
        if rule == "fit_requests" and name.endswith("/fit"):
            _add_timings(result, ledger, wildcards["timings"])
        elif rule == "fit_metrics" and name.endswith("/fit"):
            metrics_section.add_metrics(result, ledger, wildcards["timings"])
    peak_section.add_real_loads(result, ledger)
    return result
