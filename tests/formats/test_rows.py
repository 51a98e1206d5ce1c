import csv
import gzip
import json

import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from inferlab.errors import InputError
from inferlab.formats import delimited
from inferlab.formats.documents import MAX_BYTES
from inferlab.formats.prompts import read_prompts
from inferlab.formats.rows import read_rows

PROMPTS = [{"id": "007", "text": 'Say "hi", twice;\nthen stop.'}, {"id": "NA", "text": "مرحبا 你好"}]
WRITERS = {
    "p.jsonl": lambda path: path.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, PROMPTS))),
    "p.JSON": lambda path: path.write_text(json.dumps([{"ID": p["id"], "Text": p["text"]} for p in PROMPTS])),
    "p.yaml": lambda path: path.write_text(yaml.safe_dump(PROMPTS)),
    "p.parquet": lambda path: pd.DataFrame(PROMPTS).to_parquet(path),
    "p.jsonl.gz": lambda path: path.write_bytes(gzip.compress("\n".join(map(json.dumps, PROMPTS)).encode())),
    "bytes.parquet": lambda path: pd.DataFrame(PROMPTS).map(str.encode).to_parquet(path),
    "p.tsv": lambda path: pd.DataFrame(PROMPTS).to_csv(path, sep="\t"),
    "p.csv": lambda path: path.write_text(
        "My prompts\n\n" + pd.DataFrame(PROMPTS).to_csv(sep=";", index=False)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_prompts(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert [{"id": p.id, "text": p.text} for p in read_prompts(tmp_path / name)] == PROMPTS


@given(
    text=st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0"), min_size=1).filter(
        str.strip
    )
)
def test_any_text_survives_a_csv(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("csv") / "p.csv"
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["id", "text"], ["a", text]])
    assert read_prompts(path)[0].text == text


def test_spec_bench_questions_are_taken_from_each_category_in_turn(tmp_path):
    rows = [
        {"question_id": i, "category": name, "turns": [f"q{i}", "more"]} for i, name in enumerate("aaabb")
    ]
    (tmp_path / "question.jsonl").write_text("\n".join(map(json.dumps, rows)))
    prompts = read_prompts(tmp_path / "question.jsonl", limit=3)
    assert [(each.id, each.text, each.category) for each in prompts] == [
        ("0", "q0", "a"),
        ("1", "q1", "a"),
        ("3", "q3", "b"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", b"\n", "has no rows"),
        ("p.csv", b"id,text\n", "has no rows"),
        ("p.csv", b"id,words\na,b\n", r"It has: id, words. .*columns: \{text: COLUMN\}"),
        ("p.csv", b"id,text\na,b\n\na,c\n", "line 4, id: 'a' is already"),
        ("p.csv", b"id,text\na,\n", "line 2, text: is empty"),
        ("p.csv", b"id,text\na,one, two\n", "line 2: 3 fields"),
        (
            "p.csv",
            b"id,text,category,language\na,Hello, how are you?\n",
            "line 2, language: the row is short",
        ),
        ("p.csv.gz", b"id,text\n", "not a whole gzip file"),
        ("p.csv", b'id,text\na,"open\nb,c\n', "line 2: a quote"),
        ("p.csv", b'id,text\na,"Hello" he said\n', "line 2: a quote"),
        ("p.csv", b"id,text,Text\na,b,c\n", "text appears twice"),
        ("p.csv", b"id,text\na,caf\xe9\n", "not UTF-8"),
        ("p.jsonl", b'{"id": 1, "text": "a"}\n{"id": 2\n', "line 2: not valid JSON"),
        ("p.jsonl", b'{"id": 1, "text": ["a"]}', "line 1, text: .* is not text"),
        ("p.jsonl", b'{"id": 1, "text": "\\ud800"}', "surrogate"),
        ("p.json", b'[{"text": "a"}, {"text": "\\ud800"}]', "row 2: .*surrogate"),
        ("p.jsonl", b'{"text": "a"}\n{"text": "a", "Text": "b"}', "line 2: text appears twice"),
        ("p.jsonl", b'{"text": ' + b"[" * 201 + b"]" * 201 + b"}", "line 1: .*recursion limit"),
        ("p.json", b"[" * 100_000, "nested too deeply"),
        ("p.yaml", b"- &a {id: 1, text: b}\n- *a\n", "aliases"),
        ("p.parquet", b"no", "not a readable Parquet"),
        ("p.xlsx", b"PK", "not a readable Excel workbook"),
        ("p.xls", b"PK", "unknown format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as raised:
        read_prompts(tmp_path / name)
    assert name in str(raised.value)


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "p.csv", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 512 MiB"):
        read_prompts(tmp_path / "p.csv")


def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress(b"text\n" * 2**22) * (MAX_BYTES // 2**24))
    with pytest.raises(InputError, match="limit of 512 MiB"):
        read_prompts(tmp_path / "p.csv.gz")


@given(
    cells=st.lists(st.lists(st.text('a1 ,"\n', max_size=4), min_size=2, max_size=2), min_size=1, max_size=8),
    block=st.integers(1, 40),
)
def test_blocks_of_any_size_give_the_rows_and_lines_of_pythons_own_reader(tmp_path_factory, cells, block):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([["x", "y"], ["first", "row"], *cells])
    with open(path) as file:
        reader = csv.reader(file, skipinitialspace=True)
        lines = [(reader.line_num - "".join(row).count("\n"), row) for row in reader if "".join(row).strip()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        frame = read_rows(path, [("x", "y")]).frame
    assert list(zip(frame.index, frame.to_numpy().tolist(), strict=True)) == lines[1:]


def test_objects_may_differ_in_their_fields_and_in_the_case_of_their_names(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"x": 1}\n\n{"X": 0.5, "y": "2"}\n')
    rows = read_rows(tmp_path / "t.jsonl", [("x",)])
    assert rows.numbers("x").to_dict() == {1: 1, 3: 0.5}
    assert rows.text("y").to_dict() == {1: "", 3: "2"}


def test_true_among_numbers_is_no_number(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"x": 1.5}\n{"x": true}\n')
    with pytest.raises(InputError, match="line 2, x: 'True' is not a number"):
        read_rows(tmp_path / "t.jsonl", [("x",)]).numbers("x")


def column_of(tmp_path, delimiter, cells):
    (tmp_path / "t.csv").write_text("".join(f'a{delimiter}"{cell}"\n' for cell in ["x", *cells]))
    return read_rows(tmp_path / "t.csv", [("a", "x")])


@pytest.mark.parametrize(
    ("delimiter", "cells", "reader", "expected"),
    [
        (",", ["1.234", "2"], "numbers", [1.234, 2]),
        ("\t", ["1.234", "2"], "numbers", [1.234, 2]),
        (";", ["1,234", "0,5"], "numbers", [1.234, 0.5]),
        (";", ["1.234,5", "1.000"], "numbers", [1234.5, 1000]),
        (",", ["1,234.5", "1,000"], "numbers", [1234.5, 1000]),
        (";", ["1,5E-05", "1\u00a0000"], "numbers", [1.5e-5, 1000]),
        (",", ["1,024", "2,000", "64"], "counts", [1024, 2000, 64]),
        (";", ["1.024", "2.000", "64"], "counts", [1024, 2000, 64]),
        (",", ["64.0", "1e3"], "counts", [64, 1000]),
    ],
)
def test_numbers_as_spreadsheets_write_them(tmp_path, delimiter, cells, reader, expected):
    assert getattr(column_of(tmp_path, delimiter, cells), reader)("x").tolist() == expected


@pytest.mark.parametrize(
    ("cells", "reader"),
    [(["1,234"], "numbers"), (["2.000"], "counts"), (["0.5", "0,5"], "numbers"), (["1,5"], "counts")],
)
def test_ambiguous_numbers_are_never_guessed(tmp_path, cells, reader):
    with pytest.raises(InputError, match=r"line \d, x"):
        getattr(column_of(tmp_path, ";", cells), reader)("x")
