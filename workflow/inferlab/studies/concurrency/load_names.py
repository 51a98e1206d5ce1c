"""A load by its values."""

from collections.abc import Callable

from inferlab.report.ledger import Cited, Source


def load_of(row: Cited) -> str:
    """Of the readout, or of the generation."""
    if "concurrency" in row.values:
        return f"concurrency {row.number('concurrency')}"
    if row["kind"] == "level":
        return f"concurrency {row.number('offered')}"
    return f"{row.number('offered')} requests/s" if row["kind"] == "rate" else "the trace's load"


def load_in(*sources: Source) -> Callable[[Cited], str]:
    """For a table that has only the names of those loads."""

    def cell(row: Cited) -> str:
        found = [each for source in sources for each in source.rows(load=row["load"])]
        return load_of(found[0]) if found else row.name("load")

    return cell
