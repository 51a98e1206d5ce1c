import json

import pytest

from inferlab.errors import InputError
from inferlab.formats.items import Item, read_items
from inferlab.formats.settings import FileLayout
from inferlab.formats.traces import read_trace

AZURE = "TIMESTAMP;ContextTokens;GeneratedTokens\n{};20;2\n{};10;1\n"


def saved(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def items(tmp_path, labels, **layout):
    rows = "".join(f'7,Why?,"[""x"", ""y"", ""z""]",{label}\n' for label in labels)
    return read_items(saved(tmp_path, "i.csv", f"id,text,options,label\n{rows}"), stated=FileLayout(**layout))


@pytest.mark.parametrize("labels", [("1", "0"), ("1.0", "0.0"), ("B", "a"), ("y", "x"), ("2", "1", "3")])
def test_a_label_is_a_number_a_letter_or_the_options_text(tmp_path, labels):
    assert items(tmp_path, labels)[:2] == [Item("7", "Why?", ["x", "y", "z"], label) for label in (1, 0)]


def test_labels_that_fit_both_bases_are_asked_for(tmp_path):
    with pytest.raises(InputError, match=r"line 2, label: .* from 0 or from 1.*label_base"):
        items(tmp_path, [1, 2])
    assert [[item.label for item in items(tmp_path, [1, 2], label_base=base)] for base in (0, 1)] == [
        [1, 2],
        [0, 1],
    ]


def test_copa_items(tmp_path):
    row = {"premise": "Piove.", "choice1": "a", "choice2": "b", "question": "effect", "label": 1, "idx": 4}
    assert read_items(saved(tmp_path, "i.jsonl", json.dumps(row))) == [
        Item("4", "Piove. What is the effect?", ["a", "b"], 1)
    ]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"label": 2}, "label"),
        ({"label": -1}, "label"),
        ({"label": True}, "label"),
        ({"options": ["x"]}, "options"),
        ({"options": "x|y"}, "options"),
    ],
)
def test_a_bad_item_is_named(tmp_path, change, field):
    row = {"id": 1, "text": "t", "options": ["x", "y"], "label": 0}
    with pytest.raises(InputError, match=f"line 2, {field}"):
        read_items(saved(tmp_path, "i.jsonl", f"{json.dumps(row)}\n{json.dumps(row | change)}"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("azure.csv", AZURE.format("2023-11-16 18:15:48.1805900", "2023-11-16 18:15:46.6805900")),
        ("zones.csv", AZURE.format("2023-11-16T19:15:48+01:00", "2023-11-16T18:15:46.5Z")),
        ("german.csv", AZURE.format("16.11.2023 18:15:48", "16.11.2023 18:15:46,5")),
        ("american.csv", AZURE.format("1/2/2024 6:15:48 PM", "1/2/2024 6:15:46.5 PM")),
        ("midnight.csv", AZURE.format("01/02/2024 00:00:01", "31/01/2024 23:59:59.5")),
        ("worded.csv", AZURE.format("16 Nov 2023 18:15:48", "16 Nov 2023 18:15:46.5")),
        ("vidur.csv", "arrived_at,num_prefill_tokens,num_decode_tokens\n11.5,20,2\n10,10,1\n"),
        (
            "mooncake.jsonl",
            '{"timestamp": 1500, "input_length": 20, "output_length": 2, "hash_ids": [4]}\n'
            '{"timestamp": 0, "input_length": 10, "output_length": 1, "hash_ids": []}',
        ),
        ("own.csv", "arrival_s,prompt_tokens,output_tokens,failure\n1.5,20,2,\n1,,,cut\n0,10,1,\n"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_every_format_gives_the_same_sorted_trace(tmp_path, name, text):
    trace = read_trace(saved(tmp_path, name, text))
    assert trace[["arrival_s", "prompt_tokens", "output_tokens"]].to_numpy().tolist() == [
        [0, 10, 1],
        [1.5, 20, 2],
    ]


def test_llmservingsims_log_arrives_when_it_is_queued(tmp_path):
    row = {
        "input_toks": 5,
        "output_toks": 3,
        "arrival_time": 9e9,
        "queued_ts": 100,
        "first_token_ts": 102,
        "last_token_ts": 105,
    }
    trace = read_trace(saved(tmp_path, "r.jsonl", json.dumps(row)))
    assert trace[["arrival_s", "measured_ttft_s", "measured_e2e_s"]].iloc[0].tolist() == [0, 2, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (AZURE.format("02/02/2024 00:00:01", "01/02/2024 23:59:59"), "day or the month first"),
        (AZURE.format("2024-01-31 10:00:00", "15:46.7"), "line 3, timestamp"),
        (
            "arrived_at,num_prefill_tokens,num_decode_tokens\n0,-5,1\n",
            "line 2, num_prefill_tokens: '-5' is below 0",
        ),
        ("arrived_at,num_prefill_tokens\n0,5\n", "lacks the column num_decode_tokens"),
        ("load,arrival_s,prompt_tokens,output_tokens\na,0,1,1\nb,0,1,1\n", "Name one of them"),
    ],
)
def test_a_bad_trace_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_trace(saved(tmp_path, "t.csv", text))


def test_spaced_headers_and_hashes_saved_as_floats(tmp_path):
    (tmp_path / "a.csv").write_text(
        'Timestamp,Context Tokens,Generated Tokens,Hash Ids\n2024-01-31 10:00:00,600,2,"[1.0, 2]"\n'
    )
    assert read_trace(tmp_path / "a.csv").iloc[0].tolist()[:4] == [0, 600, 2, [1, 2]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,options,label\nWhich?,"[1.1, 1.10, 1e3]",B\n'),
        ("a.csv", "text;options;label\nWhich?;['1.1' 1.10 1e3];1.10\n"),
        ("a.jsonl", '{"text": "Which?", "options": [1.1, 1.10, 1e3], "label": 1.10}'),
        ("a.json", '[{"question": "Which?", "A": 1.1, "B": 1.10, "C": 1e3, "answer": "B"}]'),
        ("a.csv", "Which?,1.1,1.10,1e3,B,\n"),
        ("a.tsv", "\ufeff\nWhich?\t1.1\t1.10\t1e3\tb\r\n"),
    ],
)
def test_options_stay_as_typed_and_mmlu_needs_no_header(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_items(tmp_path / name) == [Item("", "Which?", ["1.1", "1.10", "1e3"], 1)]


def test_rows_without_a_header_keep_their_lines(tmp_path):
    (tmp_path / "a.csv").write_text('"Two\nlines, here",w,x,y,z,D\nNext,w,x,y,z,E\n')
    with pytest.raises(InputError, match="line 3, answer"):
        read_items(tmp_path / "a.csv")
