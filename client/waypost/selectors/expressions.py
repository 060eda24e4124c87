"""Turns each rule of the grammar into a closure, and refuses visible type clashes (SEL-8)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from lark import Token, Transformer, v_args

from waypost.envelope import Envelope
from waypost.model.conversions import to_string
from waypost.model.values import Long
from waypost.selectors.headers import HEADERS, UNSUPPORTED, Getter
from waypost.selectors.literals import (
    invalid_at,
    read_number,
    read_pattern,
    read_regex,
    read_string,
)
from waypost.selectors.operators import COMPARISONS, EQUALITIES, calculate, compare, truth

MAX_NESTING = 100

Kind = Literal["condition", "number", "string"]
Condition = Callable[[Envelope], bool | None]


@dataclass(frozen=True, slots=True)
class Expression:
    """A part of a selector. `kind` is None for a name, whose type only a message can tell."""

    evaluate: Getter
    kind: Kind | None
    start: Token
    nesting: int = 0
    literal: Any = None


def as_condition(expression: Expression, coerce: bool) -> Condition:
    """The expression's closure, for a place where a condition belongs (SEL-14)."""
    evaluate = _expect(expression, "condition")
    if expression.kind is None:
        return lambda message: truth(evaluate(message), coerce)
    return evaluate


def _expect(expression: Expression, kind: Kind) -> Getter:
    if expression.kind not in (kind, None):
        raise invalid_at(expression.start, f"a {kind} belongs here, not a {expression.kind}")
    return expression.evaluate


def _expect_name(expression: Expression, keyword: Token) -> Getter:
    if expression.kind is not None or expression.nesting:
        raise invalid_at(expression.start, f"{keyword.upper()} takes a name on its left")
    return expression.evaluate


def _joined(evaluate: Getter, kind: Kind, parts: Sequence[Expression]) -> Expression:
    return Expression(evaluate, kind, parts[0].start, max(part.nesting for part in parts))


def _nested(start: Token, inner: Expression) -> Expression:
    if inner.nesting >= MAX_NESTING:
        raise invalid_at(start, f"it nests more than {MAX_NESTING} deep")
    return replace(inner, start=start, nesting=inner.nesting + 1)


def _literal(value: Any, kind: Kind, start: Token) -> Expression:
    return Expression(lambda _: value, kind, start, literal=value)


def _decided_by(decisive: bool, conditions: Sequence[Condition]) -> Condition:
    """OR if `decisive` is True, else AND, with None as unknown (SEL-13)."""

    def evaluate(message: Envelope) -> bool | None:
        result: bool | None = not decisive
        for condition in conditions:
            value = condition(message)
            if value is decisive:
                return decisive
            if value is None:
                result = None
        return result

    return evaluate


def _string_test(get: Getter, test: Callable[[str], object], negated: bool) -> Condition:
    """LIKE or IN: unknown for a null, and false for any other non-string (SEL-16)."""

    def evaluate(message: Envelope) -> bool | None:
        value = get(message)
        if type(value) is str:
            return bool(test(value)) is not negated
        return None if value is None else False

    return evaluate


@v_args(inline=True)
class Builder(Transformer[Token, Expression]):
    """Has a method for each rule. The parser calls it as it reduces, so nothing recurses."""

    def __init__(self, coerce: bool) -> None:
        super().__init__()
        self._coerce = coerce

    def any_of(self, *parts: Any) -> Expression:
        operands, decisive = parts[::2], parts[1].type == "OR"
        conditions = [as_condition(operand, self._coerce) for operand in operands]
        return _joined(_decided_by(decisive, conditions), "condition", operands)

    all_of = any_of

    def negate(self, keyword: Token, operand: Expression) -> Expression:
        condition = as_condition(operand, self._coerce)

        def evaluate(message: Envelope) -> bool | None:
            value = condition(message)
            return None if value is None else not value

        return _nested(keyword, _joined(evaluate, "condition", [operand]))

    def compare(self, left: Expression, symbol: Token, right: Expression) -> Expression:
        return _joined(self._comparison(left, str(symbol), right), "condition", [left, right])

    def between(
        self,
        value: Expression,
        negated: Token | None,
        _between: Token,
        low: Expression,
        _and: Token,
        high: Expression,
    ) -> Expression:
        lower, upper = ("<", ">") if negated else (">=", "<=")
        bounds = [self._comparison(value, lower, low), self._comparison(value, upper, high)]
        return _joined(_decided_by(bool(negated), bounds), "condition", [value, low, high])

    def among(
        self, name: Expression, negated: Token | None, keyword: Token, _open: Token, *items: Token
    ) -> Expression:
        choices = frozenset(map(read_string, items))
        test = _string_test(_expect_name(name, keyword), choices.__contains__, bool(negated))
        return _joined(test, "condition", [name])

    def like(
        self,
        name: Expression,
        negated: Token | None,
        keyword: Token,
        pattern: Token,
        _escape: Token | None,
        escape: Token | None,
    ) -> Expression:
        if escape and len(read_string(escape)) != 1:
            raise invalid_at(escape, "ESCAPE takes exactly one character")
        matches = read_pattern(read_string(pattern), escape and read_string(escape))
        test = _string_test(_expect_name(name, keyword), matches, bool(negated))
        return _joined(test, "condition", [name])

    def is_null(
        self, name: Expression, keyword: Token, negated: Token | None, _null: Token
    ) -> Expression:
        get, wanted = _expect_name(name, keyword), not negated
        return _joined(lambda message: (get(message) is None) is wanted, "condition", [name])

    def sum(self, *parts: Any) -> Expression:
        operands, coerce = parts[::2], self._coerce
        first, *rest = (_expect(operand, "number") for operand in operands)
        steps = list(zip(map(str, parts[1::2]), rest, strict=True))

        def evaluate(message: Envelope) -> Any:
            result = first(message)
            for symbol, get in steps:
                result = calculate(symbol, result, get(message), coerce)
            return result

        return _joined(evaluate, "number", operands)

    term = sum

    def sign(self, symbol: Token, operand: Expression) -> Expression:
        get, factor, coerce = _expect(operand, "number"), int(f"{symbol}1"), self._coerce

        def evaluate(message: Envelope) -> Any:
            return calculate("*", factor, get(message), coerce)

        return _nested(symbol, _joined(evaluate, "number", [operand]))

    def group(self, bracket: Token, inner: Expression) -> Expression:
        return _nested(bracket, inner)

    def name(self, token: Token) -> Expression:
        name = str(token)
        if name in UNSUPPORTED:
            raise invalid_at(token, f"Waypost does not support {name}")
        get = HEADERS.get(name, lambda message: message.properties.get(name))
        return Expression(get, None, token)

    def call(self, name: Token, bracket: Token, pattern: Token, subject: Expression) -> Expression:
        if name != "REGEX":
            raise invalid_at(name, f"the only function is REGEX, not {name[:40]}")
        is_found_in, get = read_regex(pattern), subject.evaluate

        def evaluate(message: Envelope) -> bool:
            return (value := get(message)) is not None and is_found_in(to_string(value))

        return _nested(name, _joined(evaluate, "condition", [subject]))

    def number(self, token: Token) -> Expression:
        return _literal(read_number(token, 1), "number", token)

    def negative_number(self, minus: Token, token: Token) -> Expression:
        return _literal(read_number(token, -1), "number", minus)

    def string(self, token: Token) -> Expression:
        return _literal(read_string(token), "string", token)

    def boolean(self, token: Token) -> Expression:
        return _literal(token.type == "TRUE", "condition", token)

    def _comparison(self, left: Expression, symbol: str, right: Expression) -> Condition:
        if symbol not in EQUALITIES:
            _expect(left, "number")
            _expect(right, "number")
        elif left.kind is not None:
            _expect(right, left.kind)
        get, get_other, coerce = left.evaluate, right.evaluate, self._coerce
        if right.literal is None:
            return lambda message: compare(symbol, get(message), get_other(message), coerce)

        # Most selectors set a name against a literal of the same type, which needs no promotion.
        literal, test = right.literal, COMPARISONS[symbol]
        usual = int if type(literal) is Long else type(literal)

        def evaluate(message: Envelope) -> bool | None:
            value = get(message)
            if type(value) is usual:
                return test(value, literal)
            return compare(symbol, value, literal, coerce)

        return evaluate
