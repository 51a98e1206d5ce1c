"""A plan's comparisons in words, for a terminal and for the report alike."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from inferlab.serving.engines import ENGINES

ROUTER, POOLS = "router", "pools"
ROUTER_TITLES = {
    "cache_aware": "sglang-router's cache_aware policy",
    "llm_d_precise": "llm-d's precise prefix routing",
    "dynamo_kv": "Dynamo's KV router",
}


def title_of(row: Mapping[str, Any]) -> str:
    if row["change"] == ROUTER:
        return "A router that knows the caches and the load"
    return "Separate prefill and decode pools" if row["change"] == POOLS else ENGINES[row["change"]].title


def saving_of(row: Mapping[str, Any], number: Callable[[str], str]) -> str:
    """What follows the title and a colon. `number` puts a column in words."""
    if pd.isna(row["saved_gpus"]):
        return "no saving is shown"
    money = "" if pd.isna(row["saved_per_hour"]) else f", or {number('saved_per_hour')} per hour"
    how = ""
    if row["change"] == ROUTER:
        how = f", behind {ROUTER_TITLES[row['routing']]}"
    elif row["change"] == POOLS:
        how = f", as {number('prefill_replicas')} prefill and {number('replicas')} decode replicas"
    return f"it would save {number('saved_gpus')} of {number('option_gpus')} GPUs{money}{how}"
