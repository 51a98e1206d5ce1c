"""A citation gives no user's text away, by its words, its id or its key."""

import json

import pytest

from inferlab.records.schema import INT, TEXT, columns
from inferlab.records.tables import write_table
from inferlab.report.ledger import Ledger
from inferlab.report.user_text import is_user_text
from inferlab.studies.dissect.redaction import redacted_issue

ROWS = [
    {"setting": "t1", "prompt_id": "ada@mail.test", "category": "json", "message": "no Ada", "tokens": 3},
    {"setting": "t1", "prompt_id": "bo@mail.test", "category": "bo's rash", "message": "no Bo", "tokens": 4},
]


def cited(folder, **options):
    path = folder / "loops.parquet"
    schema = columns(setting=TEXT, prompt_id=TEXT, category=TEXT, message=TEXT, tokens=INT)
    write_table(path, schema, ROWS, {"format": 1})
    ledger = Ledger(folder, [str(path)], **options)
    cells = [
        [row.name("prompt_id"), row.name("category"), row.quote("message"), row.number("tokens")]
        for row in ledger.source("loops", "setting", "prompt_id")
    ]
    return cells, [number for _, number in ledger.entries(json.dumps(cells))]


def test_by_default_a_row_is_named_by_its_number(tmp_path):
    cells, numbers = cited(tmp_path)
    assert cells == [
        ["`loops row 0`", "`json`", "`loops row 0`", "[3][1]"],
        ["`loops row 1`", "`loops row 1`", "`loops row 1`", "[4][2]"],
    ]
    assert [(each["id"], each["row"], json.loads(each["key"])) for each in numbers] == [
        ("loops.t1.row0.tokens", 0, {"setting": "t1"}),
        ("loops.t1.row1.tokens", 1, {"setting": "t1"}),
    ]


def test_it_is_quoted_on_request(tmp_path):
    cells, numbers = cited(tmp_path, quotes_user_text=True)
    assert cells[1] == ["`bo@mail.test`", "`bo's rash`", "[no Bo][3]", "[4][4]"]
    assert json.loads(numbers[-1]["key"]) == {"setting": "t1", "prompt_id": "bo@mail.test"}


def test_only_a_well_known_label_is_shown():
    assert not any(is_user_text("group", each) for each in ("all", "code", "de", "pt-br", "english", "4"))
    assert all(is_user_text("group", each) for each in ("bob", "acme", "48151", "code for acme", "de\n"))


@pytest.mark.parametrize("private", ["Ada", "Ada's", 'Ada\'s "x"', "user", "a\\"])
def test_a_policys_issue_keeps_its_advice_and_loses_the_cases_words(private):
    issue = "The batch's largest part is {} with 9; the model's likeliest is {} at 4%."
    said = issue.format(repr(f"document 2: {private}"), repr(private))
    assert redacted_issue(said) == issue.format("'document 2'", "'…'")
