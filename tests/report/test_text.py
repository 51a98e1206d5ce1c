import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from inferlab.report.text import code, escaped, format_number, format_within, plain_text, table_cell, unit_of

PIECES = [
    "<script>",
    "|",
    "\\",
    "`",
    "``",
    "\n",
    "[x](http://a.b)",
    "![",
    "*",
    "_",
    "$",
    "&amp;",
    "# ",
    "a",
    " ",
]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


@given(text=HOSTILE, wrap=st.sampled_from([code, escaped]))
def test_hostile_text_stays_text_in_one_cell(text, wrap):
    tokens = (
        MarkdownIt("commonmark")
        .enable("table")
        .parse(f"| a | b |\n|---|---|\n| {table_cell(wrap(text))} | end |\n")
    )
    *_, cell, last = [token for token in tokens if token.type == "inline"]
    assert last.content == "end" and {child.type for child in cell.children} <= {"text", "code_inline"}


@pytest.mark.parametrize(
    ("column", "value", "shown"),
    [
        ("step_ms", 1234.5, "1,234 ms"),
        ("ttft_s", 0.04567, "0.0457 s"),
        ("error_pct", 4.96, "5.0%"),
        ("measured_speedup_low", 1.5, "1.50×"),
        ("kv_cache_bytes", 3 * 2**29, "1.50 GiB"),
        ("rows", 48, "48"),
    ],
)
def test_a_columns_name_gives_its_unit(column, value, shown):
    assert format_number(value, unit_of(column)) == shown


@pytest.mark.parametrize(
    ("value", "unit", "width", "shown"),
    [
        (6.25, "%", 31, "6%"),
        (1.187, "×", 0.25, "1.19×"),
        (1.187, "×", 1.4, "1.2×"),
        (0.3, "%", 9, "0.3%"),
        (99.8, "%", 9, "99.8%"),
    ],
)
def test_digits_go_only_as_far_as_the_interval_supports(value, unit, width, shown):
    assert format_within(value, unit, width) == shown


def test_brackets_in_a_name_are_not_taken_for_a_citation():
    assert plain_text(f"{escaped('[2J')} {code('a[1][2]')} takes [0.5 s][3].") == "[2J a[1][2] takes 0.5 s."
