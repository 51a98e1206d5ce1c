"""The terms of a fitted model are short formulas, so people can read them and a table can hold them."""

import ast
from collections.abc import Mapping, Sequence
from functools import cache
from types import CodeType

import numpy as np
from numpy.typing import NDArray

from inferlab.errors import InputError

Array = NDArray[np.float64]
Variables = Mapping[str, Array]

VARIABLES = ("chunk", "context", "decodes", "decode_tokens", "longest", "size")
MAX_LENGTH = 300
_FUNCTIONS = {"ceil": np.ceil, "max": np.maximum, "min": np.minimum}
_SYNTAX = (ast.Expression, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Compare, ast.Gt, ast.Load)


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and len(node.args) == (1 if node.func.id == "ceil" else 2)
    if isinstance(node, ast.Name):
        return node.id in VARIABLES or node.id in _FUNCTIONS
    if isinstance(node, ast.Constant):
        return type(node.value) in (int, float)
    return isinstance(node, _SYNTAX)


@cache
def compile_formula(formula: str) -> CodeType:
    """Anything but arithmetic on the known variables is refused: a saved model must not run code."""
    try:
        tree = ast.parse(formula, mode="eval") if len(formula) <= MAX_LENGTH else None
    except SyntaxError:
        tree = None
    if tree is None or not all(map(_is_arithmetic, ast.walk(tree))):
        raise InputError(f"{formula!r:.80} is not a cost formula.")
    return compile(tree, "<formula>", "eval")


def evaluate(formulas: Sequence[str], variables: Variables) -> Array:
    """[rows, formulas]."""
    scope = {"__builtins__": {}, **_FUNCTIONS, **variables}
    values = np.empty((len(formulas), len(next(iter(variables.values())))))
    for row, formula in zip(values, formulas, strict=True):
        row[:] = eval(compile_formula(formula), scope)
    return values.T
