"""One name for a latency's statistic, such as "p99 TTFT", in every sentence, table and figure."""

from inferlab.report.text import LATENCY_NAMES, code
from inferlab.scenario.objectives import MEAN, Objectives


def latency_name(metric: str, statistic: str) -> str:
    """In Markdown. A percentile is a code span, since it is the user's own number and no result."""
    return f"{statistic if statistic == MEAN else code(statistic)} {LATENCY_NAMES[metric]}"


def latency_label(metric: str, statistic: str) -> str:
    """For a figure's axis."""
    return f"{statistic} {LATENCY_NAMES[metric]} (s)"


def latency_columns(objectives: Objectives) -> dict[str, str]:
    """By their headers, the columns with the statistics that the objectives limit."""
    return {
        latency_name(metric, statistic): f"slo_{metric}"
        for metric, statistic in objectives.shown_statistics().items()
    }
