"""A small profile, by the code of the study `profile` and with none of its rules."""

from typing import Any, NamedTuple

import pandas as pd

from inferlab.architecture.config import shape_of
from inferlab.architecture.shape import ModelShape
from inferlab.gpu_check.subjects import Subject
from inferlab.hardware.device import Device
from inferlab.hardware.timers import Timer, WallTimer, operator_timer
from inferlab.records.journal import Journal
from inferlab.records.tables import as_frame
from inferlab.studies.profile import analyze, tables
from inferlab.studies.profile.engine_timer import engine_timer
from inferlab.studies.profile.measure_attention import attention_points
from inferlab.studies.profile.measure_ceilings import measure_ceilings
from inferlab.studies.profile.measure_dense import measure_dense
from inferlab.studies.profile.measure_steps import measure_steps
from inferlab.studies.profile.sweep import Sweep


class Profile(NamedTuple):
    shape: ModelShape
    attention: pd.DataFrame
    dense: pd.DataFrame
    products: pd.DataFrame
    steps: pd.DataFrame
    ceilings: pd.DataFrame
    quality: pd.DataFrame

    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: table for name, table in self._asdict().items() if isinstance(table, pd.DataFrame)}


def profile(subject: Subject, device: Device) -> Profile:
    def sweep(timer: Timer, **drift: Any) -> Sweep:
        return Sweep(device, timer, subject.visits, Journal(), shows_progress=False, **drift)

    config, shape = subject.config, shape_of(subject.config)
    timer = engine_timer(shape, device)
    attention = sweep(timer).run(attention_points(subject.attention, [1], shape, device), None)
    dense = as_frame(
        measure_dense(config, 1, subject.dense, device, sweep(timer, tracks_drift=True)), tables.DENSE_SAMPLES
    )
    steps = measure_steps(config, subject.steps, device, sweep(WallTimer(device), profiled=dense))
    ceilings = measure_ceilings(device, sweep(operator_timer(device)))
    samples = {
        "attention": as_frame(attention, tables.ATTENTION_SAMPLES),
        "dense": dense,
        "steps": as_frame(steps, tables.STEP_SAMPLES),
    }
    return Profile(
        shape=shape,
        attention=analyze.attention_tables(samples["attention"])["attention"],
        **analyze.dense_tables(samples["dense"]),
        steps=analyze.steps_table(samples["steps"], dense),
        ceilings=as_frame(analyze.ceilings(as_frame(ceilings, tables.CEILING_SAMPLES)), tables.CEILINGS),
        quality=as_frame([analyze.quality(*each) for each in samples.items()], tables.QUALITY),
    )
