import math
import re

import pytest

from inferlab.pipeline.checking import check_table, closing_line
from inferlab.studies.concurrency.check import Finding
from inferlab.tasks.task import Checked


def rows(results):
    return [re.split(" {2,}", line) for line in check_table(results) if "─" not in line]


def test_every_check_has_a_row_and_only_a_failure_says_why(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    results = [
        Finding("ttft_s.p95", "level-8", 0.25, 3).checked("a"),
        Finding("min_accuracy_pct", "level-1", 87.5, 90).checked("a"),
        Finding("tpot_s.mean", "level-8", math.nan, 0.05).checked("a"),
        Checked("physics", True, why="it is impossible"),
    ]
    assert rows(results) == [
        ["Check", "Value", "Limit", "Result", "Why"],
        ["server a, level-8: ttft_s.p95", "0.250 s", "≤ 3 s", "pass"],
        ["server a, level-1: min_accuracy_pct", "87.5%", "≥ 90%", "FAIL"],
        [
            "server a, level-8: tpot_s.mean",
            "n/a",
            "≤ 0.05 s",
            "FAIL",
            "not known, since nothing was measured",
        ],
        ["physics", "-", "-", "pass"],
    ]
    assert closing_line(results) == "Validation failed: 2 of 4 checks did not pass."
    assert closing_line(results[::3]) == "Validation passed: 2 of 2 checks."


@pytest.mark.parametrize(
    ("value", "limit", "unit", "shown"),
    [
        (5.004, 5, "%", "5.004%"),
        (0.01, 0, "%", "0.01%"),
        (0.12349, 0.1234, "s", "0.1235 s"),
        (4096.2, 4096, "", "4,096.2"),
        (5, 5, "%", "5%"),
    ],
)
def test_rounding_never_hides_on_which_side_of_its_limit_a_value_is(value, limit, unit, shown):
    assert rows([Checked("x", value <= limit, value, limit, unit)])[1][1] == shown
