import pynvml
import pytest

from inferlab.hardware import energy
from inferlab.hardware.energy import Counter, Meter, nvml_counters, rapl_counters


def write_zone(root, zone, name, microjoules):
    (root / zone).mkdir(exist_ok=True)
    for file, text in (("name", name), ("energy_uj", microjoules), ("max_energy_range_uj", 2**32)):
        (root / zone / file).write_text(f"{text}\n")


def test_rapl_wraps_and_counts_no_joule_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(energy, "SHORTEST_WINDOW_S", 0)
    zones = {
        "intel-rapl:0": "package-0",
        "intel-rapl:0:0": "core",
        "intel-rapl:1": "psys",
        "intel-rapl-mmio:0": "package-0",
    }
    for zone, name in zones.items():
        write_zone(tmp_path, zone, name, 4_000_000_000)
    with Meter(rapl_counters(tmp_path)[0]).window() as reading:
        for zone, name in zones.items():
            write_zone(tmp_path, zone, name, 10_000)
    assert reading.joules == pytest.approx(294.977, abs=1e-3)


def test_an_unreadable_meter_or_a_short_window_gives_a_reason(tmp_path):
    write_zone(tmp_path, "intel-rapl:0", "package-0", 1)
    (tmp_path / "intel-rapl:0/energy_uj").unlink()
    assert rapl_counters(tmp_path) == ([], "RAPL is not readable, which usually takes root")
    with Meter([Counter("meter", iter([1, 2]).__next__)]).window() as reading:
        pass
    assert reading.joules is None and "too short" in reading.reason


def test_nvml_is_read_in_millijoules_from_the_named_gpus(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 2)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", str)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", {"GPU-a": 1500, "GPU-b": 9}.get)
    assert [counter.read_j() for counter in nvml_counters(["GPU-a"])[0]] == [1.5]
    assert nvml_counters(None)[0] == []
    monkeypatch.setattr(energy, "rapl_counters", lambda: ([Counter("rapl", float)], ""))
    assert Meter.find(None).name is None and Meter.find([]).name == "rapl"
