"""The terms of a fitted model are short formulas, so people can read them and a table can hold them."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inferlab.errors import InputError

Array = NDArray[np.float64]
Variables = Mapping[str, Array]
Scalar = Callable[..., tuple[float, bool]]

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


class _Statements(ast.NodeTransformer):
    """Formulas as lines of Python that work out each call once. Calling max and min would be most of a replay."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}

    def expression(self, formula: str) -> str:
        compile_formula(formula)
        return f"({ast.unparse(self.visit(ast.parse(formula, mode='eval')))})"

    def _named(self, expression: str) -> str:
        return self.names.setdefault(expression, f"_{len(self.names)}")

    def _operand(self, node: ast.expr) -> str:
        node = self.visit(node)
        return (
            ast.unparse(node) if isinstance(node, ast.Name | ast.Constant) else self._named(ast.unparse(node))
        )

    def visit_Call(self, node: ast.Call) -> ast.Name:
        function, first = ast.unparse(node.func), self._operand(node.args[0])
        if function == "ceil":
            return ast.Name(self._named(f"ceil({first})"))
        second, wins = self._operand(node.args[1]), ">" if function == "max" else "<"
        return ast.Name(self._named(f"{first} if {first} {wins} {second} else {second}"))


def scalar_function(weights: Mapping[str, float], limits: Mapping[str, float]) -> Scalar:
    """One point at a time, without numpy's overhead: the weighted sum, and whether a limit is passed."""
    code = _Statements()
    total = " + ".join(f"{float(weight)!r} * {code.expression(each)}" for each, weight in weights.items())
    beyond = " or ".join(f"{code.expression(each)} > {float(limit)!r}" for each, limit in limits.items())
    lines = [
        f"def function({', '.join(f'{name}=0' for name in VARIABLES)}):",
        *(f" {name} = {expression}" for expression, name in code.names.items()),
        f" return {total or 0.0}, {beyond or False}",
    ]
    scope: dict[str, Any] = {"__builtins__": {}, "ceil": math.ceil}
    exec("\n".join(lines), scope)
    function: Scalar = scope["function"]
    return function
