"""Which jobs of this run measure afresh. A cluster starts every job with `--force`, so a job cannot tell by itself."""

import atexit
import json
import uuid
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from inferlab.records.files import replacing

STATE = Path(".snakemake/inferlab")
ORDERS = STATE / "afresh.json"


class Afresh(StrEnum):
    FORCED = "forced"
    CHECK = "check"


class Forcing(NamedTuple):
    run: str | None = None
    """It tells a job that is tried again whether this very run has measured already."""
    why: Afresh | None = None


def order_afresh(why_by_table: dict[str, Afresh]) -> None:
    """For as long as this process lives."""
    with replacing(ORDERS) as scratch:
        scratch.write_text(json.dumps({"run": uuid.uuid4().hex, "tables": why_by_table}))
    atexit.register(ORDERS.absolute().unlink, missing_ok=True)


def forcing_of(table: str) -> Forcing:
    with suppress(FileNotFoundError):
        orders = json.loads(ORDERS.read_bytes())
        why = orders["tables"].get(table)
        return Forcing(orders["run"], why and Afresh(why))
    return Forcing()
