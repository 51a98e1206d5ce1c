"""Whether an answer gets stuck in a cycle. It goes by the text alone, so it needs no tokenizer."""

import re
from collections import deque
from collections.abc import Iterator
from statistics import median_low
from typing import NamedTuple

from inferlab.formats.chats import Answer

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han put no spaces between words.
UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff])"
# A word, a number or any other character. What is too long for a word or an indent may be a loop in itself.
UNIT = re.compile(rf"(?<!{LETTER}){LETTER}{{1,30}}(?!{LETTER})|(?<!\d)\d{{1,15}}(?!\d)|\S|(?<=\s{{40}})\s")
COUNTER = "<counter>"
GRAM, FRESH_COST, VERBATIM = 4, 3, 32
LEAST_TOKENS = 48
LEAST_BYTES_OF_SIGNS = 160  # a rule of dashes or a row of zeros is shorter
ENDED = ("stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use", "eos", "eos_token")
CLOSING = re.compile(r"""[.!?。！？؟।"'”»)\]}`|*]\s*$""")


class Bar(NamedTuple):
    """The least that a loop repeats, after its first turn."""

    size_bytes: int
    turns: float
    units_of_a_long_cycle: int
    """Beyond one repeat of it, so many more are enough."""
    may_count: bool


AT_THE_LIMIT = Bar(48, turns=2, units_of_a_long_cycle=24, may_count=True)
# A sentence or more was said twice, and the limit fell as it began again.
BEGUN_AGAIN = Bar(80, turns=1.2, units_of_a_long_cycle=4, may_count=True)
# It ends with a full stop where a log gives no finish reason, or it takes a third of an answer that was cut.
SUSPECT = Bar(120, turns=4, units_of_a_long_cycle=80, may_count=True)
# An answer that goes on or ends by itself may well mean its repeats.
LEFT_BEHIND = Bar(400, turns=12, units_of_a_long_cycle=400, may_count=False)


class Loop(NamedTuple):
    """In characters of the text."""

    start: int
    period: int
    wasted: int
    """All but the cycle's first turn."""


class Units(NamedTuple):
    words: list[str]
    starts: list[int]
    """One more than there are words."""


class Stretch(NamedTuple):
    """Of units that say again what was said before."""

    start: int
    end: int
    period: int


def _units(text: str) -> Units:
    """A number that counts up, as in a list, is no progress."""
    words, starts = [], []
    recent = deque[int](maxlen=4)
    for found in UNIT.finditer(text):
        word = found[0].lower()
        if word.isdecimal():
            number = int(word)
            word = COUNTER if number - 1 in recent else word
            recent.append(number)
        words.append(word)
        starts.append(found.start())
    return Units(words, [*starts, len(text)])


def _stretches(words: list[str]) -> Iterator[Stretch]:
    """One survives a few changes among its repeats, but not a word that is new to the answer."""
    vocabulary, last_at = set[str](), dict[tuple[str, ...], int]()
    start, end, credit, gaps = 0, 0, 0, list[int]()
    for place, word in enumerate(words):
        gram = tuple(words[max(0, place + 1 - GRAM) : place + 1])
        if gram in last_at:
            start = start if gaps else place + 1 - GRAM
            end, credit = place + 1, credit + 1
            gaps.append(place - last_at[gram])
        elif gaps and (word not in vocabulary or (credit := credit - FRESH_COST) < 0):
            yield Stretch(start, end, median_low(gaps[len(gaps) // 2 :]))
            credit, gaps = 0, []
        last_at[gram] = place
        vocabulary.add(word)
    if gaps:
        yield Stretch(start, end, median_low(gaps[len(gaps) // 2 :]))


def _ends_in_a_copy(words: list[str], stretch: Stretch) -> bool:
    """A table with few distinct cells has no new word either, but neither does it repeat a long run of them."""
    length = min(VERBATIM, (stretch.end - stretch.start) // 2)
    ending = "\0".join(words[stretch.end - length : stretch.end])
    return ending in "\0".join(words[: stretch.end - 1])


def _is_loop(text: str, units: Units, stretch: Stretch, bar: Bar) -> bool:
    length, period = stretch.end - stretch.start, stretch.period
    if length < min(bar.turns * period, period + bar.units_of_a_long_cycle):
        return False
    repeated = units.words[stretch.start : stretch.end]
    size_bytes = len(text[units.starts[stretch.start] : units.starts[stretch.end]].encode())
    if any(word[0].isalpha() for word in repeated):
        is_long = size_bytes >= bar.size_bytes and (bar.may_count or COUNTER not in repeated)
    else:
        is_long = bar is AT_THE_LIMIT and size_bytes >= LEAST_BYTES_OF_SIGNS and COUNTER not in repeated
    return is_long and _ends_in_a_copy(units.words, stretch)


def find_loop(text: str, was_cut: bool | None) -> Loop | None:
    """The last one. `was_cut` is None where that is not known."""
    units = _units(text.rstrip("\ufffd"))
    words = units.words if was_cut is False else units.words[:-1]  # the last may be half a word
    for stretch in reversed(list(_stretches(words))):
        is_last, bar = stretch.end > len(words) - GRAM, LEFT_BEHIND
        if was_cut and is_last:
            bar = AT_THE_LIMIT
        elif (was_cut is None and is_last) or (was_cut and 3 * (stretch.end - stretch.start) > len(words)):
            bar = SUSPECT
        if _is_loop(text, units, stretch, bar) or (
            bar is AT_THE_LIMIT and _is_loop(text, units, stretch, BEGUN_AGAIN)
        ):
            end = len(text) if is_last else units.starts[stretch.end]
            period = units.starts[stretch.end - 1] - units.starts[stretch.end - 1 - stretch.period]
            first_turn = max(0, stretch.start - stretch.period)
            return Loop(units.starts[first_turn], period, end - units.starts[stretch.start])
    return None


class Verdict(NamedTuple):
    """Its fields are columns. Tokens are estimated from the answer's bytes per token."""

    loops: bool | None
    not_known_because: str | None = None
    loop_in: str | None = None
    loop_start_character: int | None = None
    loop_period_characters: int | None = None
    loop_start_token: int | None = None
    loop_period_tokens: int | None = None
    wasted_tokens: int | None = None


def _looping(answer: Answer, part: str, loop: Loop) -> Verdict:
    verdict = Verdict(True, None, part, loop.start, loop.period)
    if not answer.tokens:
        return verdict
    whole = answer.reasoning + answer.text
    start = loop.start + (len(answer.reasoning) if part == "text" else 0)
    tokens_per_byte = answer.tokens / len(whole.encode())

    def tokens(first: int, characters: int) -> int:
        return round(tokens_per_byte * len(whole[first : first + characters].encode()))

    return verdict._replace(
        loop_start_token=tokens(0, start),
        loop_period_tokens=max(1, tokens(start, loop.period)),
        wasted_tokens=tokens(start + loop.period, loop.wasted),
    )


def _was_cut(answer: Answer) -> bool | None:
    if answer.finish_reason:
        return answer.finish_reason.lower() not in ENDED
    return None if CLOSING.search(answer.text[-8:]) else True


def judge(answer: Answer) -> Verdict:
    text, reasoning, was_cut = answer.text, answer.reasoning, _was_cut(answer)
    if loop := find_loop(text, was_cut):
        return _looping(answer, "text", loop)
    if loop := find_loop(reasoning, bool(was_cut) and not text.strip()):
        return _looping(answer, "reasoning", loop)
    if not (visible := (reasoning + text).strip()):
        return Verdict(None, "empty")
    # Hidden reasoning may have taken most of the tokens. No visible token has less than a byte.
    tokens = min(answer.tokens or len(UNIT.findall(visible)), len(visible.encode()))
    return Verdict(False) if not was_cut or tokens >= LEAST_TOKENS else Verdict(None, "too short")
