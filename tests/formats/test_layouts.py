"""Other people's layouts, and units that are read, stated or asked for."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from inferlab.errors import InputError
from inferlab.formats import delimited, parts
from inferlab.formats.items import read_items
from inferlab.formats.prompts import read_prompts
from inferlab.formats.request_logs import read_log
from inferlab.formats.settings import FileLayout
from inferlab.formats.trace_window import WindowReader
from inferlab.formats.traces import read_trace
from inferlab.step import StepPrice
from inferlab.timings.pricer import StepPricer, Verdict
from scenarios import replayed, server_of

EPOCH_S = 1_715_000_000
AZURE = ("TIMESTAMP", "ContextTokens", "GeneratedTokens")
MOONCAKE = ("timestamp", "input_length", "output_length")
OWN = ("arrival_s", "prompt_tokens", "output_tokens")


def saved(tmp_path, names, times, suffix=".csv", **more):
    table = pd.DataFrame(dict(zip(names, (times, 1024, 16), strict=True)) | more)
    path = tmp_path / f"trace{suffix}"
    if suffix == ".parquet":
        table.to_parquet(path)
    elif ".jsonl" in suffix:
        table.to_json(path, orient="records", lines=True)
    else:
        table.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".jsonl", ".parquet"])
@pytest.mark.parametrize(
    ("names", "times", "more"),
    [
        (MOONCAKE, [500, 2500], {}),
        (MOONCAKE, [1000 * EPOCH_S, 1000 * EPOCH_S + 2000], {}),
        (MOONCAKE, [0.125, 2.125], {"chat_id": [0, 1], "parent_chat_id": -1}),
        (AZURE, [EPOCH_S, EPOCH_S + 2], {}),
        (AZURE, [1000 * EPOCH_S, 1000 * EPOCH_S + 2000], {}),
        (AZURE, ["2024-05-11 23:59:59.998000+00:00", "2024-05-12 00:00:01.998+00:00"], {"NumImages": [0, 2]}),
        (AZURE, ["2024-10-27 02:59:59 GMT+0200", "2024-10-27 02:00:01 GMT+0100"], {}),
        (AZURE, ["Sun Oct 27 2024 02:59:59 GMT+0200 (CEST)", "Sun Oct 27 2024 02:00:01 GMT+0100 (CET)"], {}),
        (AZURE, ["24/03/05 10:00:00", "24/03/05 10:00:02"], {}),
        (AZURE, ["12/01/2024T23:59:59Z", "13/01/2024T00:00:01Z"], {}),
        (AZURE, ["2024-01-31 10:00:00", "2024-01-31 10:00:02"], {"load": [0.5, 0.7], "failure": ["a", "b"]}),
        (("Timestamp", "Request tokens", "Response tokens"), [10, 12], {"Model": "GPT-4"}),
        (("arrival_time_ns", "input_toks", "output_toks"), [15 * 10**8, 35 * 10**8], {}),
    ],
)
def test_known_layouts_need_no_statement(tmp_path, names, times, more, suffix):
    trace = read_trace(saved(tmp_path, names, times, suffix, **more))
    assert trace[list(OWN)].to_numpy() == pytest.approx(np.array([[0, 1024, 16], [2, 1024, 16]]))


@pytest.mark.parametrize(
    ("names", "times", "stated"),
    [
        (MOONCAKE, [0.125, 2.125], {"time_unit": "s"}),
        (MOONCAKE, [EPOCH_S, EPOCH_S + 2], {"time_unit": "s"}),
        (MOONCAKE, [1_300_000_000, 1_300_000_002], {"time_unit": "s"}),
        (OWN, [1000 * EPOCH_S, 1000 * EPOCH_S + 2000], {"time_unit": "ms"}),
        (AZURE, [0, 2000], {"time_unit": "ms"}),
        (AZURE, ["24/03/05 23:59:59", "24/03/06 00:00:01"], {"date_order": "ymd"}),
        (AZURE, ["24-Mar-05 23:59:59", "24-Mar-06 00:00:01"], {"date_order": "ymd"}),
        (AZURE, ["24-Mar-05, 23:59:59", "24-Mar-06, 00:00:01"], {"date_order": "ymd"}),
        (AZURE, ["01/02/2024T23:59:59Z", "02/02/2024T00:00:01Z"], {"date_order": "dmy"}),
        (AZURE, ["01/02/2024 23:59:59", "02/02/2024 00:00:01"], {"date_order": "dmy"}),
    ],
)
def test_what_the_file_does_not_settle_is_asked_for_and_can_be_stated(tmp_path, names, times, stated):
    path = saved(tmp_path, names, times)
    with pytest.raises(
        InputError, match=rf"trace.csv, line 2, {names[0].lower()}: .*layout: \{{{min(stated)}"
    ):
        read_trace(path)
    assert read_trace(path, stated=FileLayout(**stated))["arrival_s"].tolist() == [0, 2]


def test_an_unknown_layout_shows_the_mapping_that_reads_it(tmp_path):
    path = saved(tmp_path, ("Sent at", "in", "out"), np.arange(40) * 500, first=250, last=1000)
    with pytest.raises(
        InputError, match=r"It has: sent_at, in, out.*columns: \{arrival: COLUMN, prompt_tokens"
    ):
        read_trace(path)
    columns = {
        "arrival": "Sent at",
        "prompt_tokens": "in",
        "output_tokens": "out",
        "ttft": "first",
        "e2e": "last",
    }
    with pytest.raises(InputError, match="first: it has no unit"):
        read_log(path, stated=FileLayout(columns=columns, time_unit="ms"))
    log = read_log(path, stated=FileLayout(columns=columns, time_unit="ms", latency_unit="ms"))
    assert log[["arrival_s", "ttft_s", "e2e_s"]].iloc[1].tolist() == [0.5, 0.25, 1]


def test_burstgpts_failures_are_no_requests(tmp_path):
    (tmp_path / "t.csv").write_text(
        "Timestamp,Request tokens,Response tokens\n10,300,25\n52,0,0\n70,900,120\n"
    )
    assert read_trace(tmp_path / "t.csv")["arrival_s"].tolist() == [0, 60]


@pytest.mark.parametrize("name", [None, "TIMESTAMP"])
def test_a_parquet_time_index_gives_the_arrivals(tmp_path, name):
    times = pd.date_range("2024-01-31", periods=2, freq="2s", name=name)
    pd.DataFrame({"ContextTokens": 5, "GeneratedTokens": 2}, times).to_parquet(tmp_path / "t.parquet")
    assert read_trace(tmp_path / "t.parquet")["arrival_s"].tolist() == [0, 2]


class Quick(StepPricer):
    verdict = Verdict(True, "")

    def price(self, step):
        return StepPrice(1, 1, 1, False, ())


VIDUR = ("arrived_at", "num_prefill_tokens", "num_decode_tokens")
ALIKE, TWO_SHARED = [list(range(64))] * 2, [list(range(64)), [0, 1, *range(70, 132)]]


@pytest.mark.parametrize(
    ("names", "more", "block_size", "hit"),
    [
        (VIDUR, {"block_hash_ids": ALIKE, "block_size": 16}, 16, 1008),
        (MOONCAKE, {"hash_ids": TWO_SHARED}, 16, 32),
        (MOONCAKE, {"hash_ids": TWO_SHARED}, 32, 32),
        (MOONCAKE, {"hash_ids": TWO_SHARED}, 64, 0),
        (MOONCAKE, {"hash_ids": [[0, 1], [0, 2]]}, 16, 512),
    ],
)
def test_a_hash_stands_for_as_many_tokens_as_the_file_shows(tmp_path, names, more, block_size, hit):
    trace = read_trace(saved(tmp_path, names, [0, 5000], **more))
    requests = replayed(trace, server_of(block_size=block_size), Quick()).requests
    assert requests["prefix_hit_tokens"].tolist() == [0, hit]


def test_hashes_that_fit_no_size_are_asked_for(tmp_path):
    path = saved(tmp_path, MOONCAKE, [0, 5], hash_ids=[list(range(11))] * 2)
    with pytest.raises(InputError, match=r"line 2, hash_ids: 11 hashes are too many.*hash_block_tokens"):
        read_trace(path)
    assert read_trace(path, stated=FileLayout(hash_block_tokens=96))["prefix_span_tokens"].tolist() == [
        96,
        96,
    ]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".jsonl", ".parquet"])
@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.parametrize("more", [{}, {"failure": ["cut", *[""] * 299], "GeneratedTokens": [0, *[16] * 299]}])
@pytest.mark.slow
def test_a_window_read_in_parts_is_that_of_the_whole(tmp_path, monkeypatch, suffix, is_sorted, more):
    seconds = np.random.default_rng(0).uniform(0, 600, 300)
    times = pd.Timestamp("2024-05-11 23:55") + pd.to_timedelta(
        np.sort(seconds) if is_sorted else seconds, "s"
    )
    path = saved(tmp_path, AZURE, times.strftime("%Y-%m-%d %H:%M:%S.%f"), suffix, **more)
    expected = read_trace(path).query("200 <= arrival_s < 400").reset_index(drop=True)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 500)
    monkeypatch.setattr(parts, "PARQUET_ROWS", 20)
    pd.testing.assert_frame_equal(WindowReader(path, None, FileLayout()).read((200, 400)), expected)
    with pytest.raises(InputError, match="Its arrivals run from 0 to 59"):
        WindowReader(path, None, FileLayout()).read((700, 800))


def test_fields_that_first_appear_in_a_later_part_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    lengths = {"prompt_tokens": 9, "output_tokens": 2}
    rows = [lengths, {"error": "refused"}, lengths | {"status": "cancelled"}, lengths | {"hash_ids": [7]}]
    (tmp_path / "t.jsonl").write_text(
        "\n".join(json.dumps(row | {"arrival_s": n}) for n, row in enumerate(rows))
    )
    window = WindowReader(tmp_path / "t.jsonl", None, FileLayout()).read((1, 9))
    assert (window["arrival_s"].tolist(), window["prefix_hashes"].tolist()) == ([2, 3], [pd.NA, [7]])


def test_an_order_of_dates_that_only_a_later_part_settles(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    path = saved(tmp_path, AZURE, ["11/02/2024 23:59:59", "12/02/2024 00:00:01", "13/02/2024 00:00:00"])
    assert WindowReader(path, None, FileLayout()).read((0, 60))["arrival_s"].tolist() == [0, 2]


def test_too_many_rows_are_refused_before_they_are_parsed(tmp_path):
    (tmp_path / "t.jsonl.gz").write_bytes(gzip.compress(b"{not yet parsed}\n" * 100_001))
    with pytest.raises(InputError, match="more rows than the limit of 100,000"):
        read_prompts(tmp_path / "t.jsonl.gz")


OPTIONS = ["4", "it's 5", "6", "7"]
ARC = {"question": "2 + 3?", "choices": {"text": OPTIONS, "label": list("1234")}, "answerKey": "2"}
MMLU = {"question": "2 + 3?", "subject": "sums", "choices": OPTIONS, "answer": 1}
STEM = {
    "stem": "2 + 3?",
    "choices": [{"text": text, "label": label} for text, label in zip(OPTIONS, "ABCD", strict=True)],
}


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", "from lists.csv", "from arrays.csv"])
@pytest.mark.parametrize(
    "row",
    [
        ARC,
        MMLU,
        {"question": "2 + 3?", "answer": "B"} | dict(zip("ABCD", OPTIONS, strict=True)),
        {"text": "2 + 3?", "options": OPTIONS, "label": "b"},
        {"question": STEM, "answerKey": "B"},
    ],
)
def test_items_as_their_makers_and_pandas_save_them(tmp_path, row, suffix):
    path, table = tmp_path / f"i{suffix}", pd.DataFrame([row])
    (tmp_path / "i.jsonl").write_text(json.dumps(row))
    table.to_parquet(tmp_path / "i.parquet")
    table.to_csv(tmp_path / "ifrom lists.csv")
    pd.read_parquet(tmp_path / "i.parquet").to_csv(tmp_path / "ifrom arrays.csv")
    assert [item[1:] for item in read_items(path)] == [("2 + 3?", OPTIONS, 1)]


def test_labels_that_could_be_texts_or_places_are_asked_for(tmp_path):
    (tmp_path / "i.json").write_text(
        json.dumps([{"question": "?", "choices": ["C", "Java", "Go"], "answer": "C"}])
    )
    with pytest.raises(InputError, match=r"row 1, answer: .*option_labels: choices"):
        read_items(tmp_path / "i.json")
    stated = [FileLayout(columns={"option_labels": "choices"}), FileLayout(label_base=0)]
    assert [read_items(tmp_path / "i.json", stated=each)[0].label for each in stated] == [0, 2]


def test_text_in_yaml_stays_as_typed(tmp_path):
    (tmp_path / "i.yaml").write_text(
        "- {id: 007, text: 1.10, options: [Yes, No, null], label: B, language: no}"
    )
    assert read_items(tmp_path / "i.yaml") == [("007", "1.10", ["Yes", "No", "null"], 1)]
    assert read_prompts(tmp_path / "i.yaml")[0].language == "no"
