import re

import pytest
from rich.cells import cell_len

from inferlab.report.terminal import markdown_lines, paragraph, table
from inferlab.report.text import code, escaped, markdown_table

COMMAND = (
    "vllm serve org/model --tensor-parallel-size 2 --max-num-seqs 512 --speculative-config '{\"k\":  3}'"
)
NUMBERS = [
    "1,234,567",
    "0.0240 s",
    "30.0% (14.5% to 51.9%)",
    "12.5 requests/s",
    "≤ 0.05 s",
    "1.25×",
    "72.9 GiB",
]
HOSTILE = "[bold]:smile: <b>|*x* \x1b[2J\u202e漢字"
PAGE = f"""# Plan: `Qwen3-32B` on `H100`

### Order [24][1] `H100 SXM` GPUs

- **Use:** {code(COMMAND)}.

{markdown_table(["GPU", "p99 TTFT"], [[code("a|b"), "[1.20 s][2]"], [escaped(HOSTILE), "[0.5 s][3]"]])}

![Figure](report/figures/a.png)

Its caption.

**Caveat A.** After the figure.
"""


@pytest.fixture(params=[60, 72, 80, None], ids=lambda width: f"{width or 'pipe'}")
def width(request, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.setattr("sys.__stdout__", None)
    if request.param:
        monkeypatch.setenv("COLUMNS", str(request.param))
    return request.param or 10_000


def test_a_wide_table_fits_and_keeps_every_number_whole_beside_its_rows_name(width):
    headers = ["GPU", *(f"A long header {place}" for place in range(len(NUMBERS))), "Why"]
    lines = table(headers, [["first", *NUMBERS, "a reason of many words " * 5], ["second", *"1234567", ""]])
    assert max(map(cell_len, lines)) <= width and "…" not in "".join(lines)
    assert all(any(line.startswith("first") and number in line for line in lines) for number in NUMBERS)
    assert "".join(lines).count("reason") == 5
    assert (len(lines) == 4) == (width > 80)


def test_numbers_line_up_on_the_right():
    assert table(["Name", "GPUs"], [["漢字", "8"], ["b", "1,024"]]) == [
        "Name   GPUs",
        "───────────",
        "漢字      8",
        "b     1,024",
    ]


def test_a_number_stays_with_its_unit_wherever_the_line_ends(width):
    for lead in range(30, 80):
        lines = paragraph("x" * lead, "TTFT ≤ 0.05 s at 12.5 requests/s")
        assert "≤ 0.05 s" in "\n".join(lines) and "12.5 requests/s" in "\n".join(lines)


def test_a_page_keeps_its_order_its_table_and_its_command(width):
    lines = list(markdown_lines(PAGE))
    assert lines[0] == "Plan: Qwen3-32B on H100" and lines[3] == "Order 24 H100 SXM GPUs"
    assert [line for line in lines if cell_len(line) > width] in ([], [f"  `{COMMAND}`."])
    assert any(COMMAND in line for line in lines)
    assert any(re.fullmatch(r"a\|b +1\.20 s", line) for line in lines)
    assert lines[-2] == "Caveat A. After the figure." and not re.search("Figure|caption", "".join(lines))


def test_a_users_text_is_neither_markup_nor_a_control_sequence(width):
    for lines in (table([HOSTILE, "b"], [["a", HOSTILE]]), paragraph(HOSTILE), markdown_lines(PAGE)):
        text = " ".join(lines)
        assert all(word in text for word in ("[bold]:smile:", "<b>|*x*", "[2J", "漢字"))
        assert not re.search("[\x1b\u202e\ufdd0]", text)
