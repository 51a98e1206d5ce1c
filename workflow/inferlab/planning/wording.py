"""A plan's comparisons and autoscaler in words, for a terminal and for the report alike."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd

from inferlab.architecture.gpu_names import SPELLINGS
from inferlab.serving.engines import ENGINES

ROUTER, POOLS = "router", "pools"
NOTABLE_GAIN_PCT = 1
ROUTER_TITLES = {
    "cache_aware": "sglang-router's cache_aware policy",
    "llm_d_precise": "llm-d's precise prefix routing",
    "dynamo_kv": "Dynamo's KV router",
}


def card_name(gpu: str) -> str:
    """`h100_sxm` is the H100 SXM. Its memory is named only where that tells two cards apart."""
    short = {key: re.sub(r" \d+ GB$", "", each.title) for key, each in SPELLINGS.items()}
    if gpu not in short:
        return gpu
    return short[gpu] if list(short.values()).count(short[gpu]) == 1 else SPELLINGS[gpu].title


def gpus_of(gpu: str) -> str:
    return f"{card_name(gpu)} GPUs"


def title_of(row: Mapping[str, Any]) -> str:
    if row["change"] == ROUTER:
        return "A cache- and load-aware router"
    return "Separate prefill and decode pools" if row["change"] == POOLS else ENGINES[row["change"]].title


def saving_of(row: Mapping[str, Any], number: Callable[[str], str]) -> str:
    """What follows the title and a colon. `number` puts a column in words."""
    if pd.isna(row["saved_gpus"]):
        return "it would not be cheaper, within the simulation's error"
    money = "" if pd.isna(row["saved_per_hour"]) else f", or {number('saved_per_hour')} per hour"
    how = ""
    if row["change"] == ROUTER:
        how = f", behind {ROUTER_TITLES[row['routing']]}"
    elif row["change"] == POOLS:
        how = f", as {number('prefill_replicas')} prefill and {number('replicas')} decode replicas"
    return f"it would save {number('saved_gpus')} of {number('option_gpus')} GPUs{money}{how}"


def scaled_saving(row: Mapping[str, Any], number: Callable[[str], str]) -> str:
    """Of an option that scales itself."""
    fixed = f"a fixed fleet of {number('fixed_gpus')} GPUs"
    if not pd.isna(row["fixed_cost_per_hour"]):
        fixed += f" at {number('fixed_cost_per_hour')} per hour"
    uses = f"{number('mean_gpus')} GPUs on average"
    return f"Autoscaled, it uses {uses}, and saves {number('saving_pct')} compared with {fixed}."


def scaling_evidence(row: Mapping[str, Any], number: Callable[[str], str]) -> Iterator[str]:
    """Of an option that scales itself."""
    yield (
        f"Over this traffic it takes {number('gpu_hours')} GPU-hours in place of {number('fixed_gpu_hours')}, with "
        f"{number('cold_starts')} cold start{'s' * (row['cold_starts'] != 1)}. The SLOs hold in every hour. "
        f"{number('worst_hour_attainment_pct')} of the requests are within all the limits at once in the worst hour, "
        f"and {number('worst_minutes_attainment_pct')} in the worst five minutes."
    )
    yield (
        "On traffic of the same shape that it was not tuned on, and with the latency model's error allowed for, they "
        f"held too, with {number('confirmed_attainment_pct')} in the worst hour."
    )


def quick_start(row: Mapping[str, Any], number: Callable[[str], str]) -> str:
    if pd.isna(row["quick_start_saving_pct"]):
        return ""
    lead = f"With a cold start of {number('quick_start_s')} in place of {number('cold_start_s')}"
    if row["quick_start_saving_pct"] < row["saving_pct"] + NOTABLE_GAIN_PCT:
        return f"{lead}, scaling would save about the same."
    return f"{lead}, scaling would save {number('quick_start_saving_pct')}."


def doubling(row: Mapping[str, Any], number: Callable[[str], str]) -> str:
    if pd.isna(row["doubling_from_per_s"]):
        return ""
    if pd.isna(row["doubling_recovery_s"]):
        outcome = f"the SLOs are still missed after {number('doubling_watched_s')}"
    elif row["doubling_recovery_s"]:
        outcome = f"the SLOs hold again after {number('doubling_recovery_s')}"
    else:
        outcome = "the SLOs hold throughout"
    return (
        f"If traffic of {number('doubling_from_per_s')} doubles at once, {number('doubling_attainment_pct')} of the "
        f"requests of the next ten minutes are within the limits, and {outcome}. Traffic above the peak needs a "
        "higher maximum."
    )
