"""What the workflow and its jobs tell `inferlab run`, as lines among Snakemake's output."""

import json
import os
import sys
from typing import Any

FOLLOWED = "INFERLAB_FOLLOWED"
"""Set where `inferlab run` reads the workflow's output."""
JOBS_FOLLOWED = "INFERLAB_JOBS_FOLLOWED"
"""Set where it reads every job's output too. On a cluster that goes to the job's own log."""
EVENT = "inferlab event "


def is_followed() -> bool:
    return FOLLOWED in os.environ


def announce(kind: str, content: object = None) -> None:
    sys.stderr.write(f"{EVENT}{json.dumps([kind, content])}\n")
    sys.stderr.flush()


def split_event(line: str) -> tuple[str, str | None, Any]:
    """The text before the event, which another job may have left unfinished; its kind; its content."""
    text, _, event = line.partition(EVENT)
    try:
        kind, content = json.loads(event)
    except (ValueError, TypeError):
        return line, None, None
    return text, kind, content
