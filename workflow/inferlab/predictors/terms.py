"""What an attention kernel's time is made of.

No term is ever negative, and none falls when a chunk, a context or a batch grows, so any sum of them
with non-negative weights has both properties. Kernels work in tiles and launch them in waves, and the
sizes of both are close to powers of two: the knots are fixed there, not at quantiles of the data,
which would let a fit bend at noise and carry the bend beyond the range.
"""

from typing import NamedTuple


class Term(NamedTuple):
    formula: str
    bend: str = ""
    """Where the term changes shape. Unless points lie on both sides, the data cannot tell its weight."""
    shrinks: bool = True
    """Whether the ridge applies."""


def _powers(first: int, last: int) -> list[int]:
    return [2**exponent for exponent in range(first, last + 1)]


def _step(value: str, knot: int, times: str = "") -> Term:
    return Term(f"({value} > {knot})" + (f" * {times}" if times else ""), f"{value} > {knot}")


def _larger(left: str, right: str | int) -> Term:
    return Term(f"max({left}, {right})", f"{left} > {right}")


def _smaller(left: str, right: str | int) -> Term:
    return Term(f"min({left}, {right})", f"{left} > {right}")


def _excess(value: str, knot: int) -> Term:
    return Term(f"max({value} - {knot}, 0)", f"{value} > {knot}")


def _tiles(tile: int, times: str = "") -> Term:
    return Term(f"ceil(chunk / {tile})" + (f" * {times}" if times else ""), f"chunk > {tile}")


LENGTH = "(context + chunk)"
MEAN_KEYS = "(context + chunk / 2)"  # that a query of the chunk sees
DECODE_TILES = "max(decode_tokens, 64 * decodes)"  # a short context still costs a whole tile

POLYNOMIAL = [Term(formula) for formula in ("1", "chunk", "context", "chunk * context", "chunk * chunk")]

PREFILL = [
    *POLYNOMIAL,
    Term(f"chunk * {MEAN_KEYS}"),
    # A part-filled tile of queries costs as much as a full one.
    *(_tiles(tile, times) for tile in _powers(6, 8) for times in ("", "context", MEAN_KEYS, LENGTH)),
    # So does a part-filled wave of tiles, whose size depends on the heads and the processors.
    *(_tiles(wave, MEAN_KEYS) for wave in (192, 320, 384, 448, 512)),
    # Until the device is full, the longest row of tiles sets the time and more queries are free.
    *(_larger(f"128 * ceil(chunk / 128) * {MEAN_KEYS}", f"{knot} * {LENGTH}") for knot in _powers(6, 10)),
    # Libraries change kernel, or start to split the keys, at a size.
    *(_step(LENGTH, knot) for knot in _powers(6, 10)),
    *(_excess(LENGTH, knot) for knot in _powers(6, 10)),
    *(_step("chunk", knot, times) for knot in _powers(6, 10) for times in ("", "context")),
    *(_smaller("chunk", knot) for knot in _powers(6, 10)),
    _step("context", 0),
    _step("context", 0, "chunk"),
]


def within_window(window: int) -> list[Term]:
    """The pairs of a query and a key that it sees. Tiles of queries reach further back than their last one does."""

    def pairs(keys: int) -> Term:
        before, after = f"max({keys} - context, 0)", f"max({keys} - context - chunk, 0)"
        return Term(f"chunk * {keys} - ({before} * {before} - {after} * {after}) / 2")

    return [pairs(window + tile) for tile in (0, 128, 256)]


_DECODE_COMMON = [
    *(Term(formula) for formula in ("decodes", "decode_tokens", "longest")),
    _larger("decode_tokens", "64 * decodes"),
    _step("longest", 64),
    _step("longest", 64, "decodes"),
    *(_smaller(DECODE_TILES, f"{knot} * decodes") for knot in (256, 1024)),
    *(_step("decodes", knot, DECODE_TILES) for knot in _powers(0, 7)),
]

DECODE = [
    Term("1"),
    *_DECODE_COMMON,
    _larger("longest", 64),
    _step("decodes", 1, "longest"),
    *(_step("decodes", knot) for knot in _powers(0, 7)),
    *(_excess("decodes", knot) for knot in _powers(1, 7)),
    # The step ends with its longest sequence, which is what makes unequal lengths dear.
    *(_larger("decode_tokens", f"{knot} * longest") for knot in _powers(1, 8)),
    *(Term(f"ceil(decodes / {wave}) * longest", f"decodes > {wave}") for wave in _powers(1, 8)),
    *(bound(DECODE_TILES, knot) for knot in _powers(9, 15) for bound in (_smaller, _larger)),
]

_WORK = f"decode_tokens + ceil(chunk / 64) * {MEAN_KEYS}"
_LONGEST_ROW = f"max(longest, {LENGTH})"

MIXED = [
    *POLYNOMIAL,
    *_DECODE_COMMON,
    *(_tiles(tile, times) for tile in (64, 128, 256, 384) for times in ("context", MEAN_KEYS)),
    _larger("longest", LENGTH),
    _larger(_LONGEST_ROW, 64),
    _step(_LONGEST_ROW, 64),
    *(_larger(_WORK, f"{knot} * {_LONGEST_ROW}") for knot in (2, 3, 4, 6, 8, 12, 16)),
    # Prefills and decodes get in each other's way.
    *(_step("chunk", knot, times) for knot in _powers(6, 10) for times in (DECODE_TILES, "decodes")),
    *(_step("decodes", knot, LENGTH) for knot in _powers(1, 4)),
    # Heads that share keys find them in the L2 cache, until a large batch has pushed them out.
    *(
        Term(f"(decodes > {batch}) * {excess}", f"(decodes > {batch}) * (decode_tokens > {knot})")
        for batch in _powers(4, 6)
        for knot in _powers(15, 18)
        for excess in (f"max(decode_tokens - {knot}, 0)", f"min(max(decode_tokens - {knot}, 0), {knot})")
    ),
]
