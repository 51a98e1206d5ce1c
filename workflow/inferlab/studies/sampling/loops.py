"""Whether an answer gets stuck in a cycle. It goes by the text alone, so it needs no tokenizer."""

import math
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
ENDED = ("stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use", "eos", "eos_token")
CLOSING = re.compile(r"""[.!?。！？؟।"'”»)\]}`|*]\s*$""")


class Bar(NamedTuple):
    """The least that a loop repeats, after its first turn."""

    size_bytes: int
    turns: float
    units_of_a_long_cycle: int
    """Beyond one repeat of it, so many more are enough."""
    turns_if_it_counts: float = 0
    bytes_if_few_words: int = 0
    bytes_if_only_signs: float = math.inf
    """A rule of dashes or a row of zeros is shorter."""

    def least_bytes(self, distinct_words: int) -> float:
        if distinct_words > 2:
            return self.size_bytes
        return max(self.size_bytes, self.bytes_if_few_words if distinct_words else self.bytes_if_only_signs)


AT_THE_LIMIT = Bar(48, turns=2, units_of_a_long_cycle=24, bytes_if_only_signs=96)
# A sentence or more was said twice, and the limit fell as it began again.
BEGUN_AGAIN = Bar(80, turns=1.2, units_of_a_long_cycle=4)
# It takes a third of an answer that was cut.
MUCH_OF_IT = Bar(120, turns=4, units_of_a_long_cycle=80)
# It ends where a line or a sentence does, in a log that gives no finish reason.
MAYBE_CUT = Bar(120, turns=4, units_of_a_long_cycle=80, turns_if_it_counts=15, bytes_if_only_signs=500)
# An answer that goes on or ends by itself may well mean its repeats.
LEFT_BEHIND = Bar(
    400, turns=12, units_of_a_long_cycle=400, turns_if_it_counts=math.inf, bytes_if_few_words=2000
)
# One sentence again and again up to the limit, with any other number each time.
BUT_FOR_NUMBERS = Bar(240, turns=10, units_of_a_long_cycle=400, bytes_if_few_words=10**9)
SIGNS_OF_DATA = set('"|={}<>;')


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

    def is_at_the_end(self, units: Units) -> bool:
        return self.end >= len(units.words) - GRAM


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


def _clears(text: str, units: Units, stretch: Stretch, bar: Bar) -> bool:
    length, period = stretch.end - stretch.start, stretch.period
    if length < min(bar.turns * period, period + bar.units_of_a_long_cycle):
        return False
    repeated = set(units.words[stretch.start : stretch.end])
    size_bytes = len(text[units.starts[stretch.start] : units.starts[stretch.end]].encode())
    words = sum(word[0].isalpha() for word in repeated)
    if COUNTER in repeated and (not words or length < bar.turns_if_it_counts * period):
        return False
    return size_bytes >= bar.least_bytes(words) and _ends_in_a_copy(units.words, stretch)


def _stops_short(text: str, units: Units, period: int) -> bool:
    """Whether it ends in the middle of what was a line, one turn earlier."""
    last = len(units.words) - 1 - period
    return not CLOSING.search(text[-8:]) and "\n" not in text[units.starts[last] : units.starts[last + 1]]


def _bars(text: str, units: Units, stretch: Stretch, was_cut: bool | None) -> list[Bar]:
    if was_cut is not False and stretch.is_at_the_end(units):
        is_cut = was_cut or _stops_short(text, units, stretch.period)
        return [AT_THE_LIMIT, BEGUN_AGAIN] if is_cut else [MAYBE_CUT]
    return [MUCH_OF_IT if was_cut and 3 * (stretch.end - stretch.start) > len(units.words) else LEFT_BEHIND]


def _loop(text: str, units: Units, stretch: Stretch) -> Loop:
    starts = units.starts
    end = len(text) if stretch.is_at_the_end(units) else starts[stretch.end]
    period = starts[stretch.end - 1] - starts[stretch.end - 1 - stretch.period]
    return Loop(starts[max(0, stretch.start - stretch.period)], period, end - starts[stretch.start])


def _loop_but_for_numbers(text: str, units: Units) -> Loop | None:
    masked = units._replace(words=[COUNTER if word.isdecimal() else word for word in units.words])
    for stretch in deque(_stretches(masked.words[:-1]), maxlen=1):
        is_prose = SIGNS_OF_DATA.isdisjoint(masked.words[stretch.start : stretch.end])
        if is_prose and stretch.is_at_the_end(units) and _clears(text, masked, stretch, BUT_FOR_NUMBERS):
            return _loop(text, masked, stretch)
    return None


def find_loop(text: str, was_cut: bool | None) -> Loop | None:
    """The last one. `was_cut` is None where that is not known."""
    units = _units(text.removesuffix("\ufffd"))
    words = units.words if was_cut is False else units.words[:-1]  # the last may be half a word
    for stretch in reversed(list(_stretches(words))):
        if any(_clears(text, units, stretch, bar) for bar in _bars(text, units, stretch, was_cut)):
            return _loop(text, units, stretch)
    return _loop_but_for_numbers(text, units) if was_cut else None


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


def judge(answer: Answer) -> Verdict:
    text, reasoning = answer.text, answer.reasoning
    was_cut = answer.finish_reason.lower() not in ENDED if answer.finish_reason else None
    if loop := find_loop(text, was_cut):
        return _looping(answer, "text", loop)
    if loop := find_loop(reasoning, was_cut is not False and not text.strip()):
        return _looping(answer, "reasoning", loop)
    if not (visible := (reasoning + text).strip()):
        return Verdict(None, "empty")
    # Hidden reasoning may have taken most of the tokens. No visible token has less than a byte.
    tokens = min(answer.tokens or len(UNIT.findall(visible)), len(visible.encode()))
    has_ended = was_cut is False or (was_cut is None and CLOSING.search(text[-8:]))
    return Verdict(False) if has_ended or tokens >= LEAST_TOKENS else Verdict(None, "too short")
