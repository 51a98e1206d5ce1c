import json

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inferlab.errors import InputError
from inferlab.records import fingerprint
from inferlab.records.cache import CACHE_VARIABLE
from inferlab.records.fingerprint import code_fingerprint, summarize_source
from inferlab.records.journal import Journal
from inferlab.records.schema import FLOAT, INT, columns, nullable
from inferlab.records.stamp import FORMAT, canonical_json, read_stamp
from inferlab.records.tables import read_table, write_table

SCHEMA = columns(n=INT, time_s=nullable(FLOAT))
STAMP = {"format": 1, "rule": "r"}


def test_a_table_keeps_its_stamp_and_stores_nan_as_null(tmp_path):
    write_table(tmp_path / "t.parquet", SCHEMA, [{"n": 1, "time_s": float("nan")}, {"n": 2}], STAMP)
    table = pq.read_table(tmp_path / "t.parquet")
    assert table.to_pydict() == {"n": [1, 2], "time_s": [None, None]}
    stamp = json.loads(table.schema.metadata[b"inferlab"])
    assert stamp.pop("data_sha256") and stamp == STAMP


@pytest.mark.parametrize("row", [{"n": 1, "other": 2}, {"time_s": 1.0}, {"n": None}, {"n": 1.5}, {"n": "x"}])
def test_rows_that_break_the_schema_are_not_written(tmp_path, row):
    with pytest.raises((TypeError, ValueError)):
        write_table(tmp_path / "t.parquet", SCHEMA, [row], STAMP)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_table(tmp_path, monkeypatch):
    path = tmp_path / "t.parquet"
    write_table(path, SCHEMA, [{"n": 1}], STAMP)

    def fill_the_disk(table, scratch, **options):
        scratch.write_bytes(b"PAR1")
        raise OSError("No space left on device")

    monkeypatch.setattr(pq, "write_table", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_table(path, SCHEMA, pd.DataFrame({"n": [2]}), STAMP)
    assert list(tmp_path.iterdir()) == [path] and read_table(path)["n"].tolist() == [1]


def test_a_newer_format_is_refused(tmp_path):
    write_table(tmp_path / "t.parquet", SCHEMA, [], {"format": FORMAT + 1})
    with pytest.raises(InputError, match="newer inferlab"):
        read_stamp(tmp_path / "t.parquet")


def test_key_order_does_not_change_a_spec():
    assert canonical_json({"a": 1, "b": {"x": 1, "y": 2}}) == canonical_json({"b": {"y": 2, "x": 1}, "a": 1})


@given(cut=st.integers(0, 130))
def test_a_journal_cut_anywhere_keeps_exactly_its_whole_cells(tmp_path_factory, cut):
    path = tmp_path_factory.mktemp("journal") / "j"
    first = Journal(path, "key")
    for cell in range(4):
        first.once(cell, lambda cell=cell: [{"value": cell}])
    kept = path.read_bytes()[:cut]
    path.write_bytes(kept)
    second = Journal(path, "key")
    assert len(second) == max(0, kept.count(b"\n") - 1)
    rows = [second.once(cell, lambda cell=cell: [{"value": cell}]) for cell in range(4)]
    assert rows == [[{"value": cell}] for cell in range(4)]
    assert len(Journal(path, "key")) == 4 and len(Journal(path, "another key")) == 0


def test_a_damaged_line_of_a_journal_is_named_and_its_cell_alone_is_measured_again(tmp_path, caplog):
    journal = Journal(path := tmp_path / "j", "key")
    for cell in range(3):
        journal.record(cell, [{"time_s": 1.25 + cell}])
    path.write_bytes(path.read_bytes().replace(b"2.25", b"9.25"))
    journal = Journal(path, "key")
    assert [journal.once(cell, lambda: [{"time_s": 0}])[0]["time_s"] for cell in range(3)] == [1.25, 0, 3.25]
    assert str(path) in caplog.text


@pytest.mark.parametrize(
    ("file", "text", "changes"),
    [
        ("inferlab/deep.py", '"""Doc."""\n# comment\nX = (\n    1\n)\n', False),
        ("inferlab/unused.py", "X = 2\n", False),
        ("inferlab/deep.py", "X = 2\n", True),
        ("inferlab/deep.py", "X = 1.0\n", True),
        ("inferlab/deep.py", "X = None\n", True),
        ("inferlab/__init__.py", "X = 2\n", True),
        ("script.py", "from inferlab.near import f\nf()\n", True),
    ],
)
def test_the_fingerprint_follows_imports_and_ignores_prose(tmp_path, file, text, changes):
    (tmp_path / "inferlab").mkdir()
    sources = {
        "script.py": "from inferlab.near import f\n",
        "inferlab/__init__.py": "",
        "inferlab/near.py": "def f():\n    from inferlab import deep\n",
        "inferlab/deep.py": "X = 1\n",
        "inferlab/unused.py": "X = 1\n",
    }
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    before = code_fingerprint(tmp_path / "script.py", package=tmp_path / "inferlab")
    (tmp_path / file).write_text(text)
    assert (code_fingerprint(tmp_path / "script.py", package=tmp_path / "inferlab") != before) == changes


def test_a_copy_of_a_source_is_not_parsed_again(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    for name in ("first.py", "copy.py"):
        (tmp_path / name).write_text("import inferlab.step\n")
    first = summarize_source(tmp_path / "first.py")
    monkeypatch.delattr(fingerprint, "ast")
    assert summarize_source(tmp_path / "copy.py") == first and first["imports"] == ["inferlab.step"]


def test_a_source_is_summarized_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (script := tmp_path / "script.py").write_text("import inferlab.step\n")
    monkeypatch.setenv(CACHE_VARIABLE, str(script))
    assert summarize_source(script)["imports"] == ["inferlab.step"]
