"""Each SEL rule, by example."""

import math
import subprocess
import sys

import pytest

from waypost.envelope import Envelope
from waypost.errors import InvalidSelector
from waypost.model.destinations import Queue
from waypost.model.values import Byte, Float, Long, Short
from waypost.selectors import compile_selector

MESSAGE = Envelope(
    "ID:1",
    Queue("q"),
    1_700_000_000_000,
    priority=7,
    type="order",
    user="ada",
    properties={
        "s": "2",
        "t": True,
        "word": "it's",
        "path": "a\\b",
        "lines": "a\nb",
        "i": 2_147_483_647,
        "least": -2_147_483_648,
        "one": 1,
        "b": Byte(5),
        "h": Short(5),
        "l": Long(5),
        "odd": 2**53 + 1,
        "f": Float(1.1),
        "d": 1.1,
        "nan": math.nan,
        "null": None,
        "цена": 3,
        "मूल्य": 3,
        "€_$1": 3,
        "android": 3,
        "\u0131n": 3,
        "yes": "TRUE",
        "half": "0.5",
    },
)


def outcome(text, message=MESSAGE, coerce=False):
    """TRUE, FALSE or UNKNOWN (None), told apart by asking for the negation too."""
    if compile_selector(text, coerce=coerce)(message):
        return True
    return False if compile_selector(f"NOT ({text})", coerce=coerce)(message) else None


T, F, U = True, False, None
CASES = {
    "SEL-2": {
        T: ["TRUE OR TRUE AND FALSE", "NOT one = 2", "1+2*3 = 7", "8-4-2 = 2", "8/4/2 = 1"],
        F: ["(TRUE OR TRUE) AND FALSE", "NOT TRUE AND FALSE", "one\t=\f\r\n- -2", "+one = 1 -1"],
    },
    "SEL-3": {
        T: ["цена = 3", "मूल्य = 3", "€_$1 = 3", "android = 3", "\u0131n = 3", "tRuE aNd nOt false"],
        U: ["ONE = 1"],
    },
    "SEL-4": {
        T: [
            "JMSDeliveryMode = 'PERSISTENT' AND JMSPriority = 7 AND JMSMessageID = 'ID:1'",
            "JMSTimestamp = 1700000000000 AND JMSType = 'order' AND JMSCorrelationID IS NULL",
            "JMSXUserID = 'ada'",
        ]
    },
    "SEL-23": {
        T: [
            "JMSExpiration = 0 AND JMSDestination = 'queue://q' AND JMSReplyTo IS NULL",
            "NOT JMSRedelivered AND JMSXDeliveryCount = 1",
            r"REGEX('^it\W', word) AND REGEX('7$', i) AND REGEX('(?i)^ORD', JMSType)",
            "convert_string_expressions:s > 1",
        ],
        F: ["REGEX('^t', word)", "REGEX('', missing)"],
    },
    "SEL-5": {T: ["word = 'it''s'", r"path = 'a\b'", "lines = 'a\nb'", "'' = ''"]},
    "SEL-6": {T: ["29 = 0x1d", "035 = 29L", "0X1Dl = 29", "-9223372036854775808 < 0", "0 = 00"]},
    "SEL-7": {T: ["7. = 7", ".5 = 0.5", "7E3 = 7000", "1.5e-2 = 0.015", "7d/2 = 3.5", "08.5 > 8"]},
    "SEL-9": {
        T: ["b = h", "h = l", "l = 5.0", "s = s", "t = t", "word <> s"],
        F: ["t = 1", "one = TRUE", "t <> 1", "s <> TRUE", "s >= s", "t >= t"],
    },
    "SEL-10": {
        T: [
            "f = 1.1f AND d = 1.1 AND f * 1 = f",
            "i + one = least AND -least = least AND i + 1 = 2147483648",
            "9223372036854775807 + 1 < 0",
            "odd = 9007199254740992.0 AND odd <> 9007199254740992 AND 16777217 = 16777216f",
            "nan <> nan AND 3e38f * 10 > 1e300",
        ],
        F: ["f = 1.1", "d = 1.1f", "nan = nan", "nan < 1", "nan >= 1.0"],
    },
    "SEL-11": {
        T: ["-7/2 = -3", "7/-2 = -3", "1.0/0 > 1e308", "-1/0.0 < -1e308", "0.0/0 <> 0.0/0"],
        U: ["1/0 = 1", "one/0 <> 1"],
    },
    "SEL-12": {
        T: ["m IS NULL", "one IS NOT NULL"],
        F: ["m IS NOT NULL", "one IS NULL"],
        U: ["m + 1 = 1", "-m < 0", "m <> 'a'"],
    },
    "SEL-13": {
        T: ["m OR TRUE", "TRUE AND TRUE"],
        F: ["m AND FALSE", "FALSE OR FALSE"],
        U: ["m AND TRUE", "FALSE OR m", "NOT m"],
    },
    "SEL-14": {T: ["t", "t = (one = 1)"], F: ["t + 1 = 2", "-s = -s", "s*1 <> s*1"], U: ["s", "l"]},
    "SEL-15": {
        T: ["l BETWEEN 5 AND 5", "l NOT BETWEEN 6 AND m", "l BETWEEN 1 AND 9 AND t"],
        F: ["l BETWEEN 6 AND m", "s BETWEEN 1 AND 3", "s NOT BETWEEN 1 AND 3"],
        U: ["l BETWEEN 1 AND m", "m NOT BETWEEN 1 AND 2"],
    },
    "SEL-16": {
        T: ["s IN ('1', '2')", "s NOT IN ('1')", "s NOT LIKE '3'"],
        F: ["one IN ('1')", "one NOT IN ('1')", "one LIKE '%'", "one NOT LIKE 'x'"],
        U: ["m IN ('1')", "m NOT IN ('1')", "m LIKE '%'", "m NOT LIKE '%'"],
    },
    "SEL-17": {
        T: ["lines LIKE 'a_b'", "lines LIKE '%'", "word LIKE 'i%''%s%'"],
        F: ["lines LIKE 'a'", "lines LIKE 'A%'", "word LIKE 'i.*'", "s LIKE '__'"],
    },
    "SEL-18": {
        T: [r"path LIKE 'a\_'", r"path LIKE 'a\\b' ESCAPE '\'", r"path LIKE 'a\b' ESCAPE '\'"],
        F: [r"path LIKE 'a\%' ESCAPE '\'"],
    },
    "SEL-20": {
        T: ["NOT s=2", "m=1 OR TRUE"],
        F: ["s=2", "s<>2", "s+1>0"],
        U: ["m=m", "NOT m=1"],
    },
}


@pytest.mark.parametrize("rule", CASES)
def test_outcomes(rule):
    expected = {text: result for result, texts in CASES[rule].items() for text in texts}
    assert {text: outcome(text) for text in expected} == expected


@pytest.mark.parametrize("text", [None, "", " \t\r\n"])
def test_blank_text_is_no_selector(text):
    """SEL-1"""
    assert compile_selector(text) is None


@pytest.mark.parametrize(
    ("text", "place"),
    [
        # SEL-2
        ("a != 1", "column 3: '!' is not an operator"),
        ("a % 2 = 0", "column 3"),
        ("upper(a) = 'A'", "column 7"),
        ("upper('a', a)", "column 1: the only function is REGEX"),
        ("a = 1 /* c */", "column 8"),
        ("a = 1 = 1", "column 7"),
        ("a = 1 AND", "column 10: it ends too early"),
        ("a = 1\nAND b ? 2", "line 2, column 7"),
        ("a + 1 IS NULL", "column 1: IS takes a name"),
        ("(a) LIKE 'x'", "column 1"),
        ("a\u00a0= 1", "column 2"),
        # SEL-3
        ("escape = 1", "column 1"),
        ("a.b = 1", "column 2"),
        # SEL-5
        ("a = 'it''s", "column 5: this string is never closed"),
        ('a = "x"', "column 5: strings take single quotes"),
        ("a = \u2018x\u2019", "column 5"),
        # SEL-6, SEL-7
        ("a = 08", "column 5: a leading 0"),
        ("a = 9223372036854775808", "column 5: this number is out of range"),
        ("a = 1 - 9223372036854775808", "column 9"),
        ("a = " + "9" * 5000, "column 5"),
        ("a = 0x" + "f" * 5000, "column 5"),
        ("a = 1e999", "column 5"),
        ("a = 1e39f", "column 5"),
        # SEL-8
        ("TRUE = 0", "column 8"),
        ("a > 'x'", "column 5: a number belongs here, not a string"),
        ("a < TRUE", "column 5"),
        ("a BETWEEN 'a' AND 'b'", "column 11"),
        ("'a' + 1 = 2", "column 1"),
        ("5", "column 1: a condition belongs here, not a number"),
        ("a AND b + 1", "column 7"),
        # SEL-18
        ("a LIKE 'x' ESCAPE ''", "column 19"),
        ("a LIKE 'x' ESCAPE 'ab'", "column 19"),
        # SEL-23
        ("REGEX('(?=a)', a)", "column 7: this is no regular expression"),
        ("REGEX('(.{99}){10}a{999}', a)", "column 7: this is no regular expression"),
        ("JMSXProducerTXID = 'a'", "column 1: Waypost does not support"),
        ("XPATH '/a'", "column 7: '/a' is not expected; Waypost does not support XPATH"),
        ("convert_string_expressions:a ! 1", "column 30"),
        # SEL-21
        ("a = NULL", "column 5: NULL is not expected; write IS NULL"),
        ("a IN ()", "column 7"),
        ("a IN (1)", "column 7"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_point_at_the_column(text, place):
    """SEL-1"""
    with pytest.raises(InvalidSelector) as raised:
        compile_selector(text)
    assert f"at {place}" in str(raised.value)


def with_a(value):
    return Envelope("ID:1", Queue("q"), 0, properties={"a": value})


def test_escape_example():
    """SEL-21"""
    selects = compile_selector("a LIKE 'x!_%' ESCAPE '!'")
    assert [selects(with_a(value)) for value in ("x_", "x_y", "xy")] == [True, True, False]


def test_like_does_not_backtrack():
    """SEL-17: a backtracking matcher would not finish this."""
    assert not compile_selector("a LIKE '" + "%a" * 500 + "%b'")(with_a("a" * 50_000))


def test_nor_does_a_regular_expression():
    """SEL-23"""
    message = Envelope("ID:1", Queue("q"), 0, properties={"a": "a" * 60_000 + "!"})
    assert not compile_selector("REGEX('^(a+)+$', a)")(message)


def test_limits_on_size_and_nesting():
    """SEL-19"""
    assert compile_selector("a = 1".ljust(16_384))(with_a(1))
    with pytest.raises(InvalidSelector, match="limit is 16384"):
        compile_selector("a = 1".ljust(16_385))
    for before, after in [("(", ")"), ("NOT ", ""), ("(m OR a AND a = ", ")")]:
        assert compile_selector(before * 100 + "a" + after * 100)(with_a(True))
        with pytest.raises(InvalidSelector, match="100 deep"):
            compile_selector(before * 101 + "a" + after * 101)
    with pytest.raises(InvalidSelector, match="100 deep"):
        compile_selector("-" * 16_000 + "a = 1")


def test_long_chains_are_not_nesting():
    """SEL-19"""
    assert compile_selector(" OR ".join(f"a={n}" for n in range(1500)))(with_a(1499))
    assert compile_selector("+".join("a" * 5000) + "=5000")(with_a(1))


def test_stomp_mode_converts_strings():
    """SEL-22"""
    expected = {
        "s = 2 AND s > 1.5 AND s + 1 = 3 AND half < 1 AND s BETWEEN 1 AND 3 AND one = '1'": T,
        "yes AND yes = TRUE": T,
        "word > 1": F,
        "s = '02'": F,
        "s > half": F,
        "m > 1": U,
    }
    assert {text: outcome(text, coerce=True) for text in expected} == expected


def test_importing_the_client_does_not_load_the_parser():
    code = "import sys, waypost; sys.exit('lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
