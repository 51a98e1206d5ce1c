import json
import random
from pathlib import Path

import pytest

from inferlab.formats.chats import Answer
from inferlab.studies.sampling.loops import judge

DATA = Path(__file__).parents[1] / "data"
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
    "a rule": f"{PROSE}\n{'─' * 80}",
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


def letters(first, last):
    return [chr(code) for code in range(ord(first), ord(last) + 1)]


# Its letters, a word's length in them, the space between words, and a sentence with room for one word.
SCRIPTS = {
    "English": (letters("a", "z"), 6, " ", "He was a very good {}. "),
    "Russian": (letters("а", "я"), 6, " ", "И он был очень хорошим {}. "),
    "Arabic": (letters("ب", "غ"), 5, " ", "وكان في ذلك اليوم أفضل {}. "),
    "Hindi": (letters("क", "न"), 4, " ", "वह एक बहुत अच्छा {} था। "),
    "Korean": (letters("가", "깋"), 3, " ", "그리고 그는 정말 아주 좋은 {}. "),
    "Chinese": (letters("一", "侀"), 2, "", "他是一个非常好的{}。"),
    "Japanese": (letters("ァ", "ン"), 4, "", "彼はとても良い{}でした。"),
    "Thai": (letters("ก", "ฮ"), 5, "", "เขาเป็น{}ที่ดีมากคนหนึ่ง "),
}


def words_in(script, draw, count):
    alphabet, length, _, _ = SCRIPTS[script]
    return ["".join(draw.choices(alphabet, k=length)) for _ in range(count)]


@pytest.mark.parametrize("changing", ["word", "number", "counter"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_loop_that_changes_in_each_turn_is_found_in_every_script(script, changing):
    draw, (_, _, space, frame) = random.Random(script), SCRIPTS[script]
    for _ in range(10):
        before, turns = space.join(words_in(script, draw, draw.randrange(60, 400))), draw.randrange(15, 60)
        fillers = {
            "word": words_in(script, draw, turns),
            "number": draw.sample(range(10_000), turns),
            "counter": range(turns),
        }
        text = f"{before}\n{''.join(map(frame.format, fillers[changing]))}"
        verdict = cut(text[: -draw.randrange(1, len(frame))])
        assert verdict.loops and abs(verdict.loop_start_character - len(before)) < 3 * len(frame)
        assert cut(before).loops is False


def trial_division(draw, word):
    number = draw.randrange(10**4, 10**6)
    return "".join(
        f"Try {divisor}: {divisor} times {number // divisor} is {number - number % divisor}, "
        f"which leaves {number % divisor}.\n"
        for divisor in range(3, 90, 2)
    )


def song(draw, word):
    def lines(count):
        return "".join(" ".join(word() for _ in range(7)) + ",\n" for _ in range(count))

    chorus = lines(draw.randrange(2, 5))
    return "".join(f"[Verse {verse}]\n{lines(4)}\n[Chorus]\n{chorus}\n" for verse in range(1, 6))


def redrafted_code(draw, word):
    lines, drafts = [f"    {word()} = {word()}({word()}, {word()})\n" for _ in range(20)], []
    for _ in range(4):
        lines[draw.randrange(20)] = f"    {word()} += {word()}\n"
        drafts.append(f"Wait, {' '.join(word() for _ in range(12))}.\n```python\n{''.join(lines)}```\n")
    return "".join(drafts)


def rows(template):
    def write(draw, word):
        return "".join(
            template.format(row=row, a=word(), b=word(), number=draw.randrange(1000), yes=draw.random() < 0.5)
            for row in range(1, 40)
        )

    return write


STRUCTURED = {
    "a numbered list": rows("{row}. **{a}**: {b}\n"),
    "a list of facts": rows("- The capital of {a} is {b}.\n"),
    "a table": rows("| {row} | {a} | in stock | {yes} | 0 | 0 | n/a | ships in two days |\n"),
    "CSV": rows("{row},{a},active,{yes},0,0,EUR,standard delivery\n"),
    "YAML": rows("- name: {a}\n  state: present\n  update cache: true\n  become: true\n"),
    "tool calls": rows(
        '{{"name": "read_file", "arguments": {{"path": "{a}", "offset": 0, "limit": 200}}}}\n'
    ),
    "SQL": rows("INSERT INTO users (name, role, active) VALUES ('{a}', 'member', TRUE);\n"),
    "tests": rows("def test_{a}():\n    result = run({number})\n    assert result is not None\n\n"),
    "sums": rows("Step {row}: add {number} to the running total, so total = total + {number}.\n"),
    "a matrix": lambda draw, word: "".join(" ".join(draw.choices("01", k=20)) + "\n" for _ in range(30)),
    "divisibility": rows("Is 1009 divisible by {number}? No, it is not.\n"),
    "trial division": trial_division,
    "a song": song,
    "redrafted code": redrafted_code,
}


@pytest.mark.parametrize("name", STRUCTURED)
def test_structured_text_is_no_loop_wherever_it_is_cut(name):
    draw = random.Random(name)
    for script in draw.sample(list(SCRIPTS), 3):
        text = STRUCTURED[name](draw, iter(words_in(script, draw, 250)).__next__)
        assert judge(Answer(text, "", "stop")).loops is False
        for end in draw.sample(range(len(text)), 2):
            assert not cut(text[:end]).loops, text[:end]


def test_any_text_gets_a_verdict_that_lies_within_it():
    draw = random.Random(0)
    pieces = [
        "a",
        "word ",
        "1",
        "2. ",
        "\n",
        " " * 50,
        "```",
        "|",
        "好",
        "ที่",
        "İ",
        "²",
        "\ufffd",
        "\ud83d",
        "\0",
    ]
    for _ in range(100):
        text = "".join(draw.choice(pieces) * draw.choice([1, 1, 2, 90]) for _ in range(draw.randrange(6)))
        verdict = judge(Answer(text, "", draw.choice(["stop", "length", None]), 100))
        if verdict.loops:
            assert 0 <= verdict.loop_start_character < len(text) - verdict.loop_period_characters < len(text)


PARAGRAPH = (
    "The harbour was built in stone by the first settlers, who dredged its mouth each spring and kept a light burning "
    "on the eastern pier so that the herring boats could find their way home through fog."
)
ASIDE = "Today few people remember any of this, although a small museum near the station keeps old nets and charts."


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("".join(f'{{"id": {number}, "kind": "stop", "next": [\n' for number in range(1, 7)), True),
        ("".join(f'{{"id": {number}, "kind": "stop", "next": []}},\n' for number in range(1, 7)), False),
        ("的" + "长" * 64, True),
        (f"{PARAGRAPH} {ASIDE} {PARAGRAPH[:-14]}", True),
        (f"{PARAGRAPH} {ASIDE} {PARAGRAPH[:50]}", False),
    ],
)
def test_a_loop_that_the_limit_cut_early(text, loops):
    assert judge(Answer(text, "", "length", 200)).loops is loops


def precision_and_recall(file_name):
    """Over all its labels, the doubtful ones too. An answer that cannot be judged counts as not flagged."""
    flagged, labelled = set(), set()
    with (DATA / file_name).open(encoding="utf-8") as lines:
        for place, row in enumerate(map(json.loads, lines)):
            if judge(Answer(row["text"], "", row["finish_reason"], row["n_tokens"])).loops:
                flagged.add(place)
            if row["loops"]:
                labelled.add(place)
    found = len(flagged & labelled)
    print(f"{file_name}: {len(flagged)} answers are flagged, {found} of them among the {len(labelled)} loops")
    return found / len(flagged), found / len(labelled)


def test_real_answers_that_were_used_in_development():
    precision, recall = precision_and_recall("labelled_answers.jsonl")
    assert precision >= 0.93 and recall >= 0.93


def test_precision_on_real_answers_that_were_held_out():
    assert precision_and_recall("held_out_answers.jsonl")[0] >= 0.93


@pytest.mark.xfail(strict=True, reason="recall is 91.1%, and the detector must not be tuned on these answers")
def test_recall_on_real_answers_that_were_held_out():
    assert precision_and_recall("held_out_answers.jsonl")[1] >= 0.93
