"""Taking secrets out of what a server says, however it has escaped them or cut them short."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple, Self
from urllib.parse import unquote

MARK = "[key]"
SHORTEST_FRAGMENT = 6  # characters; a shorter secret is replaced only where it is a whole word
FRAGMENT_IN_MESSAGES, FRAGMENT_IN_ANSWERS = 8, 12
UNMISTAKABLE_KEY = 16  # letters; fewer may be a word of an answer
# Of URLs, JSON, Python and HTML. The first three may have been applied more than once.
_ESCAPE = re.compile(r"(?:%(?:25)*[0-9a-f]{2})+|\\+(?:u[0-9a-f]{4})?|&#?\w{1,8};", re.IGNORECASE)
# It keeps every character in its place, which `lower` does not. In a query, a plus is a space.
_FOLDED = str.maketrans(ascii_uppercase + "+", ascii_lowercase + " ")


class _Reading(NamedTuple):
    """A text, and where each of its characters starts and ends in the original."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]


def _meaning(escape: str) -> str:
    if escape.startswith("\\"):
        digits = escape.lstrip("\\")[1:]
        meant = chr(int(digits, 16)) if digits else ""
    else:
        meant = html.unescape(unquote(re.sub("%(25)+(?=[^%]{2})", "%", escape)))
    return meant.replace("\\", "")  # each round of escaping doubles them


def _readings(text: str) -> Iterator[_Reading]:
    yield _Reading(text.translate(_FOLDED), range(len(text)), range(1, len(text) + 1))
    pieces, starts, ends, done = list[str](), list[int](), list[int](), 0
    for escape in _ESCAPE.finditer(text):
        meant = _meaning(escape[0])
        pieces += [text[done : escape.start()], meant]
        starts += [*range(done, escape.start()), *[escape.start()] * len(meant)]
        ends += [*range(done + 1, escape.start() + 1), *[escape.end()] * len(meant)]
        done = escape.end()
    if pieces:
        starts += range(done, len(text))
        ends += range(done + 1, len(text) + 1)
        yield _Reading("".join([*pieces, text[done:]]).translate(_FOLDED), starts, ends)


class Scrubber:
    def __init__(self, secrets: Iterable[str], fragment: int = FRAGMENT_IN_MESSAGES) -> None:
        """Any `fragment` characters in a row of a secret are replaced, or fewer of a short one."""
        self._fragments = defaultdict[int, set[str]](set)
        words, spellings = set(), {reading.text for each in secrets for reading in _readings(each)}
        for secret in filter(str.strip, spellings):
            if len(secret) < SHORTEST_FRAGMENT:
                words.add(re.escape(secret))
                continue
            size = min(fragment, max(SHORTEST_FRAGMENT, len(secret) * fragment // UNMISTAKABLE_KEY))
            self._fragments[size] |= {secret[at : at + size] for at in range(len(secret) - size + 1)}
        self._words = [re.compile(f"(?<![a-z0-9]){word}(?![a-z0-9])") for word in words]

    @classmethod
    def for_answers(cls, secrets: Iterable[str]) -> Self:
        """Answers are measured, so a secret that is also an ordinary word stays in them."""
        unmistakable = (
            each
            for each in secrets
            if len(each) >= (UNMISTAKABLE_KEY if each.isalpha() else SHORTEST_FRAGMENT)
        )
        return cls(unmistakable, FRAGMENT_IN_ANSWERS)

    @classmethod
    def for_identities(cls, secrets: Iterable[str]) -> Self:
        """A small number is no key, and may be a block's size or a part of a version."""
        return cls(each for each in secrets if not re.fullmatch(r"\d{1,3}", each))

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for word in self._words:
            yield from (found.span() for found in word.finditer(text))
        for size, fragments in self._fragments.items():
            places = range(len(text) - size + 1)
            yield from ((at, at + size) for at in places if text[at : at + size] in fragments)

    def scrubbed(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
        if not self._words and not self._fragments:
            return text
        spans = sorted(
            (reading.starts[start], reading.ends[end - 1])
            for reading in _readings(text)
            for start, end in self._spans(reading.text)
        )
        pieces, done = list[str](), 0
        for start, end in spans:
            if start > done or not pieces:
                pieces += [text[done:start], MARK]
            done = max(done, end)
        return "".join([*pieces, text[done:]])
