"""Reading a server's /metrics page, in Prometheus's text format."""

import math
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample


def samples(page: str, *names: str) -> Iterator[Sample]:
    """Line by line, so that one bad line loses no other, and a long page costs a probe no time."""
    for line in page.split("\n"):
        if line.startswith(names):
            with suppress(ValueError, IndexError, OverflowError):
                for family in text_string_to_metric_families(line):
                    yield from (
                        each for each in family.samples if each.name in names and 0 <= each.value < math.inf
                    )


def total(page: str, *names: str) -> float | None:
    values = [float(sample.value) for sample in samples(page, *names)]
    return sum(values) if values else None
