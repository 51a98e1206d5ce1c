"""Which jobs measure, and keeping what they measured from being lost."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from inferlab.pipeline.config import Config
from inferlab.pipeline.paths import model_table
from inferlab.records import previous
from inferlab.records.machine import cpu_name

MEASURING_RULES = frozenset(
    "measure_attention measure_dense measure_steps measure_ceilings measure_trace measure_case "
    "measure_attention_named measure_dense_named measure_steps_named measure_ceilings_named "
    "measure_speculation measure_agreement measure_readout measure_generation generate_answers "
    "continue_sweep measure_under_load read_acceptance "
    "measure_readout_named measure_generation_named probe_server confirm_peak".split()
)
CHECKED_RULES = frozenset({"measure_readout", "measure_generation"})
# A measurement is made from their tables, so it would be repeated whenever one of them ran again.
PREPARING_RULES = frozenset({"fetch_model", "describe_model", "prepare_trace", "tokenize_case"})
PROTECTED_RULES = MEASURING_RULES | PREPARING_RULES


def is_kept(config: Config, rule: str, table: str) -> bool:
    """Whether the user keeps this table when nothing but its code has changed."""
    if not config.keep_measurements:
        return False
    if rule == "describe_model":
        return table in {model_table(each.model, "shape") for each in config.all_profiles().values()}
    if rule == "prepare_trace":
        cells = config.replayed.cells
        return table in {f"results/replay/{name}/trace.parquet" for name in cells if cells[name].measure}
    return rule in PROTECTED_RULES


class Measurement(NamedTuple):
    """A measuring job that is about to run."""

    tables: list[str]
    spec: str
    may_replace: bool
    """Whether the user asked for it to replace what another device measured."""


def _device_here(setting: str) -> dict[str, str]:
    if setting != "cpu":
        import torch

        if torch.cuda.is_available():
            return {"device": "cuda"}  # its name would start CUDA in this process, so the job compares that
    return {"device": "cpu", "name": cpu_name()}


def refuse_other_devices(measurements: Sequence[Measurement]) -> None:
    """Before anything runs. Each job checks again, since a cluster's node is not known until then."""
    for tables, spec, may_replace in measurements:
        runtime = json.loads(spec).get("runtime")
        if runtime and not may_replace and previous.is_stored(tables[0]):
            previous.require_same_device(tables[0], _device_here(runtime["device"]))


def hold_tables(measurements: Sequence[Measurement]) -> None:
    for measurement in measurements:
        for table in measurement.tables:
            if measurement.may_replace:
                previous.discard(table)
            else:
                previous.hold(table)
