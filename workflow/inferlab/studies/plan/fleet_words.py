"""A fleet in words, for the plan's answer, tables and explorer alike."""

from inferlab.planning.wording import card_name
from inferlab.report.ledger import Cited
from inferlab.report.text import code, listed


def card_of(row: Cited, column: str = "gpu") -> str:
    return code(card_name(row[column]))


def has_two_kinds(row: Cited) -> bool:
    return row.has("prefill_gpu") and bool(row["prefill_gpu"] != row["gpu"])


def fleet_of(row: Cited) -> str:
    """Of an option or an alternative."""
    if not row.has("command"):
        return f"{row.counted('replicas', 'replica')} of the fitted server"
    if has_two_kinds(row):
        return (
            f"{row.number('gpus')} GPUs ({row.number('prefill_gpus')} {card_of(row, 'prefill_gpu')} for prefill, and "
            f"the rest {card_of(row)})"
        )
    return row.counted("gpus", f"{card_of(row)} GPU")


def starting(row: Cited) -> str:
    """The commands of an option or an alternative, each with where it runs."""
    pools = {
        "prefill_command": ("prefill_replicas", "prefill "),
        "command": ("replicas", "decode " * row.has("prefill_command")),
    }
    parts = [
        row.name(command)
        + (
            f" for each of {row.number(count)} {kind}replicas"
            if row[count] > 1
            else f" for the {kind}replica" * bool(kind)
        )
        for command, (count, kind) in pools.items()
        if row.has(command)
    ]
    return listed(
        [*parts, *([f"{row.name('router_command')} in front"] if row.has("router_command") else [])]
    )
