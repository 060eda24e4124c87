"""The selector grammar (SEL-2), and the wording of syntax errors."""

import functools
import unicodedata
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from waypost.selectors.expressions import Builder, Condition, as_condition
from waypost.selectors.literals import invalid, read_number

_KEYWORDS = frozenset("AND BETWEEN ESCAPE FALSE IN IS LIKE NOT NULL OR TRUE".split())  # noqa: SIM905

# Chains are flat lists, so that a thousand ORs are a loop and not a recursion. A minus before a
# number has a rule of its own, because the smallest long has no positive twin.
_GRAMMAR = (
    r"""
?any_of: all_of (OR all_of)*
?all_of: negation (AND negation)*
?negation: NOT negation -> negate
    | test
?test: sum
    | sum COMPARISON sum -> compare
    | sum [NOT] BETWEEN sum AND sum -> between
    | sum [NOT] IN OPEN STRING (_COMMA STRING)* _CLOSE -> among
    | sum [NOT] LIKE STRING [ESCAPE STRING] -> like
    | sum IS [NOT] NULL -> is_null
?sum: term ((PLUS | MINUS) term)*
?term: atom (PRODUCT atom)*
?atom: NUMBER -> number
    | other_atom
?other_atom: MINUS NUMBER -> negative_number
    | MINUS other_atom -> sign
    | PLUS atom -> sign
    | OPEN any_of _CLOSE -> group
    | NAME -> name
    | NAME OPEN STRING _COMMA any_of _CLOSE -> call
    | STRING -> string
    | (TRUE | FALSE) -> boolean

COMPARISON: /<>|<=|>=|[=<>]/
PLUS: "+"
MINUS: "-"
PRODUCT: /[*\/]/
OPEN: "("
_CLOSE: ")"
_COMMA: ","
STRING: /'(?:[^']|'')*+'/
NUMBER: /0[xX][0-9a-fA-F]+[lL]?|[0-9]+[lL]|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?[fFdD]?/
NAME: /[^\0-#%-@\[-^`{-~][^\0-#%-\/:-@\[-^`{-~]*/
%ignore /[ \t\f\r\n]+/
"""
    + "%declare "
    + " ".join(sorted(_KEYWORDS))
)

_NAME_START = frozenset({"Lu", "Ll", "Lt", "Lm", "Lo", "Nl", "Sc", "Pc"})
_NAME_PART = _NAME_START | {"Nd", "Mn", "Mc"}

_HINTS = {
    "'": "this string is never closed",
    '"': "strings take single quotes",
    "!": "'!' is not an operator; write <> or NOT",
}


def parse(text: str, *, coerce: bool) -> Condition:
    """Build the three-valued condition that `text` spells. Raises InvalidSelector."""
    try:
        return as_condition(_parser(coerce).parse(text), coerce)  # type: ignore[arg-type]
    except UnexpectedCharacters as error:
        hint = _HINTS.get(error.char, f"{error.char!r} is not allowed here")
        raise invalid(error.line, error.column, hint) from None
    except UnexpectedToken as error:
        token = error.token
        if token.type == "$END":
            raise invalid(token.end_line, token.end_column, "it ends too early") from None
        hint = "; write IS NULL or IS NOT NULL" if token.type == "NULL" else ""
        if any(word in text.upper() for word in ("XPATH '", "XQUERY '")):
            hint = "; Waypost does not support XPATH or XQUERY"
        raise invalid(token.line, token.column, f"{token[:40]} is not expected{hint}") from None


def meaning(text: str) -> object:
    """A value that is equal for all spellings of one valid selector."""
    return _meaning(_parser(None).parse(text))


def _meaning(node: Any) -> Any:
    if not isinstance(node, Tree):
        return node and (node.type if node.type in _KEYWORDS else str(node))
    if node.data == "group":
        return _meaning(node.children[1])
    if node.data in ("number", "negative_number"):
        digits: Any = node.children[-1]
        value = read_number(digits, 1 if node.data == "number" else -1)
        return type(value), value
    parts: list[Any] = [node.data]
    for part in map(_meaning, node.children):
        # Brackets around a part of a chain of ANDs, or of ORs, change nothing.
        is_chained = node.data in ("all_of", "any_of") and part[0] == node.data
        parts += part[1:] if is_chained else [part]
    return tuple(parts)


@functools.cache
def _parser(coerce: bool | None) -> Lark:
    """With None it gives a plain tree, and otherwise a condition."""
    return Lark(
        _GRAMMAR,
        start="any_of",
        parser="lalr",
        lexer="basic",
        lexer_callbacks={"NAME": _classify},
        transformer=None if coerce is None else Builder(coerce),
    )


def _classify(token: Token) -> Token:
    """Tell keywords from names, and hold names to SEL-3, which no short regex can spell."""
    if token.isascii():
        return token.update(type=token.upper()) if token.upper() in _KEYWORDS else token
    for offset, character in enumerate(token):
        if unicodedata.category(character) not in (_NAME_PART if offset else _NAME_START):
            column = (token.column or 1) + offset
            raise invalid(token.line, column, f"{character!r} is not allowed here")
    return token
