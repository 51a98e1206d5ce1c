import openpyxl
import pandas as pd
import pytest

from inferlab.formats.settings import FileLayout
from inferlab.formats.trace_window import WindowReader
from inferlab.formats.traces import read_trace

HEADER = ["id", "arrival_s", "prompt_tokens", "output_tokens"]
ROWS = [["a", 0, 10, 5], ["b", 1, 20, 6], ["c", 2.5, 30, 7]]
TOTAL = ["Total", 3.5, 60, 18]


def saved(path, rows):
    if path.suffix == ".csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return path
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "closing",
    [
        [TOTAL],
        [["", "TOTAL:", 60, 18]],
        [["Grand Total", "", 60, 18]],
        [["", "", "", ""], TOTAL, ["Average", 1.17, 20, 6]],
    ],
)
def test_a_spreadsheets_closing_rows_are_no_requests(tmp_path, suffix, closing):
    clean = read_trace(saved(tmp_path / f"clean{suffix}", [HEADER, *ROWS]))
    path = saved(tmp_path / f"summed{suffix}", [HEADER, *ROWS, *closing])
    assert clean["prompt_tokens"].tolist() == [10, 20, 30]
    pd.testing.assert_frame_equal(read_trace(path), clean)
    assert WindowReader(path, None, FileLayout()).read((0, 10))["prompt_tokens"].tolist() == [10, 20, 30]


def test_a_value_that_other_requests_have_is_no_label(tmp_path):
    rows = [["task", *HEADER[1:]], ["sum", 0, 10, 5], ["chat", 1, 20, 6], ["sum", 2, 30, 7]]
    assert len(read_trace(saved(tmp_path / "tasks.csv", rows))) == 3
