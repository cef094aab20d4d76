"""Formulas in Wilkinson and Rogers' (1973) notation, as R writes them.

Python's parser makes the tree, and nothing is ever compiled or run: `_value` knows a few functions
and operators, and refuses the rest. So a formula from a stored model is as safe as any other.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mixpipe.core.errors import MixpipeError, counted
from mixpipe.core.types import Array

MAX_TERMS, _MAX_DEGREE, _MAX_TOKENS = 200, 10, 600
_FUNCTIONS = {"I": np.positive, "log": np.log, "exp": np.exp, "sqrt": np.sqrt}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<call>[^\W\d][\w.]*\s*\()"
    r"|(?P<name>`[^`]+`|[^\W\d][\w.]*)|(?P<sign>\*\*|[-+*/^:,()~])|\S"
)
_ALLOWED = "columns, numbers, + - * :, I(), log(), exp(), sqrt(), poly(), C() and offset()"


@dataclass(frozen=True)
class Variable:
    """A column, or arithmetic on columns."""

    label: str
    node: ast.expr = field(compare=False)
    is_factor: bool = False
    degree: int = 1

    @property
    def columns(self) -> tuple[str, ...]:
        calls = {each.func for each in ast.walk(self.node) if isinstance(each, ast.Call)}
        names = (each for each in ast.walk(self.node) if each not in calls)
        return tuple(dict.fromkeys(each.id for each in names if isinstance(each, ast.Name)))

    @property
    def is_column(self) -> bool:
        return isinstance(self.node, ast.Name)

    def values(self, cells: Mapping[str, Array]) -> Array:
        with np.errstate(all="ignore"):  # The family names the row that has no finite value.
            return _value(self.node, cells)


Term = tuple[Variable, ...]
"""A product of variables. The intercept is the empty one."""


class Formula(NamedTuple):
    responses: tuple[Variable, ...]
    """One, or the successes and the failures."""
    terms: tuple[Term, ...]
    offsets: tuple[Variable, ...]

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Those on the right."""
        return (*dict.fromkeys(each for term in self.terms for each in term), *self.offsets)


def columns_in(variables: Iterable[Variable]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in variables for name in each.columns))


def parse(text: str) -> Formula:
    try:
        left, right = _trees(text)
        responses = tuple(map(_variable, _arguments(left, "cbind", 2) or [left]))
        formula = Formula(responses, *_right_side(right))
        if both := set(columns_in(responses)) & {
            name for term in formula.terms for name in columns_in(term)
        }:
            raise MixpipeError(f"has {min(both)!r} on both sides")
    except MixpipeError as error:
        raise MixpipeError(f"The formula {text!r} {error}.") from None
    except (SyntaxError, RecursionError):
        raise MixpipeError(
            f"The formula {text!r} cannot be read. Write it like 'y ~ x + C(g)', with back quotes "
            "around a name that has spaces or signs."
        ) from None
    return formula


def _trees(text: str) -> tuple[ast.expr, ast.expr]:
    """Names are hidden from Python, which would refuse `class`. Among terms `:` becomes `**`, which
    binds as tightly.
    """
    words, names = list[str](), dict[str, str]()
    opened: list[bool] = []  # Whether each open bracket is a function's.
    for token in _TOKEN.finditer(text):
        kind, word = token.lastgroup, token[0]
        if kind in ("name", "call"):
            names[alias := f"_{len(names)}"] = word.rstrip("(").strip().strip("`")
            word = alias + "(" * (kind == "call")
        elif not kind or word in ((":",) if any(opened) else ("^", "**")):
            raise MixpipeError(f"cannot have {word!r} there. It takes {_ALLOWED}")
        if word.endswith("("):
            opened.append(kind == "call")
        elif word == ")":
            opened = opened[:-1]
        words.append("**" if word in ("^", ":") else word)
    if len(words) > _MAX_TOKENS:
        raise MixpipeError("is too long")
    if words.count("~") != 1:
        raise MixpipeError("needs one ~, between the response and the predictors")
    left, right = (ast.parse(side.strip(), mode="eval").body for side in " ".join(words).split("~"))
    for node in (*ast.walk(left), *ast.walk(right)):
        if isinstance(node, ast.Name):
            node.id = names[node.id]
    return left, right


def _right_side(tree: ast.expr) -> tuple[tuple[Term, ...], tuple[Variable, ...]]:
    terms: dict[frozenset[Variable], Term] = {frozenset(): ()}
    offsets = []
    for is_added, node in _summands(tree):
        if is_added and (arguments := _arguments(node, "offset", 1)):
            offsets.append(_variable(arguments[0]))
            continue
        if isinstance(node, ast.Constant) and node.value in (0, 1):
            is_added, found = is_added == bool(node.value), list[Term]([()])
        else:
            found = _expanded(node)
        for term in found:
            if is_added:
                terms.setdefault(frozenset(term), term)
            else:
                terms.pop(frozenset(term), None)
    if not terms:
        raise MixpipeError("has no term to fit")
    return tuple(sorted(terms.values(), key=len)), tuple(offsets)


def _summands(node: ast.expr) -> list[tuple[bool, ast.expr]]:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            return [*_summands(left), (isinstance(sign, ast.Add), right)]
        case ast.UnaryOp(ast.USub(), operand):
            return [(False, operand)]
    return [(True, node)]


def _expanded(node: ast.expr) -> list[Term]:
    if not isinstance(node, ast.BinOp):
        return [(_predictor(node),)]
    left, right = _expanded(node.left), _expanded(node.right)
    if isinstance(node.op, ast.Add):
        return left + right
    if not isinstance(node.op, ast.Mult | ast.Pow):
        raise MixpipeError(f"has arithmetic among its terms. Write I({_label(node)})")
    if len(left) * len(right) > MAX_TERMS:
        raise MixpipeError(f"has over {MAX_TERMS} terms")
    products = [tuple(dict.fromkeys(first + second)) for second in right for first in left]
    return products if isinstance(node.op, ast.Pow) else left + right + products


def _predictor(node: ast.expr) -> Variable:
    match _arguments(node, "C", 1):
        case [ast.Name(name) as column]:
            return Variable(name, column, is_factor=True)
        case [_]:
            raise MixpipeError("must have just a column in C()")
    match _arguments(node, "poly", 2):
        case [base, ast.Constant(int(degree))] if 1 <= degree <= _MAX_DEGREE:
            return Variable(_variable(base).label, base, degree=degree)
        case [_, _]:
            raise MixpipeError(f"must give poly() a degree from 1 to {_MAX_DEGREE}")
    return _variable(node)


def _arguments(node: ast.expr, function: str, count: int) -> list[ast.expr]:
    """Empty unless the node calls this function."""
    match node:
        case ast.Call(ast.Name(name), arguments, keywords) if name == function:
            if len(arguments) != count or keywords:
                raise MixpipeError(f"must give {name}() {counted(count, 'argument')}")
            return arguments
    return []


def _variable(node: ast.expr) -> Variable:
    variable = Variable(_label(node), node)
    variable.values(defaultdict(lambda: np.empty(0)))  # Refuses whatever is not allowed.
    if not variable.columns:
        raise MixpipeError(f"has {variable.label}, which names no column")
    return variable


def _label(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else ast.unparse(node).replace(" ** ", "^")


def _value(node: ast.expr, cells: Mapping[str, Array]) -> Any:
    match node:
        case ast.Name(name):
            return cells[name]
        case ast.Constant(int(number) | float(number)):
            return float(str(number))  # By way of text, too large a whole number is infinite.
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_value(left, cells), _value(right, cells))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand, cells))
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(argument, cells))
    raise MixpipeError(f"cannot have {_label(node)} there. It takes {_ALLOWED}")
