import json
import random
from pathlib import Path

import pytest

from inferlab.formats.chats import Answer
from inferlab.studies.sampling.loops import judge

LABELLED = Path(__file__).parents[1] / "data/labelled_answers.jsonl"
RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("abcdefghilmnoprstu", k=5)) for _ in range(3000)]
PROSE = " ".join(WORDS[:60])
CHORUS = "Row on, row on, the night is long,\nrow on and sing the ferry song.\n"
SONG = (
    "".join(f"{' '.join(WORDS[20 * verse : 20 * verse + 20])}\n{CHORUS}" for verse in range(5)) + CHORUS * 2
)
NOT_LOOPS = {
    "a song": SONG.removesuffix(CHORUS * 2),
    "a table": "".join(f"| {row} | {WORDS[row]} | in stock | 0 | 0 | n/a | n/a |\n" for row in range(30)),
    "a table of yes and no": "".join(
        f"| {' | '.join(RANDOM.choices(['yes', 'no'], k=12))} |\n" for _ in range(30)
    ),
    "a times table": "".join(f"7 x {row} = {7 * row}\n" for row in range(1, 40)),
    "counting": ", ".join(map(str, range(200))),
    "records": json.dumps(
        [{"name": word, "active": True, "role": "user", "tags": []} for word in WORDS[:20]], indent=2
    ),
    "code": "".join(f"    def get_{word}(self):\n        return self.{word}\n\n" for word in WORDS[:20]),
}


def cut(text, reasoning=""):
    return judge(Answer(text, reasoning, "length", len(f"{reasoning} {text}".split()) + 60))


@pytest.mark.parametrize("before", [0, 60, 3000])
def test_a_loop_is_found_however_late_it_starts(before):
    start = " ".join([*WORDS[:before], ""])
    verdict = judge(Answer(start + "round about again today " * 15, "", "length", before + 60))
    assert verdict.loops and (verdict.loop_start_character, verdict.loop_period_characters) == (
        len(start),
        24,
    )
    assert (verdict.loop_start_token, verdict.loop_period_tokens, verdict.wasted_tokens) == (before, 4, 56)


@pytest.mark.parametrize(
    "cycle", ["我不知道", "わかりません。", "ฉันไม่รู้", "لا أعرف، ", "मुझे नहीं पता। ", "ha", "0", "\n", "!", "🙂"]
)
def test_a_loop_needs_no_spaces(cycle):
    assert cut(f"{PROSE} {cycle * (240 // len(cycle))}").loops


def test_a_rising_number_is_no_progress():
    assert cut("".join(f"Wait, maybe it is {90 - 3 * turn}. No. " for turn in range(25))).loops
    assert cut("".join(f"{number}. The same old thing\n" for number in range(1, 12))).loops


@pytest.mark.parametrize("finish_reason", ["stop", "length", None])
@pytest.mark.parametrize("name", NOT_LOOPS)
def test_what_makes_progress_is_no_loop(name, finish_reason):
    assert judge(Answer(NOT_LOOPS[name], "", finish_reason, 300)).loops is False


@pytest.mark.parametrize(
    "text", [SONG, "| n/a | n/a |\n" * 9, "step()\n" * 8, str([[0] * 20] * 20), str([["empty"] * 8] * 8)]
)
def test_repeats_that_end_by_themselves_are_no_loop(text):
    assert judge(Answer(text, "", "stop", 300)).loops is False


def test_a_log_without_finish_reasons():
    assert all(judge(Answer(text)).loops for text in ("Sleep now, " * 12, "I am sorry. " * 30, "!" * 4000))
    plan = "\n".join(f"Day {day}: Rest and stretch" for day in range(1, 8))
    assert not any(judge(Answer(text)).loops for text in (SONG, plan, "Paris."))


def test_visible_reasoning_counts():
    assert cut("", PROSE + " wait, let me check again." * 8).loop_in == "reasoning"
    assert cut("", PROSE).loops is False


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (Answer("", "", "length", 512), "empty"),
        (Answer(" \n", "", "stop", 2), "empty"),
        (Answer(" ".join(WORDS[:16]), "", "length", 16), "too short"),
        (Answer("It is", "", "length", 512), "too short"),
    ],
)
def test_what_cannot_be_judged_is_not_known(answer, why):
    assert judge(answer)[:2] == (None, why)


@pytest.mark.parametrize("half", ["tuning", "held_out"])
def test_against_real_answers_that_a_model_labelled(half):
    """`clear` is the labeller's own mark. Recall over the doubtful labels too is below 95%: see docs/benchmarks.md."""
    rows = [row for row in map(json.loads, LABELLED.read_text().splitlines()) if row["half"] == half]
    found = {
        row["id"]
        for row in rows
        if judge(Answer(row["text"], "", row["finish_reason"], row["n_tokens"])).loops
    }
    labelled = {row["id"] for row in rows if row["loops"]}
    clear = {row["id"] for row in rows if row["loops"] and row["clear"]}
    print(
        f"{half}: found {len(found)}, of them {len(found & labelled)} of the {len(labelled)} loops", end=", "
    )
    print(f"and {len(found & clear)} of the {len(clear)} clear ones")
    assert len(found & labelled) >= 0.95 * len(found) and len(found & clear) >= 0.95 * len(clear)
