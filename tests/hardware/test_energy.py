from types import SimpleNamespace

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


@pytest.fixture
def machine(monkeypatch):
    """Two GPUs, of which the first runs process 7, and a readable RAPL."""

    def by_uuid(uuid):
        if uuid not in ("GPU-a", "GPU-b"):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return uuid

    calls = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": ["GPU-a", "GPU-b"].__getitem__,
        "nvmlDeviceGetUUID": str,
        "nvmlDeviceGetHandleByUUID": by_uuid,
        "nvmlDeviceGetMigMode": lambda handle: [0, 0],
        "nvmlDeviceGetTotalEnergyConsumption": lambda handle: 1000,
        "nvmlDeviceGetComputeRunningProcesses": lambda handle: (
            [SimpleNamespace(pid=7)] if handle == "GPU-a" else []
        ),
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call)
    monkeypatch.setattr(energy, "rapl_counters", lambda: ([Counter("rapl", float)], ""))
    return lambda name, call: monkeypatch.setattr(pynvml, name, call)


def test_a_gpu_is_metered_only_if_the_server_is_known_to_use_it(machine):
    assert Meter.find(None, {7}).name == "nvml GPU-a, rapl"
    machine("nvmlDeviceGetCount", lambda: 1)
    idle = Meter.find(None, {8})
    assert idle.name is None and "not known to use" in idle.reason


def test_a_gpu_that_is_named_twice_counts_once(machine):
    assert Meter.find(["GPU-a", "GPU-a"]).name == "nvml GPU-a, rapl"


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, None),
        (pynvml.NVML_ERROR_NO_PERMISSION, None),
        (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, "rapl"),
    ],
)
def test_the_cpu_stands_for_the_server_only_where_there_is_no_nvml_at_all(machine, code, name):
    def fail():
        raise pynvml.NVMLError(code)

    machine("nvmlInit", fail)
    meter = Meter.find(None)
    assert meter.name == name and (name or str(pynvml.NVMLError(code)) in meter.reason)


@pytest.mark.parametrize("gpus", [None, ["GPU-a"], ["MIG-c"], ["GPU-c"]])
def test_a_mig_slice_has_no_meter(machine, gpus):
    machine("nvmlDeviceGetMigMode", lambda handle: [1, 1])
    meter = Meter.find(gpus, {7})
    assert meter.name is None and "slice" in meter.reason


@pytest.mark.parametrize(("apart", "joules"), [(0, 2 * 100), (1000, 2 * 800)])
def test_dies_that_mirror_one_counter_count_once_and_others_are_summed(tmp_path, monkeypatch, apart, joules):
    monkeypatch.setattr(energy, "SHORTEST_WINDOW_S", 0)

    def write(microjoules):
        for zone in range(16):
            write_zone(
                tmp_path,
                f"intel-rapl:{zone}",
                f"package-{zone // 8}-die-{zone % 8}",
                microjoules + apart * zone,
            )

    write(5)
    with Meter(rapl_counters(tmp_path)[0]).window() as reading:
        write(100_000_005)
    assert reading.joules == pytest.approx(joules)


@pytest.mark.parametrize(
    ("joules_by", "idle_w"),
    [
        (lambda s: 25 * s + 25 * min(s, 5), 25),
        (lambda s: 25 * s + 25 * min(s, 13), 25),
        (lambda s: 2**s, None),
    ],
)
def test_idle_power_is_read_once_it_has_settled(monkeypatch, joules_by, idle_w):
    slept = [0]
    monkeypatch.setattr(energy, "time", SimpleNamespace(sleep=slept.append, perf_counter=lambda: sum(slept)))
    assert Meter([Counter("gpu", lambda: joules_by(sum(slept)))]).idle_w() == idle_w
