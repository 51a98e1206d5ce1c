"""Paragraphs, tables and Markdown as lines for a terminal. Nothing is cut, and no number or command is broken."""

import io
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

from inferlab.report.text import UNITS, one_line, parsed

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

UNLIMITED = sys.maxsize
WIDEST_PARAGRAPH, WIDEST_INNER_COLUMN, NARROWEST_PROSE, GAP = 120, 100, 16, 2
_GLUE = "\ufdd0"  # a space at which no line ends; Unicode reserves it for a program's own use
_UNITS = "|".join(map(re.escape, [*UNITS.values(), "requests/s", "items/s", "B", "KiB", "MiB", "TiB", "min"]))
_SPACE_IN_A_NUMBER = re.compile(rf"(?<=\d) (?=(?:{_UNITS})(?!\w))|(?<=[≤≥]) ")
_NUMBER = re.compile(r"([≤≥] )?[-+]?\d[\d,.]*(e[-+]\d+)?(%|×| \S+)?( \(.*\))?|n/a|-|")


def terminal_width() -> int:
    """A pipe has no width, so each row and paragraph stays on one line, where `grep` finds it."""
    return shutil.get_terminal_size((UNLIMITED, 0)).columns


def unbroken(text: str) -> str:
    """For a paragraph or a cell that holds something to paste."""
    return one_line(text).replace(" ", _GLUE)


def _words(text: str) -> list[str]:
    glued = _SPACE_IN_A_NUMBER.sub(_GLUE, one_line(text))
    return [word.replace(_GLUE, " ") for word in glued.split(" ") if word]


def _wrapped(text: str, width: int) -> list[str]:
    """A word that is too long has a line to itself."""
    lines: list[str] = []
    for word in _words(text):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def paragraph(*sentences: str, lead: str = "") -> list[str]:
    """Its later lines are indented as far as `lead` reaches."""
    width = terminal_width()
    width = width if width == UNLIMITED else min(width, WIDEST_PARAGRAPH)
    lines = _wrapped(" ".join(sentences), width - len(lead))
    return [(" " * len(lead) if place else lead) + line for place, line in enumerate(lines)]


class _Column:
    def __init__(self, header: str, cells: Sequence[str]) -> None:
        self.header, self.cells = header, cells
        self.is_numeric = all(_NUMBER.fullmatch(cell) for cell in cells)
        longest_cell = max((cell_len(" ".join(_words(cell))) for cell in cells), default=0)
        longest_word = max((cell_len(word) for cell in (header, *cells) for word in _words(cell)), default=0)
        self.widest = max(longest_cell, cell_len(header))
        self.narrowest = max(
            longest_word, longest_cell if self.is_numeric else min(longest_cell, NARROWEST_PROSE)
        )


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + GAP * (len(widths) - 1)


def _widths(columns: Sequence[_Column], width: int) -> list[int]:
    widths = [max(each.narrowest, min(each.widest, WIDEST_INNER_COLUMN)) for each in columns[:-1]]
    widths.append(columns[-1].widest)
    while _span(widths) > width:
        slack = [own - each.narrowest for own, each in zip(widths, columns, strict=True)]
        if max(slack) <= 0:  # only the last column's longest words then run over
            widths[-1] = max(NARROWEST_PROSE, widths[-1] - (_span(widths) - width))
            break
        widths[slack.index(max(slack))] -= 1
    return widths


def _drawn(columns: Sequence[_Column], width: int) -> list[str]:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, GAP - 1, 0, 0))
    texts = []
    for column, own in zip(columns, _widths(columns, width), strict=True):
        header, *cells = (Text("\n".join(_wrapped(each, own))) for each in (column.header, *column.cells))
        table.add_column(header, justify="right" if column.is_numeric else "left", no_wrap=True)
        texts.append(cells)
    for row in zip(*texts, strict=True):
        table.add_row(*row)
    drawn = io.StringIO()
    Console(file=drawn, width=UNLIMITED, height=1, color_system=None).print(table)
    lines = (line.rstrip() for line in drawn.getvalue().splitlines())
    return [line[: min(width, 2 * WIDEST_PARAGRAPH)] if set(line) == {"─"} else line for line in lines]


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], keys: int = 1) -> list[str]:
    """Columns that do not fit go on below, beside the first `keys` columns again."""
    columns = [_Column(header, cells) for header, *cells in zip(headers, *rows, strict=True)]
    width, blocks = terminal_width(), [columns[: keys + 1]]
    for column in columns[keys + 1 :]:
        if _span([each.narrowest for each in (*blocks[-1], column)]) > width:
            blocks.append(columns[:keys])
        blocks[-1].append(column)
    return [line for block in blocks for line in ("", *_drawn(block, width))][1:]


def _inline(node: "SyntaxTreeNode", mark_code: str = "`") -> str:
    parts = []
    for each in node.walk():
        if each.type == "code_inline":
            parts.append(f"{mark_code}{unbroken(each.content)}{mark_code}")
        elif each.type == "softbreak":
            parts.append(" ")
        elif each.type == "text":
            parts.append(each.content)
    return "".join(parts)


def _block(node: "SyntaxTreeNode") -> list[str]:
    if node.type == "table":
        rows = (row for part in node.children for row in part.children)
        headers, *cells = ([_inline(cell, mark_code="") for cell in row.children] for row in rows)
        return table(headers, cells)
    if node.type == "bullet_list":
        return [line for item in node.children for line in paragraph(_inline(item), lead="- ")]
    if node.type in ("fence", "code_block"):
        return [f"  {one_line(line)}" for line in node.content.splitlines()]
    if node.type == "heading" and (lines := paragraph(_inline(node, mark_code=""))):
        return [*lines, ("=" if node.tag == "h1" else "-") * max(map(cell_len, lines))]
    return paragraph(_inline(node))


def _is_figure(node: "SyntaxTreeNode | None") -> bool:
    return node is not None and any(each.type == "image" for each in node.walk())


def markdown_lines(markdown: str) -> Iterator[str]:
    """A page of the report without its figures and its citations. A blank line follows each block."""
    from markdown_it.tree import SyntaxTreeNode

    for node in SyntaxTreeNode(parsed(markdown)).children:
        is_figure_or_caption = _is_figure(node) or _is_figure(node.previous_sibling)
        if not is_figure_or_caption and (lines := _block(node)):
            yield from (*lines, "")
