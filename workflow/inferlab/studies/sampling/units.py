"""A text as a row of units: words, numbers and single characters, each with a size in words."""

import re
from collections import deque
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

HAN, KANA = "\u3400-\u9fff", "\u3040-\u30ff"
THAI_TO_KHMER = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # and Lao, Tibetan and Burmese
MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
LETTER = rf"(?:[^\W\d_{HAN}{KANA}{THAI_TO_KHMER}]|[{MARKS}])"
# What is too long for a word, a number or an indent may be a loop in itself, so it falls into characters.
UNIT = re.compile(rf"((?<!{LETTER}){LETTER}{{1,30}}(?!{LETTER})|(?<!\d)\d{{1,15}}(?!\d)|\S|(?<=\s{{40}})\s)")
# Sizes in words make one threshold serve every script, with or without spaces.
SIZES = (
    (re.compile(f"[{HAN}]"), 0.7),
    (re.compile(f"[{KANA}{THAI_TO_KHMER}]"), 0.35),
    (re.compile(rf"{LETTER}|\d"), 1.0),
)
SIGN_SIZE = 0.5
RUN_SIZE = 0.1  # of each further character in "-----" or "00000"

SIGN_OF_DATA = re.compile(
    r"""[|{}=<>\[\]_\\\t×÷+─-╿] | :: | -- | ;\n     # code and tables
    | ": | ",\n | ['"],[ ]['"] | ,[\w.]*,\S         # JSON and CSV
    | \((?<=\w\() | [./](?<=[a-z].)[a-z]            # a call or a path
    | \n[ ][ ]+[^\s*\d-]                            # an indent
    | \d(?:,[ ]+|[^\d\n.,?!。，]{1,20})(?=\d)        # two numbers in one clause""",
    re.VERBOSE,
)
REACH_OF_A_SIGN = 6  # units
FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
LIST_NUMBER = re.compile(r"^[ *#]*(\d+)[.)、](?!\d)", re.MULTILINE)
COUNTER = "<counter>"


class Units(NamedTuple):
    ids: NDArray[np.int32]
    """Equal for equal units, whatever their case, and for all numbers that only count up."""
    starts: NDArray[np.int64]
    """In characters. One more than there are units."""
    sizes: NDArray[np.float64]
    counters: NDArray[np.int64]
    """The value of a number that counts up, unless it numbers a list's item. Otherwise 0."""
    is_data: NDArray[np.bool_]
    """In code, a table, JSON or a calculation."""


@lru_cache(maxsize=2**16)
def _size(unit: str) -> float:
    return next((size for script, size in SIZES if script.match(unit)), SIGN_SIZE)


def _counters(words: list[str]) -> NDArray[np.int64]:
    counters, recent = np.zeros(len(words), np.int64), deque[int](maxlen=4)
    for place, word in enumerate(words):
        if word.isdecimal():
            if int(word) - 1 in recent:
                counters[place] = int(word)
            recent.append(int(word))
    return counters


def _is_data(text: str, starts: NDArray[np.int64]) -> NDArray[np.bool_]:
    is_data = np.zeros(len(starts) - 1, bool)
    signs = starts.searchsorted([sign.start() for sign in SIGN_OF_DATA.finditer(text)])
    near = signs[:, None] + np.arange(-REACH_OF_A_SIGN, REACH_OF_A_SIGN)
    is_data[near.clip(0, len(is_data) - 1)] = True
    for block in FENCED.finditer(text):
        is_data[slice(*starts.searchsorted(block.span()))] = True
    return is_data


def units_of(text: str, may_end_in_half_a_word: bool) -> Units | None:
    """None if it has no units."""
    pieces = UNIT.split(text)  # the gaps and the units, in turns
    if may_end_in_half_a_word:
        del pieces[-2:]
    if not (words := list(map(str.lower, pieces[1::2]))):
        return None
    edges = np.fromiter(map(len, pieces), np.int64).cumsum()
    starts = edges[::2]
    sizes = np.fromiter(map(_size, words), np.float64)
    counters = _counters(words)
    numbering = starts[:-1].searchsorted([number.start(1) for number in LIST_NUMBER.finditer(text)])
    numbering = numbering[numbering < len(words)]
    for place in (*counters.nonzero()[0], *numbering):
        words[place] = COUNTER
    counters[numbering], sizes[numbering] = 0, SIGN_SIZE
    id_of = {word: number for number, word in enumerate(dict.fromkeys(words))}
    ids = np.fromiter(map(id_of.__getitem__, words), np.int32)
    sizes[1:][(ids[1:] == ids[:-1]) & (np.diff(starts[:-1]) == 1)] = RUN_SIZE
    return Units(ids, starts, sizes, counters, _is_data(text, starts))
