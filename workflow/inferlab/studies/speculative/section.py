from inferlab.report.ledger import Ledger
from inferlab.report.metric import Metric
from inferlab.report.section import Section
from inferlab.studies.speculative.engine_section import engine_section
from inferlab.studies.speculative.server_section import SPEEDUPS_TABLE, server_section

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
    Metric(SPEEDUPS_TABLE, ("concurrency",), "measured_speedup"),
    Metric(SPEEDUPS_TABLE, ("concurrency",), "tpot_speedup"),
    Metric(SPEEDUPS_TABLE, ("concurrency",), "tokens_per_step"),
    Metric(SPEEDUPS_TABLE, ("concurrency",), "accepted", "_pct"),
    Metric(SPEEDUPS_TABLE, ("concurrency",), "alpha"),
    Metric(SPEEDUPS_TABLE, ("concurrency",), "changed", "_pct", "lower"),
]


def section(ledger: Ledger) -> Section:
    return server_section(ledger) if ledger.has(SPEEDUPS_TABLE) else engine_section(ledger)
