"""A DataFrame is read as its rows would be from a file."""

from datetime import datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from inferlab.errors import InputError
from inferlab.formats import request_tables
from inferlab.formats.settings import FileLayout
from inferlab.formats.traces import TRACE, read_trace
from inferlab.records.schema import INTS
from inferlab.records.tables import as_frame, conform

OWN = ["arrival_s", "prompt_tokens", "output_tokens"]
SECONDS = [2, 0, 5]
PLAIN = pd.DataFrame({"arrival_s": SECONDS, "prompt_tokens": [600, 20, 1100], "output_tokens": [3, 1, 2]})
LENGTHS = PLAIN.drop(columns="arrival_s")
DATES = pd.Timestamp("2024-03-31 00:59:58") + pd.to_timedelta(SECONDS, "s")
HASHES = [[1, 2**62 + 1], None, [1, -3, 4]]


def assert_reads_as(frame, expected=PLAIN):
    before = frame.copy()
    pd.testing.assert_frame_equal(read_trace(frame), read_trace(expected))
    pd.testing.assert_frame_equal(frame, before)


def hashes_of(trace):
    return pa.array(trace.sort_index()["prefix_hashes"], INTS, from_pandas=True).to_pylist()


def drawn(layout, count=60):
    rng = np.random.default_rng(0)
    ms, prompts, outputs = rng.integers(0, 40, count) * 125, *rng.integers(1, 3000, (2, count))
    hashes = [rng.integers(0, 2**62, n // 512).tolist() if n % 5 else None for n in prompts]
    if layout == "Azure":
        dates = (DATES[0] + pd.to_timedelta(ms, "ms")).strftime("%Y-%m-%d %H:%M:%S.%f")
        return pd.DataFrame({"TIMESTAMP": dates, "ContextTokens": prompts, "GeneratedTokens": outputs})
    if layout == "Mooncake":
        return pd.DataFrame(
            {"timestamp": ms, "input_length": prompts, "output_length": outputs, "hash_ids": hashes}
        )
    return pd.DataFrame(dict(zip(OWN, (ms / 1000, prompts, outputs), strict=True))).assign(
        hash_ids=hashes,
        hash_block_tokens=256,
        ttft_s=rng.choice([0.25, 0.5, np.nan], count),
        e2e_s=2.5,
        cached_tokens=rng.choice([0, 1, -1, np.nan], count),
        failure=rng.choice([None, None, None, "cut"], count),
        status=rng.choice([200, 503], count),
    )


@pytest.mark.parametrize("layout", ["inferlab", "Azure", "Mooncake"])
def test_a_frame_gives_the_trace_of_its_rows_in_any_file(tmp_path, layout):
    frame = drawn(layout)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "t.parquet")
    trace = read_trace(frame)
    assert trace["arrival_s"].is_monotonic_increasing
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(read_trace(path, keep_positions=True), trace)
        pd.testing.assert_frame_equal(read_trace(path), trace.reset_index(drop=True), check_index_type=True)


def test_the_index_is_the_position_also_where_rows_are_left_out():
    frame = pd.concat([PLAIN.assign(load="a"), PLAIN.assign(load="b", failure=[None, "cut", None])])
    trace = read_trace(pd.concat([frame, PLAIN.assign(load="b")]), "b")
    assert trace.index.tolist() == [7, 3, 6, 5, 8]
    assert trace["arrival_s"].tolist() == [0, 2, 2, 5, 5]


@pytest.mark.parametrize(
    "dtype",
    [
        *("int16", "uint64", "float32", "Int64", "UInt16", "Float64", "category", "Sparse[int]", "object"),
        *("str", "string[python]", "int32[pyarrow]", "double[pyarrow]"),
    ],
)
def test_numbers_of_any_dtype(dtype):
    assert_reads_as(PLAIN.astype(dtype))


@pytest.mark.parametrize(
    "convert",
    [
        lambda cells: cells.map(Decimal),
        lambda cells: cells.astype("str").astype(pd.ArrowDtype(pa.string())),
        lambda cells: cells.astype("str").astype("category"),
        lambda cells: pd.arrays.ArrowExtensionArray(pa.array(cells).dictionary_encode()),
    ],
)
def test_numbers_in_other_guises(convert):
    assert_reads_as(pd.DataFrame({name: convert(cells) for name, cells in PLAIN.items()}))


@pytest.mark.parametrize("dtype", ["float64", "Int64", "int64[pyarrow]", "category", "object"])
def test_a_null_is_absent_in_any_dtype(dtype):
    cells = pd.Series([16, None, 0], dtype=dtype)
    trace = read_trace(PLAIN.assign(cached_tokens=cells, status=cells, error=None)).sort_index()
    np.testing.assert_array_equal(trace["cached_tokens"], [16, np.nan, 0])
    with pytest.raises(InputError, match=r"^the DataFrame, row 1, prompt_tokens: is empty"):
        read_trace(PLAIN.assign(prompt_tokens=cells))


@pytest.mark.parametrize("dtype", ["bool", "boolean", "bool[pyarrow]", "category", "object", "int8"])
def test_failures_in_any_dtype(dtype):
    frame = PLAIN.assign(output_tokens=[3, 0, 2], success=pd.Series([True, False, True]).astype(dtype))
    assert read_trace(frame).index.tolist() == [0, 2]


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        DATES.as_unit("s"),
        DATES.tz_localize("UTC").tz_convert("Europe/Berlin"),  # whose clocks go forward among them
        DATES.astype(object),
        DATES.astype("str"),
        pd.Categorical(DATES.tz_localize("UTC")),
        pd.array(DATES, pd.ArrowDtype(pa.timestamp("ms"))),
        pd.array(DATES.tz_localize("UTC"), pd.ArrowDtype(pa.timestamp("us", "UTC"))),
        [datetime(2024, 1, 1, s, 0, s, tzinfo=timezone(timedelta(hours=s))) for s in SECONDS],
        DATES - DATES[0],
        (DATES - DATES[0]).astype(object),
        pd.array(DATES - DATES[0], pd.ArrowDtype(pa.duration("ms"))),
    ],
)
@pytest.mark.parametrize("name", ["arrival_s", "Timestamp"])
def test_arrivals_as_dates_or_durations(name, times):
    assert_reads_as(LENGTHS.assign(**{name: times}))


def test_latencies_as_durations_or_moments():
    frame = LENGTHS.assign(timestamp=DATES, wait=pd.to_timedelta([250, None, 500], "ms"))
    frame["done"] = (frame["timestamp"] + pd.Timedelta(seconds=3)).where([True, True, False])
    trace = read_trace(frame, stated=FileLayout(columns={"ttft": "wait", "last_token_at": "done"}))
    np.testing.assert_array_equal(trace.filter(like="measured"), [[np.nan, 3], [0.25, 3], [0.5, np.nan]])


@pytest.mark.parametrize(
    "frame",
    [
        PLAIN.set_axis([7, 7, 1]),
        PLAIN.set_axis(["c", None, "a"]),
        PLAIN.set_axis(DATES[::-1]),
        PLAIN.set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 0)])),
        PLAIN.set_index("arrival_s"),
        PLAIN.set_index("arrival_s", drop=False),
        PLAIN.set_index(["output_tokens", "arrival_s"]),
        LENGTHS.set_axis(DATES),
        LENGTHS.set_axis(pd.MultiIndex.from_arrays([list("aab"), DATES])),
        PLAIN.set_axis(["Arrival_S", " Prompt Tokens", "OUTPUT-TOKENS"], axis="columns"),
        PLAIN.assign(a=[{1}, len, {"b": 2}], b=1j, c=pd.interval_range(0, 3), d=b"\xff"),
        pd.concat([PLAIN, pd.Series(SECONDS)], axis="columns"),
    ],
)
def test_any_index_and_any_other_columns(frame):
    assert_reads_as(frame)


def test_a_stated_layout_reaches_into_objects_and_names_numbered_columns():
    frame = pd.DataFrame({0: np.multiply(SECONDS, 1000), "usage": LENGTHS.to_dict("records")})
    columns = {"arrival": "0", "prompt_tokens": "usage.prompt_tokens", "output_tokens": "usage.output_tokens"}
    trace = read_trace(frame, stated=FileLayout(columns=columns, time_unit="ms"))
    pd.testing.assert_frame_equal(trace, read_trace(PLAIN))


@pytest.mark.parametrize(
    "cells",
    [
        HASHES,
        *([each and kind(each) for each in HASHES] for kind in (tuple, np.array, str)),
        [HASHES[0], np.nan, np.array(HASHES[2], np.int8)],
        [tuple(HASHES[0]), "", "[1, -3, 4]"],
        [HASHES[0], pd.NA, [1.0, "-3", np.int32(4)]],
        pd.Categorical([each and str(each) for each in HASHES]),
        pd.array(HASHES, pd.ArrowDtype(INTS)),
        pd.array(HASHES, pd.ArrowDtype(pa.large_list(pa.int64()))),
        pd.arrays.ArrowExtensionArray(pa.chunked_array([[[9], *HASHES[:2]], HASHES[2:]])[1:]),
        pd.array([each and list(map(str, each)) for each in HASHES], pd.ArrowDtype(pa.list_(pa.string()))),
    ],
)
def test_hashes_in_any_form(cells):
    trace = read_trace(PLAIN.assign(hash_ids=cells))
    assert trace["prefix_hashes"].dtype == pd.ArrowDtype(INTS)
    assert (hashes_of(trace), trace["prefix_span_tokens"].tolist()) == (HASHES, [512] * 3)


@pytest.mark.parametrize("cells", [None, np.nan, "", pd.array([None] * 3, pd.ArrowDtype(INTS))])
def test_a_column_without_hashes_is_as_none(cells):
    assert_reads_as(PLAIN.assign(hash_ids=cells, hash_block_tokens=None))


def test_an_empty_list_is_not_null():
    assert hashes_of(read_trace(PLAIN.assign(hash_ids=[[], None, []]))) == [[], None, []]


def test_only_rows_with_hashes_need_their_size():
    trace = read_trace(PLAIN.assign(hash_ids=HASHES, hash_block_tokens=[64, None, 64], block_size=16))
    assert trace["prefix_span_tokens"].tolist() == [64] * 3


@pytest.mark.parametrize("layout", ["inferlab", "Azure"])
def test_a_trace_reads_as_itself(tmp_path, layout):
    trace = read_trace(drawn(layout)).reset_index(drop=True)
    as_frame(trace, TRACE).to_parquet(tmp_path / "trace.parquet")
    for again in (trace, as_frame(trace, TRACE), tmp_path / "trace.parquet"):
        pd.testing.assert_frame_equal(read_trace(again), trace)


def test_columns_that_the_source_lacks_are_null_and_take_no_memory():
    trace = read_trace(PLAIN)
    assert list(trace) == TRACE.names
    assert hashes_of(trace) == [None] * 3
    assert [trace[name].to_numpy().strides for name in TRACE.names[4:]] == [(0,)] * 6
    conform(trace, TRACE).validate(full=True)


def test_a_frame_and_its_trace_do_not_change_each_other():
    frame = PLAIN.sort_values("arrival_s", ignore_index=True)
    trace = read_trace(frame)
    frame.loc[0, "prompt_tokens"] = trace.loc[0, "output_tokens"] = 99
    assert (trace.loc[0, "prompt_tokens"], frame.loc[0, "output_tokens"]) == (20, 1)


def with_last_hashes(cell):
    return PLAIN.assign(hash_ids=pd.Series([[1], None, cell], dtype=object))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (PLAIN.iloc[:0], " has no rows"),
        (LENGTHS, " lacks the column arrival_s"),
        (
            PLAIN.set_axis(range(3), axis="columns"),
            " has no layout .* It has: 0, 1, 2. .*pass `layout={'columns'",
        ),
        (pd.concat([PLAIN, LENGTHS], axis="columns"), ", columns: prompt_tokens appears twice"),
        (PLAIN.assign(Arrival_s=1), ", columns: arrival_s appears twice"),
        (pd.concat({"a": PLAIN}, axis="columns"), " has 2 levels of column names"),
        (PLAIN.assign(prompt_tokens=[1, -5, 1]), ", row 1, prompt_tokens: '-5' is below 0"),
        (PLAIN.assign(prompt_tokens=[1, -5, 1]).iloc[1:], ", row at position 0, prompt_tokens: '-5'"),
        (PLAIN.assign(prompt_tokens=[1, 1, 2.5]), ", row 2, prompt_tokens: '2.5' is not a whole number"),
        (PLAIN.assign(prompt_tokens=[1, 1, 2**62]), ", row 2, prompt_tokens: .* is too large"),
        (PLAIN.assign(output_tokens=True), ", row 0, output_tokens: 'True' is not a number"),
        (PLAIN.assign(output_tokens=[1, [2], 3]), ", row 1, output_tokens: "),
        (PLAIN.assign(arrival_s=[0, np.inf, 1]), ", row 1, arrival_s: 'inf' is not a number"),
        (PLAIN.assign(arrival_s=[0, 1, np.nan]), ", row 2, arrival_s: is empty"),
        (PLAIN.assign(arrival_s=DATES.where([True, False, True])), ", row 1, arrival_s: is empty"),
        (
            PLAIN.assign(arrival_s=datetime(1, 1, 1)),
            ", row 0, arrival_s: .* is not a plausible date for a request",
        ),
        (PLAIN.assign(arrival_s="2024-01-31 10:00+01:00"), ", row 0, arrival_s: .* a time with seconds"),
        (PLAIN.assign(arrival_s="2024-01-31 10+01:00"), ", row 0, arrival_s: .* a time with seconds"),
        (LENGTHS.assign(timestamp=SECONDS), ", row 0, timestamp: '2' has no unit.*pass `layout={'time_unit'"),
        (PLAIN.assign(cached_tokens=[0, 0.5, 0]), ", row 1, cached_tokens: '0.5' is not a count"),
        (PLAIN.assign(ttft_s=[1, 1, -1]), ", row 2, ttft_s: '-1' is before the request's arrival"),
        (PLAIN.assign(load=list("aab")), " holds the loads"),
        (PLAIN.assign(failure="cut"), " has no request that succeeded"),
        *(
            (with_last_hashes(cell), ", row 2, hash_ids: .* is not a list")
            for cell in ([1.5], np.array([1.5]), [True], [1, None], [[1]], [2**63], ["a"], {1}, b"a", 7, "x")
        ),
        (PLAIN.assign(hash_ids=7), ", row 0, hash_ids: 7 is not a list"),
        *(
            (
                PLAIN.assign(hash_ids=pd.arrays.ArrowExtensionArray(cells)),
                ", row 2, hash_ids: .* is not a list",
            )
            for cells in (pa.array([[1], None, [None]]), pa.array([[1], [], [2**63]], pa.list_(pa.uint64())))
        ),
        (with_last_hashes(list(range(11))), ", row 2, hash_ids: 11 hashes are too many"),
        (with_last_hashes([1]).assign(hash_block_tokens=[8, 8, 4]), ", row 2, hash_block_tokens: '4' is not"),
        (
            with_last_hashes([1]).assign(hash_block_tokens=[8, 8, None]),
            ", row 2, hash_block_tokens: is empty",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_frame_is_refused_with_the_cause(frame, message):
    with pytest.raises(InputError, match=f"^the DataFrame{message}"):
        read_trace(frame)


def test_too_many_requests_are_refused_before_any_is_read():
    count = request_tables.MAX_FRAME_REQUESTS + 1
    with pytest.raises(InputError, match=r"has 20,000,001 rows, more than the limit of 20,000,000\.$"):
        read_trace(pd.DataFrame(index=range(count)))
