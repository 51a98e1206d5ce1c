import re

import pandas as pd
import pytest

from inferlab.pipeline.targets import target_lines

SECRET = "Ada Lovelace"


@pytest.fixture
def printed(tmp_path, monkeypatch):
    def of(rows, quotes=False, width=300):
        monkeypatch.setenv("COLUMNS", str(width))
        pd.DataFrame(rows).to_parquet(path := tmp_path / "table.parquet")
        return "\n".join(target_lines(str(path), quotes))

    return of


def test_an_estimate_has_its_unit_and_interval_and_outlasts_the_other_columns(printed):
    counts = {f"count_{place}": place for place in range(20)}
    rates = {"loop_pct": 30.0, "loop_low_pct": 14.55, "loop_high_pct": 51.9}
    text = printed([{"group": "all", **counts, **rates, "unused": None}] * 1234, width=60)
    assert text.count("30% (14% to 52%)") == 20 and "loop_low_pct" not in text
    notes = " ".join(text.split())
    assert "first 20 of 1,234 rows" in notes and "empty in these rows: 1 column." in notes
    assert "Not shown: count_14, count_15, count_16, count_17, count_18 and count_19." in notes


def test_one_wide_row_is_transposed_and_its_command_and_seed_stay_whole(printed):
    command = "vllm serve model " + "--flag value " * 9 + "--last"
    row = {"command": command, "seed": 2**62 + 1, "ttft_s": 0.25, "weight_bytes": 2**30, "passed": True}
    text = printed([row | {"rate_per_s": 3.5, "why": "word " * 30}], width=60)
    assert [line.split(maxsplit=1) for line in text.splitlines() if len(line) > 60][-1] == [
        "command",
        command,
    ]
    for line in ("seed +4,611,686,018,427,387,905", "ttft_s +0.250 s", "weight_bytes +1 GiB", "passed +yes"):
        assert re.search(f"^{line}$", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("row", "private"),
    [
        *(({column: SECRET}, SECRET) for column in ("text", "prompt_id", "message", "group")),
        ({"part": f"document 1: {SECRET}"}, SECRET),
        ({"issue": f"the policy expects {SECRET!r}."}, SECRET),
        ({"token_id": 731}, "731"),
    ],
)
def test_a_users_text_is_withheld_unless_they_ask_for_it(printed, row, private):
    assert private not in printed([row]).partition("\n")[2] and private in printed([row], quotes=True)


def test_a_list_shows_only_its_length(printed):
    assert printed([{"top_tokens": [SECRET, SECRET]}]).splitlines()[4].split() == ["0", "[2]"]


def test_other_targets_say_what_they_hold(tmp_path):
    (tmp_path / "mlp.csv").write_text('a,b\n1,"two\nlines"\n3,4\n')
    (tmp_path / ".snakemake_timestamp").touch()
    assert list(target_lines(str(tmp_path), False)) == [f"{tmp_path} has 1 file:", f"  {tmp_path}/mlp.csv"]
    assert list(target_lines(f"{tmp_path}/mlp.csv", False)) == [
        f"{tmp_path}/mlp.csv has 2 rows of 2 columns."
    ]
