"""The memory and the engine of the device that operator timings were taken on."""

import pandas as pd
import psutil
import pytest

from inferlab.architecture.described import describe_model
from inferlab.formats.timing_tables import ATTENTION, DENSE
from inferlab.records.tables import write_table
from inferlab.timings.operators.device import TimedDevice
from inferlab.timings.operators.entry import FileSource
from inferlab.timings.operators.timings import StoredTimings
from made_up_timings import SHAPE, write_llmservingsim
from tiny import tiny_config


def stamp_of(device, name, **extra):
    measured_on = [{"device": device, "name": name}]
    return {
        "format": 1,
        "models": {"m": "0"},
        "machine": {"memory_gib": 24},
        "measured_on": measured_on,
    } | extra


@pytest.mark.parametrize(
    ("stamp", "memory_gib"),
    [
        (stamp_of("cpu", "AMD EPYC"), 24),
        (stamp_of("cpu", "AMD EPYC", device_memory_gib=62.5), 62.5),
        (stamp_of("cuda", "NVIDIA H200"), 139.8),
        (stamp_of("cuda", "NVIDIA H200", device_memory_gib=140.4), 140.4),
        (stamp_of("cuda", "Tesla V100-SXM2-32GB"), 32),
        (stamp_of("cuda", "NVIDIA H100 80GB HBM3 MIG 1g.10gb"), 10),
        (stamp_of("cuda", "NVIDIA A10G", device_memory_gib=22.1), 22.1),
        (stamp_of("cuda", "NVIDIA A40"), None),
    ],
)
def test_a_profile_knows_its_memory_wherever_its_stamp_tells(stamp, memory_gib):
    device = TimedDevice.of(stamp)
    assert (device.memory_gib(), device.engine) == (memory_gib, "inferlab")


def test_a_cpus_memory_is_the_machines(cpu):
    assert cpu.memory_gib() == pytest.approx(psutil.virtual_memory().total / 2**30, abs=0.01)


@pytest.mark.parametrize(
    ("stated", "memory_gib"),
    [
        ({}, None),
        ({"gpu": "l40s"}, 44.39),
        ({"device_memory_gib": 24}, 24),
        ({"gpu": "l40s", "device_memory_gib": 9}, 9),
    ],
)
def test_other_tools_files_have_the_memory_that_is_stated(tmp_path, stated, memory_gib):
    device = FileSource(path=str(write_llmservingsim(tmp_path)), **stated).read()[0].device
    assert (device.memory_gib(), device.engine) == (memory_gib, "vllm")


def test_an_imported_profile_keeps_its_memory_and_its_engine(tmp_path, clean_timings):
    stamp = stamp_of("cuda", "NVIDIA A10G", device_memory_gib=22.1)
    write_table(tmp_path / "attention.parquet", ATTENTION, clean_timings.attention, stamp)
    write_table(tmp_path / "dense.parquet", DENSE, clean_timings.dense, stamp)
    assert FileSource(path=str(tmp_path)).read()[0].device == ("NVIDIA A10G", 22.1, "inferlab")


@pytest.mark.parametrize(
    ("engine", "precision", "expected"),
    [
        ("inferlab", "float32", ("fp32", 32)),
        ("inferlab", "float16", ("bf16", 16)),
        ("vllm", "float32", ("bf16", 16)),
    ],
)
def test_a_profile_is_sized_in_the_precision_that_it_ran_in(tmp_path, engine, precision, expected):
    tiny_config(dtype="bfloat16").save_pretrained(tmp_path)
    attention, checkpoint = pd.DataFrame({"precision": [precision]}), describe_model(tmp_path)[1]
    timings = StoredTimings("x", SHAPE, None, None, None).timed_on(
        TimedDevice(engine=engine), attention, checkpoint
    )
    assert (timings.sizing.weights_precision(), timings.sizing.kv_bits) == expected
