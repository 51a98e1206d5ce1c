"""A sum of weighted formulas at one point at a time, which a replay asks for in every step."""

import ast
import math
from collections.abc import Mapping

from inferlab.predictors.formula import VARIABLES, compile_formula

ADD, SUBTRACT, MULTIPLY, DIVIDE, GREATER, MAXIMUM, MINIMUM, CEILING = range(8)
OPERATORS = {ast.Add: ADD, ast.Sub: SUBTRACT, ast.Mult: MULTIPLY, ast.Div: DIVIDE}
FUNCTIONS = {"max": MAXIMUM, "min": MINIMUM, "ceil": CEILING}


class Value:
    def __init__(self, value: float) -> None:
        self.value = value


class Operation(Value):
    def __init__(self, kind: int, left: Value, right: Value) -> None:
        self.value, self.kind, self.left, self.right = 0.0, kind, left, right

    def work_out(self) -> None:
        kind, left, right = self.kind, self.left.value, self.right.value
        if kind == MULTIPLY:
            self.value = left * right
        elif kind == MAXIMUM:
            self.value = max(left, right)
        elif kind == MINIMUM:
            self.value = min(left, right)
        elif kind == GREATER:
            self.value = 1.0 if left > right else 0.0
        elif kind == ADD:
            self.value = left + right
        elif kind == SUBTRACT:
            self.value = left - right
        elif kind == DIVIDE:
            self.value = left / right
        else:
            self.value = math.ceil(left)


class Term:
    def __init__(self, of: Value, number: float) -> None:
        self.of, self.number = of, number


class Scalar:
    """What the formulas have in common is worked out once."""

    def __init__(self, weights: Mapping[str, float], limits: Mapping[str, float]) -> None:
        self._values = {name: Value(0.0) for name in VARIABLES}
        """By their text."""
        self._chunk, self._context = self._values["chunk"], self._values["context"]
        self._decodes, self._decode_tokens = self._values["decodes"], self._values["decode_tokens"]
        self._longest, self._size = self._values["longest"], self._values["size"]
        self._operations: list[Operation] = []
        self._by_decodes: list[Operation] = []
        """Those that go by the number of decodes alone, which stays the same for many steps."""
        self._weights = [Term(self._parse(formula), weight) for formula, weight in weights.items()]
        self._limits = [Term(self._parse(formula), limit) for formula, limit in limits.items()]
        self._decodes.value = math.nan
        self.is_beyond = False
        """Whether the last point passed a limit."""

    def _parse(self, formula: str) -> Value:
        compile_formula(formula)  # which refuses anything but arithmetic
        return self._value_of(ast.parse(formula, mode="eval").body)

    def _value_of(self, node: ast.expr) -> Value:
        text = ast.unparse(node)
        if text in self._values:
            return self._values[text]
        if isinstance(node, ast.BinOp):
            kind, operands = OPERATORS[type(node.op)], [node.left, node.right]
        elif isinstance(node, ast.Compare):
            kind, operands = GREATER, [node.left, *node.comparators]
        elif isinstance(node, ast.Call):
            kind, operands = FUNCTIONS[ast.unparse(node.func)], node.args
        else:
            return Value(float(text))
        operation = Operation(kind, self._value_of(operands[0]), self._value_of(operands[-1]))
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} - set(FUNCTIONS)
        (self._by_decodes if names <= {"decodes"} else self._operations).append(operation)
        self._values[text] = operation
        return operation

    def ms(self, chunk: float, context: float, decodes: float, decode_tokens: float, longest: float) -> float:
        if decodes != self._decodes.value:
            self._decodes.value = decodes
            for operation in self._by_decodes:
                operation.work_out()
        self._chunk.value, self._context.value = chunk, context
        self._decode_tokens.value, self._longest.value = decode_tokens, longest
        for operation in self._operations:
            operation.work_out()
        self.is_beyond = False
        for term in self._limits:
            if term.of.value > term.number:
                self.is_beyond = True
        total = 0.0
        for term in self._weights:
            total += term.number * term.of.value
        return total

    def __call__(
        self,
        chunk: float = 0,
        context: float = 0,
        decodes: float = 0,
        decode_tokens: float = 0,
        longest: float = 0,
        size: float = 0,
    ) -> tuple[float, bool]:
        """The weighted sum, and whether a limit is passed."""
        self._size.value = size
        return self.ms(chunk, context, decodes, decode_tokens, longest), self.is_beyond
