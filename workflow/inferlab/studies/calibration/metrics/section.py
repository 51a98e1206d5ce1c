"""The report's part on timings that were fitted to a fleet's metrics."""

import pandas as pd
from matplotlib.figure import Figure

from inferlab.latency import SPELLED_OUT
from inferlab.report.decision import Decision, Grave, Origin, Subject, Weakness, subject_of
from inferlab.report.figures import diagonal, log_axes, panels
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, name_of
from inferlab.report.text import LATENCY_NAMES, code
from inferlab.studies.calibration.coefficients import add_coefficients
from inferlab.studies.calibration.validation_decision import validation_brief

METRICS = [
    Metric(
        "timings/*/window_errors",
        ("load", "metric", "statistic"),
        "error",
        "_pct",
        "nearer zero",
        least_change=10,
        may_be_absent=True,
    ),
    Metric("timings/*/fleet", ("engine",), "rate", "_per_s", "same"),
    Metric("timings/*/fleet", ("engine",), "replicas", better="same", exact=True),
]
HOURS_FROM_S = 3 * 3600
HIDDEN = (
    "Histograms hide bursts within a step and which prompt had which answer, so the requests are reconstructed, and an "
    "answer is less certain than one from a request log."
)


def _traffic_figure(timeline: pd.DataFrame) -> Figure:
    figure, (rate, lengths, replicas) = panels(3)
    unit, unit_s = ("Hours", 3600) if timeline["time_s"].max() > HOURS_FROM_S else ("Minutes", 60)
    times = timeline["time_s"] / unit_s
    rate.plot(times, timeline["rate_per_s"])
    lengths.plot(times, timeline["mean_prompt_tokens"], label="Prompt")
    lengths.plot(times, timeline["mean_output_tokens"], label="Answer")
    lengths.legend()
    replicas.plot(times, timeline["replicas"])
    for axes, title in ((rate, "Requests per second"), (lengths, "Mean tokens"), (replicas, "Replicas")):
        axes.set(title=title, xlabel=f"{unit} from the start", ylim=(0, 1.1 * axes.get_ylim()[1]))
    return figure


def _windows_figure(windows: pd.DataFrame) -> Figure:
    figure, all_axes = panels(3)
    for axes, (metric, name) in zip(all_axes, SPELLED_OUT.items(), strict=True):
        axes.plot(windows[metric], windows[f"predicted_{metric}"], "o", alpha=0.6)
        diagonal(axes, windows[metric])
        axes.set(title=f"Mean {name}", xlabel="Measured (s)", ylabel="Simulated (s)")
        if windows[metric].max() > 10 * windows[metric].min() > 0:
            log_axes(axes)
    return figure


def _evidence(fit: Cited, fleet: Cited) -> list[str]:
    hits = (
        f", and {fleet.number('prefix_hit_pct')} of the prompt tokens were cached"
        if fleet.has("prefix_hit_pct")
        else ""
    )
    cache = f", and a KV cache of {fit.number('kv_tokens')} tokens" if fit.has("kv_tokens") else ""
    evidence = [
        f"From {fleet.quote('start')} to {fleet.quote('end')}, the fleet served {fleet.number('requests')} requests: "
        f"{fleet.number('rate_per_s')} on average, and {fleet.number('peak_rate_per_s')} in its busiest window of "
        f"{fleet.number('window_s')}. Prompts averaged {fleet.number('mean_prompt_tokens')} tokens and answers "
        f"{fleet.number('mean_output_tokens')}{hits}. The measured mean TTFT was {fleet.number('ttft_s')}, and the "
        f"mean time between tokens {fleet.number('tpot_s')}.",
        f"Replicas: {fleet.number('replicas')} at the end, {fleet.number('most_replicas')} at most, and "
        f"{fleet.number('replicas_seen')} in all. Counter resets: {fleet.number('resets')}. Gaps in the scrapes: "
        f"{fleet.number('gaps')}. Windows with either count as traffic, and are not fitted.",
        f"A replica is simulated with at most {fit.number('max_num_seqs')} concurrent requests and "
        f"{fit.number('max_num_batched_tokens')} tokens per step{cache}. Windows with {fit.number('held_out')} "
        "requests were held out for validation.",
    ]
    if fit["routing"] == "round_robin":
        evidence.append(
            "The replicas get more even shares than chance gives, so the routing is taken as round-robin."
        )
    if not fleet["is_traffic_whole"]:
        evidence.append(
            f"The range has too many requests for a trace, so the simulations use its busiest "
            f"{fleet.number('traffic_duration_s')}, from {fleet.quote('traffic_start')}."
        )
    return evidence


def _decision(fit: Cited, fleet: Cited) -> Decision:
    name = fit.name("timings")
    brief = validation_brief(fit, f"the metrics of {fleet.number('requests')} requests", Origin.BOTH)
    weaknesses: list[Weakness] = [HIDDEN]
    if fleet.has("unusual_replicas"):
        weaknesses.append(Grave("Not all replicas are alike", f": {fleet.quote('unusual_replicas')}."))
    if fit.has("doubts"):
        weaknesses.append(f"Note that {fit.quote('doubts')}.")
    hardware = subject_of(fit.source.stamp, "").hardware
    model = fleet.name("served_model") if fleet["served_model"] else "the fleet's model"
    return Decision(
        question=f"Does the latency model {name} predict the fleet?",
        subject=Subject(model, hardware, "traffic reconstructed from its metrics"),
        brief=brief._replace(figure=f"learned-{fit['timings']}"),
        answer=f"**{'Yes' if fit['passed'] else 'No'}:** {fit.quote('reason')}.",
        evidence=_evidence(fit, fleet),
        weaknesses=weaknesses,
        rests_on=[fit.source.name],
    )


def _add_errors(result: Section, errors: Source, name: str) -> None:
    for row in errors.rows(statistic="mean"):
        which = "" if row["load"] == "all" else f"{row['load']} "
        what = f"Mean {SPELLED_OUT[row['metric']]} of the {which}held-out windows of {code(name)}"
        result.add_check(what, row, "predicted_s", "measured_s", "error_pct")
    columns: dict[str, Column] = {
        "Windows": name_of("load"),
        "Latency": lambda row: f"{row['statistic']} {LATENCY_NAMES[row['metric']]}",
        "Measured": "measured_s",
        "Simulated": "predicted_s",
        "Error": "miss_pct",
        "Limit": "limit_pct",
    }
    caption = (
        f"The validation of {code(name)}. An error counts only what lies outside the percentile's histogram bucket, "
        "and outside simulations that are slightly faster or slower."
    )
    result.add_table(caption, errors, columns)


def add_metrics(result: Section, ledger: Ledger, name: str) -> None:
    folder = f"timings/{name}"
    fit, fleet = (ledger.source(f"{folder}/{table}").row() for table in ("fit", "fleet"))
    timeline, windows = (ledger.source(f"{folder}/{table}") for table in ("timeline", "windows"))
    result.decisions.append(_decision(fit, fleet))
    result.add_figure(
        f"traffic-{name}", f"The traffic of {code(name)}.", _traffic_figure(timeline.frame), timeline
    )
    caption = f"The held-out windows of {code(name)}, each of one replica."
    result.add_figure(f"learned-{name}", caption, _windows_figure(windows.frame), windows)
    _add_errors(result, ledger.source(f"{folder}/window_errors", "load", "metric", "statistic"), name)
    add_coefficients(result, ledger, name)
