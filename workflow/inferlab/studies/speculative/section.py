from inferlab.report.ledger import Ledger
from inferlab.report.metric import Metric
from inferlab.report.section import Section
from inferlab.studies.speculative.engine_section import engine_section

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


def section(ledger: Ledger) -> Section:
    return engine_section(ledger)
