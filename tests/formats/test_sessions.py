"""Sessions in traces: whole prompts, histories and think times."""

import json

import numpy as np
import pandas as pd
import pytest

from inferlab.errors import InputError
from inferlab.formats.settings import FileLayout
from inferlab.formats.traces import TRACE, read_trace
from inferlab.records.tables import conform
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.search.evaluate import evaluate
from scenarios import LINEAR, scenario_of

NEW, ANSWER, TURNS = 1500, 100, 4
WHOLE = [1500, 3100, 4700, 6300]


def turns(lengths=(NEW,) * TURNS, gap=None, name="input_length", **more):
    """Three sessions, one after the other in the file. With a `gap`, only their first turns have a time."""
    return [
        {"session_id": f"chat-{chat}", name: length, "output_length": ANSWER}
        | ({"delay": gap} if gap is not None and turn else {"timestamp": 700 * chat + 30_000 * turn})
        | more
        for chat in range(3)
        for turn, length in enumerate(lengths)
    ]


def saved(folder, rows, suffix="jsonl"):
    path = folder / f"sessions.{suffix}"
    if suffix == "csv":
        pd.DataFrame(rows).convert_dtypes().to_csv(path, index=False, sep=";")
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def of_first(trace, column):
    return trace.loc[trace["session"] == 0, column].tolist()


def requests_of(trace, **keys):
    return evaluate(scenario_of(LINEAR, trace, **keys)).requests


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
@pytest.mark.parametrize("gap", [None, 4000])
def test_turns_that_count_their_new_tokens_carry_their_history_as_a_cached_prefix(tmp_path, suffix, gap):
    trace = read_trace(saved(tmp_path, turns(gap=gap), suffix))
    assert of_first(trace, "prompt_tokens") == WHOLE
    hits = requests_of(trace).loc[trace["session"] == 0, "prefix_hit_tokens"]
    # The last token of an answer was never computed, and only whole blocks are cached.
    assert hits.tolist() == [0, *((length - NEW - 1) // 16 * 16 for length in WHOLE[1:])]


@pytest.mark.parametrize("slower", [1, 20])
def test_a_turn_follows_the_last_answer_after_its_delay_however_long_that_takes(tmp_path, slower):
    trace = read_trace(saved(tmp_path, turns(gap=4000)))
    requests = evaluate(scenario_of(LINEAR, trace).with_steps_slower(slower)).requests
    own = requests[trace["session"] == 1]
    assert own["arrival_s"].iloc[0] == 0.7
    assert (own["arrival_s"] - (own["arrival_s"] + own["e2e_s"]).shift()).iloc[1:].tolist() == pytest.approx(
        [4] * 3
    )


def test_lengths_that_could_be_either_are_asked_about(tmp_path):
    path = saved(tmp_path, turns(WHOLE))
    with pytest.raises(
        InputError, match=r"whole prompt, or only the turn's new tokens.*turn_tokens: whole.*`new`"
    ):
        read_trace(path)
    assert of_first(read_trace(path, stated=FileLayout(turn_tokens="Whole")), "prompt_tokens") == WHOLE
    assert of_first(read_trace(path, stated=FileLayout(turn_tokens="new")), "prompt_tokens") == [
        1500,
        4700,
        9500,
        15900,
    ]


def frame(lengths, **more):
    rows = pd.DataFrame(turns(lengths, name="prompt_tokens", **more))
    return rows.assign(arrival_s=rows.pop("timestamp") / 1000).rename(
        columns={"output_length": "output_tokens"}
    )


def test_prompt_tokens_are_whole_prompts_unless_they_cannot_hold_their_history():
    assert requests_of(read_trace(frame(WHOLE)))["prefix_hit_tokens"].max() == 4784
    with pytest.raises(InputError, match="does not grow"):
        read_trace(frame([NEW] * 4))


def test_a_servers_own_counts_are_whole_and_unrelated_requests_share_nothing():
    trace = read_trace(frame([900, 300, 2000, 100], e2e_s=1.0))
    assert of_first(trace, "prompt_tokens") == [900, 300, 2000, 100]
    assert not requests_of(trace)["prefix_hit_tokens"].any()


def test_an_answer_that_the_next_prompt_has_no_room_for_is_not_found():
    trace = read_trace(frame([1600, 1650, 1700])).reset_index(drop=True)
    assert requests_of(trace).loc[trace["session"] == 0, "prefix_hit_tokens"].tolist() == [0, 1600, 1648]


def test_hashes_that_each_turn_repeats_show_whole_prompts(tmp_path):
    rows = [
        row | {"hash_ids": [int(row["session_id"][-1])] * (row["input_length"] // 512)}
        for row in turns(WHOLE)
    ]
    assert of_first(read_trace(saved(tmp_path, rows)), "prompt_tokens") == WHOLE


def test_the_hashes_of_first_turns_are_shared_between_sessions_and_kept_by_later_turns(tmp_path):
    rows = [row | {"hash_ids": [7, 8] if not place % TURNS else [place]} for place, row in enumerate(turns())]
    requests = requests_of(trace := read_trace(saved(tmp_path, rows)))
    assert requests.loc[trace["session"] == 1, "prefix_hit_tokens"].tolist()[:2] == [1024, 1584]


def test_turns_that_name_their_parent_form_a_session(tmp_path):
    parents = {10: -1, 11: -1, 12: 10, 13: 12, 14: 11}
    rows = [
        {
            "chat_id": own,
            "parent_chat_id": parent,
            "timestamp": own + 0.5,
            "input_length": 50,
            "output_length": 5,
        }
        for own, parent in parents.items()
    ]
    assert read_trace(saved(tmp_path, rows))["session"].tolist() == [0, 1, 0, 0, 1]


def test_a_mapped_parent_is_found_though_blanks_have_made_it_a_float():
    rows = {"arrival_s": [0, 5, 9], "prompt_tokens": 50, "output_tokens": 5, "own": [1, 2, 3]}
    frame = pd.DataFrame(rows | {"before": [None, None, 1]})
    layout = FileLayout(columns={"id": "own", "parent": "before"})
    assert read_trace(frame, None, layout)["session"].tolist() == [0, 1, 0]


def test_a_window_keeps_the_history_from_before_it(tmp_path):
    path = str(saved(tmp_path, turns()))
    assert prepare_trace(path, Traffic(window_s=(50, 70)))["prompt_tokens"].tolist() == [4700] * 3


def test_longer_answers_make_longer_histories(tmp_path):
    trace = prepare_trace(str(saved(tmp_path, turns())), Traffic(output_scale=2))
    assert of_first(trace, "prompt_tokens") == [1500, 3200, 4900, 6600]


def test_a_stored_trace_reads_back_as_it_was_and_has_no_users_names(tmp_path):
    trace = read_trace(saved(tmp_path, turns(gap=4000)))
    conform(trace, TRACE).to_pandas().to_parquet(tmp_path / "trace.parquet")
    pd.testing.assert_frame_equal(read_trace(tmp_path / "trace.parquet"), trace)
    assert np.issubdtype(trace["session"].dtype, np.number)


@pytest.mark.parametrize(
    ("row", "change", "words"),
    [
        (5, {"delay": -1}, "line 6, delay.*negative"),
        (5, {"delay": "soon"}, "line 6, delay"),
        (4, {"timestamp": None}, "line 5, timestamp"),
    ],
)
def test_a_mistake_is_named_by_row_and_field(tmp_path, row, change, words):
    rows = turns(gap=4000)
    rows[row] |= change
    with pytest.raises(InputError, match=words):
        read_trace(saved(tmp_path, rows))
