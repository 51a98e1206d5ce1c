"""Times that look right and are not."""

import numpy as np
import pandas as pd
import pytest

from inferlab.errors import InputError
from inferlab.formats.request_logs import read_log, trace_of_log
from inferlab.formats.settings import FileLayout
from inferlab.formats.trace_window import WindowReader
from inferlab.formats.traces import read_trace

EPOCH_S, SERIAL = 1_780_000_000, 46_000.25
STEADY_S = np.arange(100) * 1.5


def saved(tmp_path, times, names=("arrival_s", "prompt_tokens", "output_tokens"), suffix=".csv", **more):
    table, path = (
        pd.DataFrame(dict(zip(names, (times, 500, 11), strict=True)) | more),
        tmp_path / f"t{suffix}",
    )
    table.to_csv(path, index=False) if suffix == ".csv" else table.to_json(path, orient="records", lines=True)
    return path


MOONCAKE, AZURE = (
    ("timestamp", "input_length", "output_length"),
    ("TIMESTAMP", "ContextTokens", "GeneratedTokens"),
)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize(
    "times", [np.arange(50) * 3.0, np.arange(50) * 3, np.arange(5) * 60.0, np.arange(900) // 4]
)
def test_whole_seconds_under_mooncakes_names_are_asked_for(tmp_path, times, suffix):
    path = saved(tmp_path, times, MOONCAKE, suffix)
    with pytest.raises(InputError, match=r"timestamp: .*time_unit: s or ms"):
        read_trace(path)
    assert read_trace(path, stated=FileLayout(time_unit="s"))["arrival_s"].tolist() == times.tolist()


@pytest.mark.parametrize("times", [np.arange(50) * 10, np.arange(50) * 60_000.0])
def test_plausible_milliseconds_are_not_asked_for(tmp_path, times):
    assert read_trace(saved(tmp_path, times, MOONCAKE))["arrival_s"].tolist() == (times / 1000).tolist()


def test_a_spreadsheets_dates_are_days(tmp_path):
    path = saved(tmp_path, (SERIAL + STEADY_S / 86400).round(10), AZURE)
    assert read_trace(path)["arrival_s"].tolist() == STEADY_S.tolist()


@pytest.mark.parametrize(
    ("names", "times", "message"),
    [
        (AZURE, SERIAL + STEADY_S * 1.00001, "time_unit: d or s"),
        (AZURE, (SERIAL + STEADY_S / 8640).round(2), "has lost its seconds"),
        (("arrival_s", "prompt_tokens", "output_tokens"), SERIAL + STEADY_S / 86400, "time_unit: d or s"),
        (MOONCAKE, SERIAL + STEADY_S / 86400, "time_unit: d or s"),
    ],
)
def test_what_may_be_a_spreadsheets_dates_is_asked_for(tmp_path, names, times, message):
    with pytest.raises(InputError, match=message):
        read_trace(saved(tmp_path, times, names))


@pytest.mark.parametrize("strays", [[0], [0, 0, 0], [EPOCH_S - 900], [EPOCH_S + 86400], [0, 1000 * EPOCH_S]])
def test_a_time_far_from_all_others_is_left_out_and_counted(tmp_path, caplog, strays):
    path = saved(tmp_path, [*strays, *(EPOCH_S + STEADY_S)], ttft_s=0.25, e2e_s=0.75)
    window = WindowReader(path, None, FileLayout()).read((0, 1e13))
    for trace in (read_trace(path), trace_of_log(path, None), window):
        assert trace["arrival_s"].tolist() == STEADY_S.tolist()
    assert caplog.text.count(f" {len(strays)} whose time lies far from all the others") == 2
    assert read_log(path)["left_out"].dropna().tolist() == ["impossible"] * len(strays)


def test_many_such_times_are_refused(tmp_path):
    path = saved(tmp_path, [*(EPOCH_S + STEADY_S), *[0] * 30], ttft_s=0.25, e2e_s=0.75)
    for read in (read_trace, read_log):
        with pytest.raises(
            InputError, match=r"line 102, arrival_s: .* is far from the other times, like 30 of 130"
        ):
            read(path)


def test_a_pause_or_a_late_turn_is_no_stray(tmp_path):
    assert len(read_trace(saved(tmp_path, [*STEADY_S, *(86400 + STEADY_S[:20])]))) == 120
    assert len(read_trace(saved(tmp_path, [*STEADY_S, 3000], session=[*range(100), 7], e2e_s=1))) == 101
