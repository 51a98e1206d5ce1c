"""How near a plain step comes to the speed of reading its weights."""

import pandas as pd

from inferlab.records.tables import Row


def floor(reads: pd.DataFrame, steps: pd.DataFrame) -> list[Row]:
    """A step cannot be quicker than reading its weights once."""
    samples = pd.concat([reads, steps.rename(columns={"model": "work"})])
    medians = samples.groupby(["work", "tokens"], as_index=False)[["time_ms", "read_bytes"]].median()
    of_memory = medians[medians["tokens"] == 0]
    bytes_per_ms = (of_memory["read_bytes"] / of_memory["time_ms"]).max()
    return [
        {
            "model": step.work,
            "step_ms": step.time_ms,
            "weight_bytes": step.read_bytes,
            "bandwidth_gb_per_s": bytes_per_ms / 1e6,
            "floor_ms": step.read_bytes / bytes_per_ms,
            "floor_share_pct": 100 * step.read_bytes / bytes_per_ms / step.time_ms,
        }
        for step in medians[medians["tokens"] == 1].itertuples()
    ]
