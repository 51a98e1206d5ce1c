"""All that is read from the files at an entry's `path`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import Origin, read_origin, require_model
from inferlab.formats.timing_tables import HOST
from inferlab.formats.timings import read_timings, read_whole_steps, read_windowed, states_heads
from inferlab.records.stamp import read_stamp
from inferlab.timings.operators.device import OWN_ENGINE, TimedDevice


class Imported(NamedTuple):
    attention: pd.DataFrame
    dense: pd.DataFrame
    steps: pd.DataFrame
    windowed: pd.DataFrame
    device: TimedDevice
    is_16_bit: bool
    doubts: list[str]


def _device(
    files: Sequence[str], origin: Origin, dense: pd.DataFrame, settings: Mapping[str, Any]
) -> TimedDevice:
    stamps = (read_stamp(file) for file in files if file.endswith(".parquet"))
    device = next((TimedDevice.of(stamp) for stamp in stamps if stamp), TimedDevice())
    # A profile that was exported for Vidur has no stamp, but no other tool times the host.
    if (dense["operator"] == HOST).any():
        device = device._replace(engine=OWN_ENGINE)
    if settings["gpu"]:
        return TimedDevice(settings["gpu"], settings["device_memory_gib"], device.engine)
    return TimedDevice(origin.device, settings["device_memory_gib"] or device.recorded_gib, device.engine)


def read_imported(
    files: Sequence[str], model: str | None, shape: ModelShape | None, settings: Mapping[str, Any]
) -> Imported:
    """`settings` are those of `FileSource.importing`."""
    origin = read_origin(files)
    if model and shape:
        require_model(origin, model, shape)
    timings = read_timings(files, shape, settings["select"])
    doubts = [f"{name} was not read, since it is named like a stray copy" for name in settings["ignored"]]
    if shape and origin.model is None and not states_heads(files):
        doubts.append(
            "the files name no model and no head counts, so nothing confirms that they are of this model"
        )
    return Imported(
        attention=timings.attention,
        dense=timings.dense,
        steps=read_whole_steps(files),
        windowed=read_windowed(files),
        device=_device(files, origin, timings.dense, settings),
        is_16_bit=origin.is_16_bit,
        doubts=doubts,
    )
