"""Whether an answer gets stuck in a cycle. It goes by the text alone, so it needs no tokenizer."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from inferlab.formats.chats import Answer
from inferlab.studies.sampling.repeats import Repeat, repeats
from inferlab.studies.sampling.units import UNIT, Units, units_of

LEAST_TOKENS = 48
ENDED = ("stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use", "eos", "eos_token")
CLOSING = re.compile(r"""[.!?。！？؟।"'”»)\]}`|*]\s*$""")


class Bar(NamedTuple):
    """The least that a loop gains, in words, and the fewest turns that it takes."""

    prose_words: float
    data_words: float
    exact_turns: float
    varying_turns: float
    turns_of_data_that_counts: float = math.inf


# The less an answer shows that it could not get out, the likelier it means its repeats.
AT_THE_LIMIT = Bar(6, 12, exact_turns=0, varying_turns=0, turns_of_data_that_counts=8)
VARYING_UP_TO_THE_LIMIT = Bar(6, math.inf, exact_turns=math.inf, varying_turns=12)
AT_AN_UNKNOWN_END = Bar(20, 100, exact_turns=4, varying_turns=10)
HALF_OF_A_CUT_ANSWER = Bar(6, 12, exact_turns=2.5, varying_turns=6, turns_of_data_that_counts=8)
HALF_OF_A_WHOLE_ANSWER = Bar(6, 800, exact_turns=2.5, varying_turns=20)
LEFT_BEHIND = Bar(150, 800, exact_turns=8, varying_turns=50)
FEW_WORDS, SHORT_ANSWER_WORDS = 60, 200


class Loop(NamedTuple):
    """In characters of the text."""

    start: int
    period: int
    wasted: int
    """All but the cycle's first turn."""


def _stops_short(text: str, units: Units, period: int) -> bool:
    """Whether it ends in the middle of what was a line, one turn earlier."""
    last = len(units.ids) - period
    return not CLOSING.search(text[-8:]) and "\n" not in text[units.starts[last] : units.starts[last + 1]]


def _at_the_limit(units: Units) -> Bar:
    """The longer the answer, the less likely it is that a loop began just before the limit."""
    words = units.sizes.sum()
    # A few hundred tokens hold few words of a script that is tokenised by the byte.
    times = min(1, max(0.5, words / FEW_WORDS)) + max(0, math.log2(words / SHORT_ANSWER_WORDS))
    bar = AT_THE_LIMIT
    return bar._replace(prose_words=times * bar.prose_words, data_words=times * bar.data_words)


def _bars(text: str, units: Units, repeat: Repeat, was_cut: bool | None) -> Iterator[Bar]:
    """Clearing any one makes it a loop."""
    yield LEFT_BEHIND
    if 2 * units.sizes[repeat.start : repeat.end].sum() >= units.sizes.sum():
        yield HALF_OF_A_CUT_ANSWER if was_cut else HALF_OF_A_WHOLE_ANSWER
    if repeat.end == len(units.ids) and was_cut is not False:
        if was_cut or _stops_short(text, units, repeat.period):
            yield from (_at_the_limit(units), VARYING_UP_TO_THE_LIMIT)
        else:
            yield AT_AN_UNKNOWN_END


def _nests(text: str, units: Units, repeat: Repeat) -> bool:
    """Whether each turn opens a bracket that it never closes, as rows of data do not."""
    turn = text[units.starts[repeat.start] : units.starts[repeat.start + repeat.period]]
    return sum(map(turn.count, "[{")) > sum(map(turn.count, "]}"))


def _clears(text: str, units: Units, repeat: Repeat, bar: Bar) -> bool:
    if units.is_data[repeat.start : repeat.end].mean() > 0.5:
        has_rows = repeat.counts_up and not _nests(text, units, repeat)
        words, turns = bar.data_words, bar.turns_of_data_that_counts if has_rows else bar.exact_turns
    else:
        varies = repeat.counts_up or not repeat.is_exact
        words, turns = bar.prose_words, bar.varying_turns if varies else bar.exact_turns
    return repeat.gain_words >= words and repeat.turns >= turns


def _loop(text: str, units: Units, repeat: Repeat) -> Loop:
    start, second_turn = units.starts[[repeat.start, repeat.start + repeat.period]].tolist()
    end = len(text) if repeat.end == len(units.ids) else int(units.starts[repeat.end])
    return Loop(start, second_turn - start, end - second_turn)


def find_loop(text: str, was_cut: bool | None) -> Loop | None:
    """The one that repeats most. `was_cut` is None where that is not known."""
    if not (units := units_of(text.removesuffix("\ufffd"), may_end_in_half_a_word=was_cut is not False)):
        return None
    least_units = min(LEFT_BEHIND.prose_words, len(units.ids) / 6)  # no shorter one can clear a bar
    loops = [
        repeat
        for repeat in repeats(units, least_units)
        if any(_clears(text, units, repeat, bar) for bar in _bars(text, units, repeat, was_cut))
    ]
    return _loop(text, units, max(loops, key=lambda loop: loop.gain_words)) if loops else None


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


def _size_bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))  # JSON can hold half an emoji


def _looping(answer: Answer, part: str, loop: Loop) -> Verdict:
    verdict = Verdict(True, None, part, loop.start, loop.period)
    if not answer.tokens:
        return verdict
    whole = answer.reasoning + answer.text
    start = loop.start + (len(answer.reasoning) if part == "text" else 0)
    tokens_per_byte = answer.tokens / _size_bytes(whole)

    def tokens(first: int, characters: int) -> int:
        return round(tokens_per_byte * _size_bytes(whole[first : first + characters]))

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
    tokens = min(answer.tokens or len(UNIT.findall(visible)), _size_bytes(visible))
    has_ended = was_cut is False or (was_cut is None and CLOSING.search(text[-8:]))
    return Verdict(False) if has_ended or tokens >= LEAST_TOKENS else Verdict(None, "too short")
