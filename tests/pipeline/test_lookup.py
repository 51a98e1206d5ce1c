"""Which stored measurement stands, on machines that these tests only pretend to be."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inferlab.errors import InputError
from inferlab.pipeline import lookup
from inferlab.records.key import Measuring
from inferlab.records.memo import FileMemo
from inferlab.records.schema import INT, columns
from inferlab.records.tables import write_table

H100, A100 = ({"device": "cuda", "name": name} for name in ("H100", "A100"))
LAPTOP, XEON = ({"device": "cpu", "name": name} for name in ("Laptop", "Xeon"))


def job(tokens=1, method=1):
    spec = {"runtime": {"device": "auto"}, "tokens": tokens}
    return lookup.Lookup("rule", spec, Measuring(method), {}, {}, ["results/t.parquet"], None, FileMemo())


def measure(asked, device, number=None):
    number = len(asked.store.folders()) if number is None else number
    own = {
        "key": asked.key()._asdict(),
        "method": asked.measuring.method,
        "taken": f"{number:04}",
        "run": None,
    }
    stamp = {"format": 2, "rule": "rule", "wildcards": {}, "spec": asked.spec, "measured_on": [device]}
    with asked.store.scratch("rule", asked.key()) as scratch:
        write_table(scratch / "t.parquet", columns(n=INT), [{"n": number}], stamp | {"measurement": own})
        return asked.store.add(scratch)


@pytest.fixture
def move_to(tmp_path, monkeypatch):
    def move(device):
        gpu = device if device["device"] == "cuda" else None
        monkeypatch.setattr(lookup, "_gpu_here", lambda setting: gpu)
        monkeypatch.setattr(lookup.shutil, "which", lambda program: gpu and program)
        monkeypatch.setattr(lookup, "cpu_name", lambda: "Xeon" if gpu else device["name"])

    monkeypatch.chdir(tmp_path)
    return move


@pytest.mark.parametrize(
    ("measured_on", "here", "stands"),
    [
        ([H100], LAPTOP, 0),
        ([LAPTOP, H100], LAPTOP, 1),
        ([XEON], LAPTOP, 0),
        ([H100, H100], H100, 1),
        ([H100, A100], H100, 0),
        ([H100], A100, None),
        ([LAPTOP], H100, None),
    ],
)
def test_a_gpu_asks_for_its_own_measurement_and_any_other_machine_takes_the_newest(
    move_to, measured_on, here, stands
):
    stored = [measure(job(), device) for device in measured_on]
    move_to(here)
    assert job().standing() == (None if stands is None else stored[stands])


def test_an_older_method_stands_only_where_its_device_is_not(move_to):
    older = measure(job(), H100)
    move_to(H100)
    assert job(method=2).standing() is None
    move_to(LAPTOP)
    assert job(method=2).standing() == older


def test_a_changed_setting_is_not_measured_on_a_laptop_in_a_gpus_place(move_to):
    measure(job(), H100)
    move_to(A100)
    job(tokens=2).require_the_same_device()
    move_to(LAPTOP)
    with pytest.raises(InputError, match="last measured on H100, and would now measure on Laptop"):
        job(tokens=2).require_the_same_device()


@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), max_size=8))
def test_after_any_history_each_setting_finds_its_newest_measurement_that_was_not_removed(
    tmp_path_factory, history
):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("study"))
        patch.setattr(lookup, "_gpu_here", lambda setting: None)
        expected = {tokens: [] for tokens in (1, 2, 3)}
        for step, (tokens, removes) in enumerate(history):
            if removes and expected[tokens]:
                job().store.remove(expected[tokens].pop().folder)
            else:
                expected[tokens].append(measure(job(tokens), XEON, step))
        for tokens, stored in expected.items():
            assert job(tokens).standing() == (stored[-1] if stored else None)


@given(place=st.integers(0, 10**6), name=st.sampled_from(["t.parquet", "measurement.json"]))
def test_a_measurement_with_any_byte_changed_is_named_and_not_found(tmp_path_factory, place, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("study"))
        file = (folder := measure(job(), XEON).folder) / name
        content = bytearray(file.read_bytes())
        content[place % len(content)] ^= 1
        file.write_bytes(content)
        assert job().standing() is None and job().store.damaged_files(folder) == [file]
