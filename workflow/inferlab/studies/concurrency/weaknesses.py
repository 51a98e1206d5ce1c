"""What may have spoiled a measured load, in any of this study's decisions."""

from collections.abc import Iterator

from inferlab.report.decision import (
    Grave,
    Weakness,
)
from inferlab.report.ledger import Cited
from inferlab.studies.concurrency.load_names import load_of

BUSY_CLIENT_PCT = 70


def _worst(rows: list[Cited], column: str) -> Cited | None:
    return max(
        (row for row in rows if row.has(column) and row[column]), key=lambda row: row[column], default=None
    )


def health_weaknesses(rows: list[Cited]) -> Iterator[Weakness]:
    if hit := _worst(rows, "cache_hits"):
        yield (
            Grave(
                "The server reported prefix-cache hits",
                f" ({hit.number('cache_hits')} requests at {load_of(hit)}), which flatter its speed.",
            )
        )
    if (busy := _worst(rows, "client_cpu_pct")) and busy["client_cpu_pct"] > BUSY_CLIENT_PCT:
        yield (
            Grave(
                "The client may have been the limit",
                f": it used {busy.number('client_cpu_pct')} of a core at {load_of(busy)}.",
            )
        )
    if failing := _worst(rows, "failed"):
        yield Grave(
            f"{failing.number('failed')} of {failing.number('requests')} requests failed",
            f" at {load_of(failing)}.",
        )
    for row in rows:
        level = row.values.get("concurrency") or (row["kind"] == "level" and row["offered"])
        if level and row["most_in_flight"] < level:
            yield (
                Grave(
                    f"It never reached {load_of(row)}",
                    f": with {row.number('requests')} requests, at "
                    f"most {row.number('most_in_flight')} were in flight.",
                )
            )


def length_weaknesses(rows: list[Cited]) -> Iterator[Weakness]:
    if cut := _worst(rows, "truncated"):
        yield (
            Grave(
                f"The server truncated {cut.number('truncated')} prompts",
                f" at {load_of(cut)}: it counted "
                f"{cut.number('mean_prompt_tokens')} of {cut.number('asked_prompt_tokens')} tokens on average, so the "
                "times are of shorter prompts. Raise its context length.",
            )
        )
    if short := _worst(rows, "short"):
        yield Grave(
            f"{short.number('short')} answers were short",
            f" at {load_of(short)}, with "
            f"{short.number('mean_output_tokens')} of {short.number('asked_output_tokens')} tokens on average, so "
            "the load was lighter than asked.",
        )
    if held := _worst(rows, "held_back"):
        yield Grave(
            f"{held.number('held_back')} answers came at once",
            f" at {load_of(held)}, as from a buffering proxy, "
            "a server that does not stream or a busy client. Their TTFT and TPOT are unknown, and meet no objective.",
        )
    if trace := _worst(rows, "left_out"):
        yield f"{trace.number('left_out')} rows of the trace have no prompt or no answer, and were left out."
