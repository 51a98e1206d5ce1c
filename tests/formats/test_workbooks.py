import openpyxl
import pytest

from inferlab.errors import InputError
from inferlab.formats.items import read_items
from inferlab.formats.prompts import read_prompts


def workbook(tmp_path, *sheets, formats=()):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cell, form in formats:
        sheet[cell].number_format = form
    book.save(path := tmp_path / "book.xlsx")
    return path


def test_prompts_are_found_below_a_title_on_any_sheet(tmp_path):
    rows = [["Our prompts"], [], ["ID", "Prompt", "Language"], [1, "Two\nlines", "EN"], [], [2, 1984]]
    prompts = read_prompts(workbook(tmp_path, [["Notes"]], rows))
    assert [(each.id, each.text, each.language) for each in prompts] == [
        ("1", "Two\nlines", "en"),
        ("2", "1984", "unstated"),
    ]
    assert prompts[1].where.endswith("book.xlsx, row 6, prompt")


def test_options_are_as_the_sheet_shows_them_also_with_no_header(tmp_path):
    formats = [("B1", "0.00"), ("C1", "0%"), ("D1", "000"), ("E1", "0.0")]
    (item,) = read_items(workbook(tmp_path, [["Which?", 1.1, 0.07, 7, 0.125, "B"]], formats=formats))
    assert (item.options, item.label) == (["1.10", "7%", "007", "0.125"], 1)


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ([[["text"], ["a"]]] * 2, "several sheets"),
        ([[["id", "text"], [1, "a"], [2]]], "row 3, text: is empty"),
        ([[["one", "two"]]], "no layout that inferlab knows. It has: one, two"),
        ([], "has no rows"),
    ],
)
def test_a_bad_workbook_is_refused_with_the_cause(tmp_path, sheets, cause):
    with pytest.raises(InputError, match=cause):
        read_prompts(workbook(tmp_path, *sheets))
