"""The inferlab config that checks the running deployment against its plan."""

from typing import Any

from inferlab.architecture.gpus import GPUS
from inferlab.manifests.metrics import pod_matchers
from inferlab.manifests.option import Option
from inferlab.scenario.traffic import Traffic

REQUEST_LOG = "requests.csv"


def is_checked_from_metrics(option: Option) -> bool:
    """No latency model can be fitted to the metrics of separate pools."""
    return option.has_known_metrics() and not option.prefill()


def _from_metrics(option: Option) -> dict[str, Any]:
    live = {"prometheus": option.kubernetes.prometheus, "selector": pod_matchers(option.kubernetes)}
    live |= {
        key: option.cell[key] for key in ("max_num_seqs", "max_num_batched_tokens") if key in option.cell
    }
    if option.timings.get("gpu") in GPUS:  # the fit then starts from the catalog
        live |= {
            key: option.timings[key]
            for key in ("model", "gpu", "weights", "kv_cache")
            if key in option.timings
        }
        live["tensor_parallel"] = option.cell.get("tensor_parallel", 1)
    what_if = {"timings": "live", "objectives": option.cell["objectives"], "routing": option.routing}
    if option.autoscale:  # the peak is served by the largest fleet, and not by the one of this moment
        what_if["replicas"] = option.autoscale.behavior().max_replicas * int(option.row["data_parallel"])
    return {"timings": {"live": live}, "replay": {"what_if": {"as-planned": what_if}}}


def _from_log(option: Option) -> dict[str, Any]:
    cell = {key: value for key, value in option.cell.items() if key not in Traffic.model_fields}
    if not option.scales_itself():
        cell = {key: value for key, value in cell.items() if key != "autoscale"}
        cell["replicas"] = option.pools()[0].replicas
    timings = {cell["timings"]: option.timings or {"log": REQUEST_LOG}}
    return {"timings": timings, "replay": {"cells": {"as-planned": cell | {"trace": REQUEST_LOG}}}}


def check_config(option: Option) -> dict[str, Any]:
    study = _from_metrics(option) if is_checked_from_metrics(option) else _from_log(option)
    return {"studies": ["replay"]} | study
